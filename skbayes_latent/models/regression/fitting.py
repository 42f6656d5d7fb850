"""Fit a regression: make the choices that its data call for, and then sample.

Those choices (knots, units, extra terms, the noise's shape) come from pilot runs with a fixed seed.
So they are the same for every caller's seed, and all Monte Carlo error lies within the walkers.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Booleans, Draws, Floats, Integers
from skbayes_latent.models.columns.encoding import describe_columns, indicator_encoding
from skbayes_latent.models.gaussian.batches import FIRST_ROWS, SPARE_ROWS
from skbayes_latent.models.gaussian.rows import pattern_order
from skbayes_latent.models.outcomes.base import Outcome
from skbayes_latent.models.outcomes.noise import fit_shape
from skbayes_latent.models.outcomes.normal import Normal
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.regression import density, extras, priors
from skbayes_latent.models.regression.answers import Regression
from skbayes_latent.models.regression.designs import PlainDesign
from skbayes_latent.models.regression.extras import Extended
from skbayes_latent.models.regression.formulas import FormulaDesign
from skbayes_latent.models.regression.gap_step import GapStep
from skbayes_latent.models.regression.matrix import ModelMatrix, Standard
from skbayes_latent.models.regression.move import KEPT, Analysis, Completion, RegressionMove
from skbayes_latent.models.regression.problem import GRAM_FLOOR, Clustering, Problem
from skbayes_latent.models.regression.table_chain import HeldTable, LearnedTable
from skbayes_latent.models.sampling.driver import Plan, Result, Sampling, sample, stock_plan
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.fitting import fit_table
from skbayes_latent.models.table.gaussian_move import centre_of
from skbayes_latent.models.table.mixture import Mixture, as_mixture
from skbayes_latent.models.table.model import TableModel
from skbayes_latent.models.table.plan import N_STORED, storable
from skbayes_latent.models.table.preparing import Data, Prepared

MOST_LEARNED = 150
"""The dimensions of a table model that the walkers learn. A sweep costs their cube."""
N_ATTEMPTS = 30
"""At a first completion on which every term is defined."""
N_PILOT_SWEEPS, N_WARMUP, MOST_PILOTS = 8, 12, 4
N_SEARCHES = 2
PREDICTED_ROWS, SHAPED_ROWS = 4, 12
"""The rows for each of the user's terms at which the noise gets a shape: in predictions, and in
the completion. Under heavy tails, a term that few rows show has several modes."""
N_DRAWS, FEWEST_DRAWS, MOST_DRAWS = 800, 24, 2000
"""The first is of all walkers together, and the others are of each."""
WORK = 3e9
"""A run goes on towards its target for about this many operations, which take some seconds."""
MOST_PACKS = 4
"""A mixture's walkers rest in different modes, so more of them are worth more than longer runs."""
KEPT_DRAWS, KEPT_LEVELS = 128, 2_000_000
"""The draws that predictions use, and the most numbers that those of random effects may hold."""

type UserDesign = PlainDesign | FormulaDesign


@dataclass(frozen=True)
class Task:
    data: Data
    y: Floats
    """Standardised, or class numbers; NaN where it is unknown."""
    outcome: Outcome
    prior: str
    joint: bool
    intercept: bool
    named: Booleans
    """(column): whether the user's model reads it"""
    unnamed: Booleans
    """(column): whether it only informs the gaps"""


@dataclass(frozen=True)
class Fit:
    table: Predictive
    answers: Regression
    completer: Regression | None
    """The completion's model of y, if it is not the user's."""
    result: Result
    table_settled: bool
    shrinks: bool


