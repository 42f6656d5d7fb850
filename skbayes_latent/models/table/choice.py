"""Choose a table's move: one Gaussian, or a mixture that grows with the rows and the structure."""

from dataclasses import dataclass, replace

import numpy as np

from skbayes_latent._typing import Integers
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.columns.shapes import PILE_SHARE
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.pilot import first_rows, run_pilot
from skbayes_latent.models.table import plan, products
from skbayes_latent.models.table.censoring import Censored
from skbayes_latent.models.table.gaussian_move import GaussianMove
from skbayes_latent.models.table.mixture_move import MixtureMove, Setting

N_PILOT_SWEEPS = 10
ROWS_PER_COMPONENT = 20
"""The first stage of a large mixture sees at least this many."""
CENSORED_EFFORT = 3
"""Censored cells move one at a time, and need this many times the sweeps."""
TRIAL_ROWS, HIDDEN_SHARE = 4000, 0.15
TRIAL_WALKERS, TRIAL_SWEEPS = 3, 6
"""A trial fills hidden cells with the average of the later half of its sweeps."""
LEAST_GAIN = 0.1
"""A table has fine structure if one block of components saves this share of the squared error
that `plan.GROWTH` times fewer leave."""
JITTER, PILE_JITTER = 0.1, 0.03
"""The standard deviation given to a tied value: in gaps to its nearest neighbour, and for a pile
at least the second, on the model's scale."""


@dataclass(frozen=True)
class Encoded:
    batch: Batch
    encoding: Encoding
    n_shared: int
    """The dimensions that all components share: see `embedded`."""
    censored: Censored
    tested: Integers
    """The dimensions whose shape may call for a mixture."""
    outcomes: Integers
    """Those of a regression's y. They are no part of that test: it has a model of its own."""


def choose_move(
    table: Encoded, n_components: int | None, rng: np.random.Generator, *, may_grow: bool
) -> tuple[GaussianMove | MixtureMove, int]:
    """Return the move, and its components: as many as the table needs if `n_components` is None."""
    batch, levels, censored = table.batch, table.encoding.levels, table.censored
    counts = plan.component_counts(batch, levels, table.n_shared)
    counts = plan.Counts(*[n_components] * 3) if n_components else counts
    first = batch if len(censored) else first_rows(batch, rng)
    pilot = censored.settle(run_pilot(first, N_PILOT_SWEEPS, rng), rng)
    is_scored = counts.block > 1 and batch.rows.shape[1] <= products.MOST_COLUMNS
    scores = products.product_scores(pilot) if is_scored else np.zeros((0, 0, 0))
    is_tested = not n_components and counts.block > 1 and table.n_shared == levels.n_dimensions
    if is_tested and not plan.needs_mixture(pilot, table.tested, table.outcomes, scores):
        counts = plan.Counts(1, 1, 1)
    if counts.block == 1 and not len(censored):
        return GaussianMove(batch, pilot, plan.GAUSSIAN_SWEEPS), 1

    whole, ridge = (
        _spread_ties(batch, table.encoding, rng),
        plan.mixture_ridge(pilot, batch.n_paired),
    )
    setting = Setting(counts.block, levels, table.n_shared, pilot, censored, scores, ridge)
    if len(censored):
        setting = replace(setting, pilot=replace(pilot, batch=whole))
        return MixtureMove(whole, setting, CENSORED_EFFORT * plan.MIXTURE_SWEEPS), counts.block
    count = counts.by_rows if may_grow else counts.block
    if may_grow and counts.fine > count and _gain(whole, setting, table.tested, rng) > LEAST_GAIN:
        count = counts.fine
    pilot = pilot.on(first_rows(whole, rng, ROWS_PER_COMPONENT * count), rng)
    setting = replace(setting, n_components=count, pilot=pilot)
    return MixtureMove(whole, setting, plan.mixture_sweeps(count, batch.rows.shape[1])), count


def _gain(whole: Batch, setting: Setting, tested: Integers, rng: np.random.Generator) -> float:
    """Return what a block of components gains over a few, by short runs on hidden numbers."""
    sample = whole.subset(TRIAL_ROWS, rng)
    is_number = np.isin(
        np.arange(whole.rows.shape[1]), tested[tested >= setting.levels.n_dimensions]
    )
    hidden = (rng.random(sample.rows.shape) < HIDDEN_SHARE) & ~np.isnan(sample.rows) & is_number
    batch = Batch(np.where(hidden, np.nan, sample.rows), sample.codes, sample.places)
    setting, slots = replace(setting, pilot=setting.pilot.on(batch, rng)), hidden[batch.gap_cells]
    truth = sample.rows[batch.gap_cells][slots]

    def squared_error(count: int) -> float:
        move = MixtureMove(batch, replace(setting, n_components=count), TRIAL_SWEEPS)
        positions, fills = move.start(TRIAL_WALKERS, rng), []
        for _ in range(TRIAL_SWEEPS):
            move.update(positions, rng)
            fills.append(move.layout.split(positions).entries[:, slots])
        errors = np.mean(fills[TRIAL_SWEEPS // 2 :], axis=0) - truth
        # Products of different walkers' errors leave out the noise of so short a run.
        return float(np.sum(errors.sum(axis=0) ** 2) - np.sum(errors**2))

    few = squared_error(setting.n_components // plan.GROWTH)
    return 1 - squared_error(setting.n_components) / few if few > 0 else 0.0


def _spread_ties(batch: Batch, encoding: Encoding, rng: np.random.Generator) -> Batch:
    """Spread much-repeated values a little, so that no component collapses onto one."""
    rows = batch.rows.copy()
    for column in np.flatnonzero(~encoding.relations.involved):
        cells = rows[:, encoding.levels.n_dimensions + column]
        seen = np.flatnonzero(~np.isnan(cells))
        distinct, counts = np.unique(cells[seen], return_counts=True)
        tied = counts >= max(2, len(seen) / 500)
        if len(distinct) < 2 or not tied.any():
            continue
        gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
        spreads = JITTER * np.minimum(gaps[:-1], gaps[1:])
        is_pile = counts >= max(10, 2 * PILE_SHARE * len(seen))
        spreads, atoms = np.maximum(spreads, PILE_JITTER * is_pile)[tied], distinct[tied]
        nearest = np.searchsorted(atoms[:-1], cells[seen])
        on_atom = atoms[nearest] == cells[seen]
        cells[seen[on_atom]] += spreads[nearest[on_atom]] * rng.normal(size=on_atom.sum())
    return Batch(rows, batch.codes, batch.places)
