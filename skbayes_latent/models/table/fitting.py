"""Fit a prepared table: sample, and calibrate. All that is random is done afresh by each run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.gaussian.factors import Factors
from skbayes_latent.models.sampling.driver import Result, Sampling, sample
from skbayes_latent.models.table import plan, wide
from skbayes_latent.models.table.calibration import calibrate_numbers, mixture_replicas
from skbayes_latent.models.table.cluster_fitting import MOST_PACKS
from skbayes_latent.models.table.factor_move import FactorMove
from skbayes_latent.models.table.factor_start import start_factors
from skbayes_latent.models.table.gaussian_move import centre_of
from skbayes_latent.models.table.level_calibration import calibrate_levels
from skbayes_latent.models.table.links import find_links
from skbayes_latent.models.table.mixture import Mixture, as_mixture
from skbayes_latent.models.table.model import TableModel
from skbayes_latent.models.table.move import State
from skbayes_latent.models.table.preparing import Prepared

MOST_TRACED = 100
N_REPLICAS = 16_000
"""The completed rows on which a fit is calibrated."""


@dataclass(frozen=True)
class TableFit:
    model: TableModel
    result: Result
    converged: bool
    traced: Integers
    """(dimension of the trace): its column, or -1"""
    states: Sequence[State] = ()
    """The walkers' last, on the rows that were calibrated."""

    @property
    def trace(self) -> dict[tuple[str, int | None], Floats]:
        """The first stage's, shaped (walker, step), by quantity and column."""
        traces = [each.traces[0] for each in self.result.models]
        length, n_walkers = min(each.shape[1] for each in traces), self.shape[0]
        trace = np.concatenate([each[:, :length] for each in traces])[:n_walkers].T
        named: dict[tuple[str, int | None], Floats] = {("correlation", None): trace[-1].T.copy()}
        for place in np.flatnonzero(self.traced >= 0)[:MOST_TRACED]:
            for quantity, row in (("mean", place), ("sd", len(self.traced) + place)):
                named[quantity, self.traced[place]] = trace[row].T.copy()
        return named

    @property
    def shape(self) -> tuple[int, ...]:
        """The walkers, and the draws of each."""
        return next(iter(self.result.draws.values())).shape[:2]


def fit_table(prepared: Prepared, sampling: Sampling, *, imputing: bool = False) -> TableFit:
    """For `imputing`, walkers also get products, and every row is calibrated in each."""
    rng = np.random.default_rng(sampling.seed)
    if prepared.is_wide:
        return _fit_wide(prepared, sampling, rng)
    table, clusters, settled = prepared.with_clusters(rng, 1 if imputing else MOST_PACKS)
    move = plan.table_move(table, prepared.n_components, with_products=imputing)
    steps = plan.table_plan(move, prepared.n_components, sampling)
    result = sample(move, steps, sampling.reseeded(rng))

    batch, encoding = table.batch, table.encoding
    rows = np.arange(len(batch))[:: 1 if imputing else -(-2 * len(batch) // N_REPLICAS)]
    walkers = [(each, w) for each in result.models for w in range(len(each.positions))]
    walkers = walkers[: None if imputing else N_REPLICAS // len(rows)]
    batch, states = batch.take(rows), [each.state(w).take(rows) for each, w in walkers]
    replicas = partial(mixture_replicas, states, batch.codes, rng=rng)
    encoding = encoding._replace(
        scales=calibrate_numbers(
            encoding, prepared.columns, batch, replicas, is_mixture=prepared.n_components > 1
        ),
        levels=calibrate_levels(encoding.levels, batch.codes, states),
    )

    flat = {name: np.concatenate(each) for name, each in result.draws.items()}
    draws = Mixture(*(flat[name] for name in Mixture._fields))
    # A walker's draws differ little beside those of others, so its last serves point fills.
    centre = draws.at(slice(steps.n_draws - 1, None if steps.n_draws > 1 else 0, steps.n_draws))
    if "moments" in flat:
        mean, precision = centre_of(flat["moments"].mean(axis=0), rng)
        centre = as_mixture(mean[None], precision[None], encoding.levels)
    traced = np.full(move.size, -1)
    traced[encoding.levels.n_dimensions : encoding.n_dimensions] = encoding.numeric
    encoding = _bounded(encoding, prepared.data.bounds)
    model = TableModel(encoding, draws, centre, prepared.support, clusters=clusters)
    settled = settled and all(each.settled for each in result.models)
    return TableFit(model, result, settled, traced, states)


def _fit_wide(prepared: Prepared, sampling: Sampling, rng: np.random.Generator) -> TableFit:
    """Fit the factor model, whose time and memory are linear in the columns."""
    batch, encoding = prepared.table.batch, prepared.table.encoding
    effort, traced = wide.factor_effort(batch.observed_share), encoding.numeric[:MOST_TRACED]
    first, scores = start_factors(batch.rows, effort, rng)
    dimensions = encoding.levels.n_dimensions + np.arange(len(traced))
    move = FactorMove(batch.rows, first, scores, wide.FACTOR_SWEEPS * effort, dimensions)
    result = sample(move, wide.factor_plan(first.loadings.size, sampling), sampling.reseeded(rng))

    flat = {name: each.reshape(-1, *each.shape[2:]) for name, each in result.draws.items()}
    draws = Factors(flat["mean"], flat["loadings"], flat["noise"])
    centre = wide.factor_centre(draws, flat["expected"])
    replicas = partial(wide.factor_replicas, draws, flat["scores"], rng=rng)
    scales = calibrate_numbers(encoding, prepared.columns, batch, replicas, is_mixture=False)
    encoding = _bounded(encoding._replace(scales=scales), prepared.data.bounds)
    model = TableModel(encoding, draws, centre, links=find_links(batch.rows, centre.at(0)))
    return TableFit(model, result, all(each.settled for each in result.models), traced)


def _bounded(encoding: Encoding, bounds: Floats | None) -> Encoding:
    """Hold fills within the caller's bounds, those of constant columns too."""
    if bounds is None:
        return encoding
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