def fit_regression(
    task: Task, make_design: Callable[[Floats], UserDesign], sampling: Sampling
) -> Fit:
    """`make_design` gets one completion of X, from which to fix knots and centres."""
    rng, setup = np.random.default_rng(sampling.seed), _Setup(task, make_design, sampling)
    model: RegressionMove | density.IntegratedDensity
    if sampling.moves is None:
        setup.run_pilots()
        model = setup.move(N_WARMUP)
        plan = setup.plan(model, sampling)
    else:
        model = setup.density(rng)
        plan = stock_plan(model.layout.size, sampling.n_walkers, sampling.n_draws)
        plan = replace(plan, stride=max(1, plan.n_draws // 8))
    result, table, completer = sample(model, plan, sampling.reseeded(rng)), setup.table, None
    if isinstance(model, RegressionMove) and model.completion:
        table = setup.learned(result, rng)
        if model.analysis:
            completer = _kept(
                result.draws, "model", model.completion.gaps.problem.matrix, setup.outcome
            )
    answers = _kept(result.draws, "answer", model.problem.matrix, setup.predicted)
    coef = answers.coef + result.draws["coef"].mean(axis=(0, 1)) - answers.coef.mean(axis=0)
    return Fit(
        table,
        answers._replace(coef=coef),
        completer,
        result,
        setup.settled,
        setup.own.prior.shrinks and task.prior == "auto",
    )


class _Setup:
    """A task, with the choices that have been made so far. Its rows are sorted by their gaps."""

    def __init__(self, task: Task, make_design: Callable[[Floats], UserDesign], sampling: Sampling):
        places = np.arange(len(task.y))
        if task.data.groups is None:  # A blank row says nothing.
            places = places[~(np.isnan(task.data.values).all(axis=1) & np.isnan(task.y))]
            task = replace(
                task, data=replace(task.data, values=task.data.values[places]), y=task.y[places]
            )
        self.task, self.outcome, self.predicted = task, task.outcome, task.outcome
        """The completion's outcome, and the one with which to predict."""
        values, known = task.data.values.astype(float, copy=False), ~np.isnan(task.y)
        self.draws_y = bool(task.unnamed.any() and not known.all() and sampling.moves is None)
        self.completes = self.draws_y or bool(np.isnan(values[known][:, task.named]).any())
        flat = np.zeros((task.outcome.n_outputs, len(values)))
        scores = task.outcome.fit(np.nan_to_num(task.y), flat, np.ones(1))[1][:WIDTH].T
        scores = (scores - scores[known].mean(axis=0)) * known[:, None]
        self._fit_table(replace(task.data, outcome=scores), sampling)

        order = pattern_order(np.isnan(values))
        self.query = self.table.with_traits(Query(values, task.data.groups)).take(order)
        self.y, self.known, self.first = task.y[order], known[order], None
        self.design, self.completed, terms = _first_completion(
            self.table, self.query, make_design, places[order]
        )
        self.n_rows = task.outcome.effective_rows(self.y[self.known])
        self.scores, most = scores[order], min(extras.MOST_AUXILIARY, int(self.n_rows / 2))
        self.extras = self._main_effects(task.unnamed, most)
        self.n_searches = 0
        self.rows = np.flatnonzero(self.known | self.draws_y)
        """Those of the analysis."""
        if self.completes and (exact := self._exact_rows(terms)) is not None:
            self.rows, self.completes, self.draws_y = exact, False, False
        self.own = self._problem(self.design, task.outcome, self.rows, task.prior)
        self.size = self.own.matrix.fixed.shape[1]
        self.is_robust = (
            task.prior == "auto" and task.outcome.is_gaussian and not self.own.prior.shrinks
        )

    def _fit_table(self, data: Data, sampling: Sampling) -> None:
        """Fit X alone. If the walkers are to learn it again, this gives its link and a start."""
        self.prepared, self.settled = None, True
        if not self.task.joint:
            encoding = indicator_encoding(
                describe_columns(data.values, data.categorical), data.ordered
            )
            size = encoding.n_dimensions
            draws = as_mixture(np.zeros((1, size)), np.eye(size)[None], encoding.levels)
            self.table = Predictive(TableModel(encoding, draws, draws))
            return
        prepared, own = Prepared(data, None), Sampling(sampling.seed, n_jobs=sampling.n_jobs)
        if sampling.moves is not None:
            own = replace(own, n_walkers=density.N_TABLES, n_draws=1)
        elif self.completes and prepared.table.batch.rows.shape[1] <= MOST_LEARNED:
            self.prepared, own = prepared, Sampling(0, WIDTH, 1)
        fit = fit_table(prepared, own)
        self.table, self.settled = Predictive(fit.model), fit.converged

    def _main_effects(self, columns: Booleans, most: int) -> extras.Extras:
        return extras.main_effects(
            self.completed, self.task.data.categorical, columns, self.scores, most
        )

    def _exact_rows(self, terms: Floats) -> Integers | None:
        """Return the complete rows if they fit y exactly: then no drawn gap would be accepted."""
        rows = np.flatnonzero(
            self.known & ~self.design.reads(np.isnan(self.query.values)).any(axis=1)
        )
        y = self.y[rows]
        if self.query.groups is not None or len(np.unique(y)) < terms.shape[1] + SPARE_ROWS:
            return None
        matrix = Standard.robust(terms, self.task.intercept).apply(terms)
        coef, _, rank, _ = np.linalg.lstsq(matrix[rows], y)
        is_exact = np.mean((y - matrix[rows] @ coef) ** 2) < GRAM_FLOOR
        return rows if is_exact and rank == np.linalg.matrix_rank(matrix) else None

    def _problem(
        self, design: UserDesign | Extended, outcome: Outcome, rows: Integers, name: str
    ) -> Problem:
        terms, query, known = design.matrix(self.completed), self.query.take(rows), self.known[rows]
        standard = Standard.robust(terms, self.task.intercept)
        prior: priors.Prior = priors.Flat() if name == "flat" else priors.Ridge(standard)
        if name == "auto":
            prior = priors.Auto(
                standard.apply(terms), design.families, standard, self.n_rows, outcome.scales,
                len(self.design.families),
            )  # fmt: skip
        matrix = ModelMatrix(design, standard, query.values)
        if name == "flat":
            given = matrix.dense(np.full(len(matrix.cells.rows), np.nan))[known]
            priors.refuse_improper(given[:, int(standard.intercept) :], standard.intercept)
        every = self.query.groups
        clustering = None if every is None else Clustering(every[rows], int(every.max()) + 1)
        y = np.nan_to_num(self.y[rows])
        return Problem(matrix, y, outcome, prior, clustering, None if known.all() else known)

    def move(self, n_sweeps: float) -> RegressionMove:
        own = replace(self.own, known=None)
        if not self.completes:
            return RegressionMove(
                None, Analysis(own, self.is_robust, np.zeros(0, dtype=bool)), n_sweeps
            )
        every, has_extras = np.arange(len(self.y)), bool(self.extras.columns.size)
        design = Extended(self.design, self.extras) if has_extras else self.design
        problem = self._problem(
            design, self.outcome, every, "auto" if has_extras else self.task.prior
        )
        gaps, table, analysis = (
            GapStep(self.table, self.query, problem),
            HeldTable(self.table),
            None,
        )
        if self.prepared:
            encoded, count = self.prepared.table, self.prepared.n_components
            table = LearnedTable(self.table, encoded, gaps.gaps.batch, count)
        if has_extras or self.is_robust or self.draws_y:
            rows, columns = problem.matrix.cells
            cells = np.isin(rows, self.rows) & (columns < own.matrix.fixed.shape[1])
            analysis = Analysis(own, self.is_robust, cells, self.draws_y)
        return RegressionMove(Completion(gaps, table, self.first), analysis, n_sweeps)

    def run_pilots(self) -> None:
        """Add to the completion's model what its residuals show, until they show no more."""
        if (
            self.task.prior != "auto"
            or self.own.prior.shrinks
            or not (self.completes or self.is_robust)
        ):
            return
        rng = np.random.default_rng(0)
        for _ in range(MOST_PILOTS):
            move = self.move(N_PILOT_SWEEPS)
            positions, move.rng = move.start(WIDTH, rng), rng
            for step in itertools.count(1):  # Gaps that had not settled would pass for odd noise.
                move.update(positions, rng)
                if not (self.completes and move.tune(positions, step)):
                    break
            own = move.split(positions)
            self.first = own.state if self.completes else None
            if not (self.completes and self._extend(move.gaps.problem, own)):
                break
        if self.is_robust:
            self.predicted = _shaped(
                move.problem, own.analysis, self.known[self.rows], PREDICTED_ROWS * self.size
            )

    def _extend(self, problem: Problem, own: SimpleNamespace) -> bool:
        """Add splines, or else fit the noise's shape. Say whether the model changed."""
        rows = _some(np.flatnonzero(self.known))
        if self.n_searches < N_SEARCHES:
            completed, linear = self.query.values.copy(), problem.linear(own.model)
            completed[np.isnan(completed)] = own.state.fills[0]
            factors = self._main_effects(self.task.named | self.task.unnamed, extras.MOST_FACTORS)
            candidates, noises = (
                extras.candidates(completed[rows], factors),
                problem.noises(own.model),
            )
            best = extras.best_terms(
                candidates.matrix(completed[rows]),
                problem.matrix.dense(own.model.entries[0])[rows],
                problem.fit(linear, noises)[1][0][:, rows],
                problem.weights(linear, noises)[0].mean(axis=0)[rows].clip(0),
                self.n_rows * len(rows) / self.known.sum(),
            )
            self.extras = self.extras.join(candidates.take(best))
            self.n_searches += 1 if len(best) else N_SEARCHES
            if len(best):
                return True
        if self.is_robust:
            self.outcome = _shaped(problem, own.model, self.known, SHAPED_ROWS * self.size)
        return self.is_robust and not self.outcome.is_gaussian

    def plan(self, move: RegressionMove, sampling: Sampling) -> Plan:
        count = self.prepared.n_components if self.prepared else 1
        affordable = WORK / _work(move, count)
        n_packs = np.clip(affordable / (N_WARMUP + FEWEST_DRAWS), 1, MOST_PACKS if count > 1 else 1)
        n_walkers = sampling.n_walkers or WIDTH * int(n_packs)
        affordable /= math.ceil(n_walkers / WIDTH)
        length = sampling.n_draws or int(max(FEWEST_DRAWS, min(N_DRAWS / n_walkers, affordable)))
        n_levels = max(1, math.prod(move.problem.layout.shapes["levels"]))
        return Plan(
            n_walkers=n_walkers,
            n_warmup=1,  # `Settling.tune` asks for the rest.
            n_draws=length,
            max_draws=0 if sampling.n_draws else int(np.clip(affordable, length, MOST_DRAWS)),
            settles_for_less=True,
            adds_walkers=count > 1 and not sampling.n_walkers,
            stride=max(
                1, length * n_walkers // int(np.clip(KEPT_LEVELS // n_levels, 16, KEPT_DRAWS))
            ),
            ensemble_size=WIDTH,
            width=WIDTH,
        )

    def density(self, rng: np.random.Generator) -> density.IntegratedDensity:
        """Each draw of the gaps takes the next stored draw, so those repeat in turn."""
        query, count = self.query.take(self.rows), density.N_TABLES * density.N_COMPLETIONS
        entries = self.own.matrix.entries(self.table.draws(query, count, int(rng.integers(2**63))))
        n_tables = math.gcd(len(self.table.model.draws[0]), count)
        return density.IntegratedDensity(self.own, entries.reshape(count // n_tables, n_tables, -1))

    def _most_stored(self) -> int:
        """A short table leaves its Gaussian unsure, and draws of one are cheap to use."""
        is_single = self.prepared is not None and self.prepared.n_components == 1
        return N_STORED * (4 if is_single and len(self.y) < FIRST_ROWS / 4 else 1)

    def learned(self, result: Result, rng: np.random.Generator) -> Predictive:
        """Return the table model with the walkers' own draws, which y has informed."""
        if not self.prepared:
            return self.table
        kept = [draws for each in result.models for draws in each.table.kept]
        draws = Mixture(*map(np.concatenate, zip(*kept, strict=True)))
        count = np.clip(
            storable(self.prepared.table) // self.prepared.n_components, WIDTH, self._most_stored()
        )
        chosen = np.linspace(0, len(draws.means) - 1, count // WIDTH * WIDTH).astype(np.intp)
        centre = draws.at(slice(0))
        if self.prepared.n_components == 1:
            moments = np.mean([each.table.move.moments for each in result.models], axis=(0, 1))
            mean, precision = centre_of(moments, rng)
            centre = as_mixture(mean[None], precision[None], self.table.model.encoding.levels)
        return Predictive(self.table.model._replace(draws=draws.at(chosen), centre=centre))


def _work(move: RegressionMove, n_components: int) -> float:
    """Return about the operations of one pack's sweep."""
    (n_rows, size), problem = move.problem.matrix.fixed.shape, move.problem
    rows = n_rows * problem.outcome.n_outputs * (300 + 10 * size) * (3 if problem.clustering else 1)
    work = 1e6 + rows + size * min(size, n_rows) ** 2
    if not move.completion:
        return work
    batch = move.completion.gaps.gaps.batch
    width = min(batch.rows.shape[1], MOST_LEARNED)
    is_computed = isinstance(problem.matrix.design, FormulaDesign)
    work = 4 * work + 5e6 * is_computed + batch.n_gaps * (500 + 20 * width)
    return work + (n_components > 1) * n_components * (2e5 + len(batch) * width**2 + width**3)


def _some(rows: Integers) -> Integers:
    return rows[:: -(-len(rows) // (5 * FIRST_ROWS))]


def _shaped(problem: Problem, parts: SimpleNamespace, known: Booleans, fewest: int) -> Normal:
    """Return the outcome whose noise has the shape of one completion's residuals."""
    rows = _some(np.flatnonzero(known))
    if len(rows) < fewest:
        return Normal()
    first = SimpleNamespace(coef=parts.coef.mean(axis=0)[None], levels=parts.levels[:1])
    if problem.clustering:  # Random effects suit only the coefficients that they were drawn with.
        first.coef = parts.coef[:1]
    residuals = problem.y - problem.linear(first, parts.entries[:1])[0, 0]
    return Normal(fit_shape(problem.matrix.dense(parts.entries[0])[rows], residuals[rows]))


def _first_completion(
    table: Predictive, query: Query, make_design: Callable[[Floats], UserDesign], order: Integers
) -> tuple[UserDesign, Floats, Floats]:
    """Return the design, a completion that leaves no term undefined, and its terms."""
    completed, missing = query.values.copy(), np.isnan(query.values)
    rows = np.flatnonzero(missing.any(axis=1))
    for attempt in range(N_ATTEMPTS):
        own = np.zeros_like(missing)
        own[rows] = missing[rows]
        completed[own] = table.draws(query.take(rows), 1, attempt)[0]
        design = make_design(completed)
        terms = design.matrix(completed)
        undefined = ~np.isfinite(terms)
        rows = np.flatnonzero(undefined.any(axis=1))
        if not len(rows):
            return design, completed, terms
        if not missing[rows].any():
            break
    row = rows[order[rows].argmin()]
    assert isinstance(design, FormulaDesign)
    raise ValueError(
        f"The term {design.names[undefined[row].argmax()]!r} is undefined in {len(rows):,} row(s) "
        f"of X, such as row {order[row]}, as is the logarithm of zero."
    )


def _kept(draws: Draws, stage: str, matrix: ModelMatrix, outcome: Outcome) -> Regression:
    """Return `KEPT_DRAWS` of a stage's snapshots."""
    coef, noise, level_std, levels = (
        np.concatenate(draws[f"{stage} {name}"].swapaxes(0, 1)) for name in KEPT
    )
    chosen = np.linspace(0, len(coef) - 1, min(len(coef), KEPT_DRAWS)).astype(int)
    every = np.resize(chosen, KEPT_DRAWS)
    return Regression(
        matrix.design, matrix.standard, getattr(outcome, "shape", None),  # type: ignore[arg-type]
        coef[every], noise[every], level_std[every], levels[chosen].astype(np.float32),
    )  # fmt: skip
