"""Fit the table model: learn an encoding, choose a size, sample, and calibrate."""

from dataclasses import dataclass, replace

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.encoding import Encoding, describe_columns
from skbayes_latent.models.columns.learning import Columns, learn_encoding
from skbayes_latent.models.columns.wide import count_dimensions, wide_encoding
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.factors import Factors
from skbayes_latent.models.sampling.driver import Result, Sampling, sample
from skbayes_latent.models.table import plan, wide
from skbayes_latent.models.table.calibration import calibrate
from skbayes_latent.models.table.censoring import UNCENSORED, Censored
from skbayes_latent.models.table.choice import Encoded, choose_move
from skbayes_latent.models.table.clusters import fit_clusters, share_traits
from skbayes_latent.models.table.factor_move import FactorMove
from skbayes_latent.models.table.factor_start import start_factors
from skbayes_latent.models.table.gaussian_move import GaussianMove, centre_of
from skbayes_latent.models.table.links import find_links
from skbayes_latent.models.table.mixture import Mixture, as_mixture
from skbayes_latent.models.table.model import TableModel
from skbayes_latent.models.table.nudges import find_nudges

MOST_TRACED = 100


@dataclass(frozen=True)
class Data:
    """A table to fit: see `Encoding` for its `values`."""

    values: Floats
    categorical: Booleans
    ordered: Booleans
    groups: Integers | None = None
    """(row): its cluster, numbered from zero"""
    bounds: Floats | None = None
    """(column, 2): what the caller knows of the gaps"""
    row_bounds: Floats | None = None
    """(row, column, 2): the same, where it differs by row"""
    n_outcomes: int = 0
    """These last columns get no cluster levels, through which they would leak into other fills."""


@dataclass(frozen=True)
class TableFit:
    model: TableModel
    n_components: int
    shape: tuple[int, int]
    """The walkers, and the draws of each."""
    converged: bool
    n_steps: int
    trace: dict[tuple[str, int | None], Floats]
    """(walker, step), by quantity and column: see `warmup.summarise`"""


def fit_table(
    data: Data,
    n_components: int | None,
    sampling: Sampling,
    *,
    may_grow: bool = True,
) -> TableFit:
    """Fit the model. Without `n_components`, take as many as the table needs: see `choice`."""
    rng, table = np.random.default_rng(sampling.seed), data.values
    n_public = table.shape[1] - data.n_outcomes
    if data.groups is not None:
        table, traits = share_traits(table, data.groups, n_public)
    columns = _columns(data, table)
    needs_dense = data.groups is not None or columns.censored.any() or (n_components or 1) > 1
    size = count_dimensions(columns.shapes, columns.ordered)
    if wide.is_wide(len(table), size, needs_dense=bool(needs_dense)):
        return _fit_wide(data, columns, sampling, rng)
    encoding, n_shared = learn_encoding(columns, rng)
    batch = encoding.training_batch(table, "learning", keep_blank=columns.censored.any())
    clusters = None
    if data.groups is not None:
        clusters, batch = fit_clusters(encoding, batch, data.groups, traits, n_public, rng)
    censored = _censored(encoding, columns, batch)

    size, levels = batch.rows.shape[1], encoding.levels
    # What is constant within clusters repeats, which is no sign of a mixture.
    tested = np.arange(size) if clusters is None else clusters.dimensions
    encoded = Encoded(
        batch,
        encoding,
        n_shared,
        censored,
        tested[tested >= n_shared],
        np.flatnonzero(encoding.owners >= n_public),
    )
    move, n_wanted = choose_move(encoded, n_components, rng, may_grow=may_grow)
    steps = plan.table_plan(
        batch, levels, n_wanted, sampling, in_lanes=isinstance(move, GaussianMove)
    )
    result = sample(move, steps, sampling.reseeded(rng))

    draws, centre = _mixtures(result, encoding, plan.is_long(batch) and not sampling.n_draws, rng)
    is_free = ~columns.censored[encoding.numeric]
    encoding = calibrate(encoding, table, columns.shapes, batch, draws, is_free, rng)
    if data.bounds is not None:
        encoding = _bounded(encoding, data.bounds)
    return TableFit(
        TableModel(encoding, draws, centre, clusters=clusters),
        n_wanted,
        (steps.n_walkers, steps.n_draws),
        all(each.settled for each in result.models),
        result.n_steps,
        _named_trace(result, encoding.numeric, levels.n_dimensions, size, steps.n_walkers),
    )


