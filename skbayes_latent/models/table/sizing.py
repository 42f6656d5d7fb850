"""How many components a table gets: as many as its rows support, and as gain on hidden cells."""

from dataclasses import replace

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.batches import FIRST_ROWS, Batch
from skbayes_latent.models.predictive.conditioning import condition_plainly
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.blocks import BLOCK_SIZE
from skbayes_latent.models.table.mixture import Mixture, as_mixture
from skbayes_latent.models.table.mixture_move import MixtureMove
from skbayes_latent.models.table.move import Encoded
from skbayes_latent.models.table.plan import storable

ROWS_PER_DIMENSION, FEWEST_ROWS = 1.3, 5.0
"""Rows that show a pair of columns, for each component: so many a dimension, or the fewest."""
HIDDEN_SHARE, TRIAL_WALKERS, TRIAL_SWEEPS = 0.15, 3, 6
"""A trial hides this share of the cells, and fills them by a short run."""
FEWEST_HIDDEN, MOST_TRIALS = 150, 4
"""A short table gets more trials, on other cells, lest chance choose its size."""
LEAST_GAIN = 0.005
"""The log density a hidden cell that a mixture must gain over one Gaussian."""
SPARE, FULL_GAIN, MOST_BLOCKS = 6, 0.09, 8
"""Past one block of components, each needs this many times the rows; or just the rows, if a block
saves this share of the squared error that a quarter of one leaves."""


def choose_size(
    table: Encoded, numbers: Integers, most_blocks: int, rng: np.random.Generator
) -> int:
    """Choose by short runs that fill hidden cells of the dimensions `numbers`."""
    batch, levels = table.batch, table.encoding.levels
    size = batch.rows.shape[1]
    supported = batch.n_paired / max(FEWEST_ROWS, ROWS_PER_DIMENSION * (size - table.first / 2))
    stored = storable(table) // WIDTH
    count = min(int(supported), stored, BLOCK_SIZE)
    if count < 3 or not len(numbers):
        return 1
    some, trials, n_hidden = batch.subset(FIRST_ROWS, rng), [], 0
    can_hide = ~np.isnan(some.rows) & np.isin(np.arange(size), numbers)
    turns = rng.random(can_hide.shape) // HIDDEN_SHARE
    for turn in range(MOST_TRIALS):
        hidden = can_hide & (turns == turn)
        hidden &= (rng.random(len(some)) * hidden.sum() < FIRST_ROWS)[:, None]
        if hidden.any():
            trial = replace(table, batch=replace(some, rows=np.where(hidden, np.nan, some.rows)))
            scored = np.flatnonzero(hidden.any(axis=1))
            asked = trial.batch.take(scored), some.rows[scored]
            trials.append([_scores(each, *asked) for each in _run(trial, count, rng)])
        if (n_hidden := n_hidden + hidden.sum()) >= FEWEST_HIDDEN:
            break
    if not trials:
        return 1
    density, plain_density = np.mean(trials, axis=0)[:, 0]
    is_gated = table.first < levels.n_dimensions
    if not is_gated and density < plain_density + LEAST_GAIN:
        return 1
    most = min(min(batch.n_paired / FEWEST_ROWS, stored) // BLOCK_SIZE, most_blocks)
    if most < 2 or supported < BLOCK_SIZE:
        return count
    gain = max(0.0, 1 - trials[-1][0][1] / _scores(_run(trial, count // 4, rng)[0], *asked)[1])
    wanted = supported * (1 / SPARE + (gain / FULL_GAIN) ** 2)
    return BLOCK_SIZE * int(np.clip(round(wanted / BLOCK_SIZE), 1, most))


def _run(trial: Encoded, n_components: int, rng: np.random.Generator) -> tuple[Mixture, Mixture]:
    """Return the last eight draws of a short run: its mixtures, and its overall Gaussians."""
    move = MixtureMove(trial, n_components, TRIAL_SWEEPS, 0)
    positions, kept = move.start(TRIAL_WALKERS, rng), []
    for _ in range(TRIAL_SWEEPS):
        move.update(positions, rng)
        kept.append(positions.copy())
    last = np.concatenate(kept)[-WIDTH:]
    parts = move.layout.split(last)
    return Mixture(**move.record(last)), as_mixture(parts.mean, parts.precision, move.levels)


def _scores(draws: Mixture, asked: Batch, truth: Floats) -> tuple[float, float]:
    """Return the mean log density of the gaps that have a `truth`, and their squared error."""
    terms, cells = condition_plainly(asked, draws), truth.take(asked.gap_places)
    is_set = np.arange(terms.weights.shape[1]) < terms.counts[asked.gap_cells[0], None]
    gaps, own = np.nonzero(is_set & ~np.isnan(cells)[:, None])
    weights, deviations = terms.weights[asked.gap_cells[0][gaps], own], terms.deviations[gaps, own]
    offsets = terms.centres[gaps, own] - cells[gaps, None]
    heights = np.exp(-0.5 * np.minimum((offsets / deviations) ** 2, 50)) / deviations
    densities, errors = (
        np.bincount(gaps, np.vecdot(weights, each), len(cells))[~np.isnan(cells)]
        for each in (heights, offsets)
    )
    return float(np.log(densities).mean()), float(errors @ errors) + 1e-300