def _fit_wide(
    data: Data, columns: Columns, sampling: Sampling, rng: np.random.Generator
) -> TableFit:
    """Fit the factor model, whose time and memory are linear in the columns."""
    encoding = wide_encoding(columns.table, columns.shapes, columns.ordered)
    batch = encoding.training_batch(columns.table, "piloting")
    effort, traced = wide.factor_effort(batch.observed_share), encoding.numeric[:MOST_TRACED]
    first, scores = start_factors(batch.rows, effort, rng)
    dimensions = encoding.levels.n_dimensions + np.arange(len(traced))
    move = FactorMove(batch.rows, first, scores, wide.FACTOR_SWEEPS * effort, dimensions)
    steps = wide.factor_plan(first.loadings.size, sampling)
    result = sample(move, steps, sampling.reseeded(rng))

    flat = {name: each.reshape(-1, *each.shape[2:]) for name, each in result.draws.items()}
    draws = Factors(flat["mean"], flat["loadings"], flat["noise"])
    centre = wide.factor_centre(draws, flat["expected"])
    owners = np.r_[
        encoding.discrete.repeat(np.diff(encoding.levels.dimension_starts)), encoding.numeric
    ]
    outcomes = np.flatnonzero(owners >= len(columns.shapes) - data.n_outcomes)
    links = find_links(batch.rows, centre.at(0), outcomes)
    nudges = find_nudges(encoding, columns.shapes, batch, draws.at(0), rng)
    if data.bounds is not None:
        encoding = _bounded(encoding, data.bounds)
    return TableFit(
        TableModel(encoding, draws, centre, links=links, nudges=nudges),
        1,
        (steps.n_walkers, steps.n_draws),
        all(each.settled for each in result.models),
        result.n_steps,
        _named_trace(result, traced, 0, len(traced), steps.n_walkers),
    )


def _columns(data: Data, table: Floats) -> Columns:
    """A column is censored if its bounds differ by row, or if observed values lie outside them."""
    shapes = describe_columns(table, data.categorical)
    bounds = np.tile([-np.inf, np.inf], (len(shapes), 1)) if data.bounds is None else data.bounds
    ends = np.array([shape.distinct[[0, -1]] for shape in shapes])
    censored = (ends[:, 0] < bounds[:, 0]) | (ends[:, 1] > bounds[:, 1])
    if data.row_bounds is not None:
        censored |= (data.row_bounds != bounds).any(axis=(0, 2))
        bounds = data.row_bounds
    censored &= np.isnan(table).any(axis=0) & ~data.categorical
    for column in np.flatnonzero(censored):
        shapes[column] = replace(shapes[column], is_censored=True)
    return Columns(table, shapes, data.ordered, np.broadcast_to(bounds, (*table.shape, 2)))


def _censored(encoding: Encoding, columns: Columns, batch: Batch) -> Censored:
    chosen = np.flatnonzero(columns.censored[encoding.numeric])
    if not len(chosen):
        return UNCENSORED
    rows, which = np.nonzero(np.isnan(columns.table[:, encoding.numeric[chosen]][batch.places]))
    numbers = chosen[which]
    given = columns.bounds[batch.places[rows], encoding.numeric[numbers]]
    bounds = encoding.scales.tightened(given, numbers)[1]
    known = np.isfinite(bounds).any(axis=1)
    return Censored(rows[known], encoding.levels.n_dimensions + numbers[known], bounds[known])


def _bounded(encoding: Encoding, bounds: Floats) -> Encoding:
    """Hold fills within the caller's bounds, those of constant columns too."""
    scales, levels = encoding.scales, encoding.levels
    free = np.where(encoding.graded[:, None], [-np.inf, np.inf], bounds[encoding.numeric])
    limits, truncation = scales.tightened(free, scales.every)
    values, constants = levels.values.copy(), np.diff(levels.level_starts) == 1
    constants &= encoding.ordered
    places = levels.level_starts[:-1][constants]
    values[places] = np.clip(values[places], *bounds[encoding.discrete[constants]].T)
    return encoding._replace(
        scales=scales._replace(limits=limits, bounds=truncation),
        levels=levels._replace(values=values),
    )


def _mixtures(
    result: Result, encoding: Encoding, is_long: bool, rng: np.random.Generator
) -> tuple[Mixture, Mixture]:
    """Return the draws, and the centre that point fills use."""
    flat = {name: np.concatenate(each) for name, each in result.draws.items()}
    if "moments" not in flat:
        draws = Mixture(**flat)
        # A walker's draws differ little beside those of others, so long tables fill from its last.
        n_walkers, n_draws = result.draws["means"].shape[:2]
        return draws, draws.at(np.arange(n_draws - 1, n_walkers * n_draws * is_long, n_draws))
    mean, precision = centre_of(flat["moments"].mean(axis=0), rng)
    return (
        as_mixture(flat["mean"], flat["precision"], encoding.levels),
        as_mixture(mean[None], precision[None], encoding.levels),
    )


def _named_trace(
    result: Result, columns: Integers, first: int, size: int, n_walkers: int
) -> dict[tuple[str, int | None], Floats]:
    """Name a trace of `size` dimensions, among which the `columns` start at `first`."""
    length = min(len(each.steps) for each in result.models)
    trace = np.concatenate([each.trace[:, :length] for each in result.models])[:n_walkers]
    named: dict[tuple[str, int | None], Floats] = {("correlation", None): trace[..., -1].copy()}
    for place, column in enumerate(columns[:MOST_TRACED], first):
        named["mean", column], named["sd", column] = trace[..., [place, size + place]].transpose(
            2, 0, 1
        )
    return named
