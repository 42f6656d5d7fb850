"""A regression's rows, table model and design: what its pilots and its walkers all share.

Whatever is random here has a fixed seed, so it is the same for every caller's seed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.encoding import describe_columns, indicator_encoding
from skbayes_latent.models.gaussian.batches import SPARE_ROWS
from skbayes_latent.models.gaussian.effects import Clustering
from skbayes_latent.models.gaussian.rows import pattern_order
from skbayes_latent.models.outcomes.base import Outcome
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.regression import density, extras, priors, slopes
from skbayes_latent.models.regression.designs import PlainDesign, SimpleTerms
from skbayes_latent.models.regression.extras import Extended
from skbayes_latent.models.regression.formulas import FormulaDesign
from skbayes_latent.models.regression.gap_step import GapStep
from skbayes_latent.models.regression.matrix import ModelMatrix, Standard
from skbayes_latent.models.regression.move import Analysis, Completion, RegressionMove
from skbayes_latent.models.regression.problem import GRAM_FLOOR, Problem, RandomEffects
from skbayes_latent.models.regression.table_chain import HeldTable, LearnedTable
from skbayes_latent.models.sampling.driver import Sampling
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.fitting import fit_table
from skbayes_latent.models.table.mixture import as_mixture
from skbayes_latent.models.table.model import TableModel
from skbayes_latent.models.table.preparing import Data, Prepared

MOST_LEARNED = 150
"""The dimensions of a table model that the walkers learn. A sweep costs their cube."""
N_ATTEMPTS = 30
"""At a first completion on which every term is defined."""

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
    slopes: dict[int, Any]
    """The columns whose effect differs by cluster, and their names."""


@dataclass(frozen=True)
class Choices:
    """What pilots choose for the completion."""

    extras: SimpleTerms
    outcome: Outcome
    first: SimpleNamespace | None = None
    """A state of the gaps to start from."""


class Setup:
    """Its rows are sorted by their gaps. `make_design` gets one completion, to fix knots from."""

    def __init__(self, task: Task, make_design: Callable[[Floats], UserDesign], sampling: Sampling):
        places = np.arange(len(task.y))
        if task.data.groups is None:  # A blank row says nothing.
            places = places[~(np.isnan(task.data.values).all(axis=1) & np.isnan(task.y))]
            data = replace(task.data, values=task.data.values[places])
            task = replace(task, data=data, y=task.y[places])
        self.task = task
        values, known = task.data.values.astype(float, copy=False), ~np.isnan(task.y)
        self.draws_y = bool(task.unnamed.any() and not known.all() and sampling.moves is None)
        self.completes = self.draws_y or bool(np.isnan(values[known][:, task.named]).any())
        flat = np.zeros((task.outcome.n_outputs, len(values)))
        scores = task.outcome.fit(np.nan_to_num(task.y), flat, np.ones(1))[1][:WIDTH].T
        scores = (scores - scores[known].mean(axis=0)) * known[:, None]
        self._fit_table(replace(task.data, outcome=scores), sampling)

        order = pattern_order(np.isnan(values))
        self.query = self.table.with_traits(Query(values, task.data.groups)).take(order)
        self.y, self.known, self.scores = task.y[order], known[order], scores[order]
        self.design, self.completed, self.terms = _first_completion(
            self.table, self.query, make_design, places[order]
        )
        self.n_rows = task.outcome.effective_rows(self.y[self.known])
        own_slopes, self.slopes = (
            self._choose_slopes() if task.data.groups is not None else (order[:0],) * 2
        )
        """The completion's."""
        self.has_more_slopes = len(self.slopes) > len(own_slopes)
        self.draws_y |= self.has_more_slopes
        self.completes |= self.has_more_slopes
        self.rows = np.flatnonzero(self.known | self.draws_y)
        """Those of the analysis."""
        if self.completes and (exact := self._exact_rows()) is not None:
            self.rows, self.completes, self.draws_y = exact, False, False
        self.own = self._problem(
            self.design, self.terms, task.outcome, self.rows, task.prior, own_slopes
        )
        self.is_auto = task.prior == "auto" and not self.own.prior.shrinks
        self.is_shaped = self.is_auto and task.outcome.is_gaussian
        """Whether the noise may be given a shape."""
        self.is_robust = self.is_shaped and self.own.layout.shapes["roots"][0] <= 1

    def _fit_table(self, data: Data, sampling: Sampling) -> None:
        """Fit X alone. If the walkers are to learn it again, this gives its link and a start."""
        self.prepared, self.settled = None, True
        if not self.task.joint:
            shapes = describe_columns(data.values, data.categorical)
            encoding = indicator_encoding(shapes, data.ordered)
            size = encoding.n_dimensions
            draws = as_mixture(np.zeros((1, size)), np.eye(size)[None], encoding.levels)
            self.table = Predictive(TableModel(encoding, draws, draws))
            return
        prepared, own = Prepared(data, None), Sampling(0, n_jobs=sampling.n_jobs)
        if sampling.moves is not None:
            own = replace(own, n_walkers=density.N_TABLES, n_draws=1)
        elif self.completes and prepared.table.batch.rows.shape[1] <= MOST_LEARNED:
            self.prepared, own = prepared, Sampling(0, WIDTH, 1)
        fit = fit_table(prepared, own)
        self.table, self.settled = Predictive(fit.model), fit.converged

    def main_effects(self, columns: Booleans, most: int) -> SimpleTerms:
        categorical = self.task.data.categorical
        return extras.main_effects(self.completed, categorical, columns, self.scores, most)

    def _exact_rows(self) -> Integers | None:
        """Return the complete rows if they fit y exactly: then no drawn gap would be accepted."""
        is_complete = ~self.design.reads(np.isnan(self.query.values)).any(axis=1)
        rows = np.flatnonzero(self.known & is_complete)
        y = self.y[rows]
        if self.query.groups is not None or len(np.unique(y)) < self.terms.shape[1] + SPARE_ROWS:
            return None
        matrix = Standard.robust(self.terms, self.task.intercept).apply(self.terms)
        coef, _, rank, _ = np.linalg.lstsq(matrix[rows], y)
        is_exact = np.mean((y - matrix[rows] @ coef) ** 2) < GRAM_FLOOR
        return rows if is_exact and rank == np.linalg.matrix_rank(matrix) else None

    def _problem(
        self,
        design: UserDesign | Extended,
        terms: Floats,
        outcome: Outcome,
        rows: Integers,
        name: str,
        columns: Integers,
    ) -> Problem:
        standard, known = Standard.robust(terms, self.task.intercept), self.known[rows]
        prior: priors.Prior = priors.Flat() if name == "flat" else priors.Ridge(standard)
        if name == "auto":
            prior = priors.Auto(
                standard.apply(terms), design.families, standard, self.n_rows, outcome.scales,
                self.terms.shape[1],
            )  # fmt: skip
        matrix = ModelMatrix(design, standard, self.query.values[rows])
        if name == "flat":
            given = matrix.dense(np.full(len(matrix.cells.rows), np.nan))[known]
            priors.refuse_improper(given[:, int(standard.intercept) :], standard.intercept)
        return Problem(
            matrix, np.nan_to_num(self.y[rows]), outcome, prior, self._effects(rows, columns)
        )

    def _effects(self, rows: Integers, columns: Integers) -> RandomEffects | None:
        if self.query.groups is None:
            return None
        clusterings = [Clustering(own[rows], int(own.max()) + 1) for own in self.query.groups.T]
        return RandomEffects(clusterings, columns)

    def _choose_slopes(self) -> tuple[Integers, Integers]:
        """Return the analysis's random slopes, and the completion's.

        Where none are named, a sandwich allows for slopes that differ. Any other analysis gets
        those that clearly do. Gaps of y are drawn under them, since people leave by their course.
        """
        task, groups, known = self.task, self.query.groups, self.known
        standard = Standard.robust(self.terms, task.intercept)
        named = slopes.named_slopes(self.design, standard, task.slopes, self.query.values.shape[1])
        if (
            groups is None
            or task.slopes
            or task.prior != "auto"
            or self.n_rows < priors.ROWS_PER_TERM * len(standard.terms)
        ):
            return named, named
        clear, likely = slopes.differing_slopes(
            self.design,
            standard,
            standard.apply(self.terms[known]),
            self.scores[known],
            groups[known],
            is_number=task.outcome.is_gaussian,
        )
        own = named if task.outcome.is_gaussian and groups.shape[1] == 1 else clear
        return own, own if known.all() else np.union1d(own, likely)

    def move(self, choices: Choices, n_sweeps: float) -> RegressionMove:
        if not self.completes:
            return RegressionMove(None, Analysis(self.own, self.is_robust), n_sweeps)
        problem, has_extras = self.own, bool(choices.extras.columns.size)
        if has_extras or self.has_more_slopes or len(self.rows) < len(self.y):
            problem = self._problem(
                Extended(self.design, choices.extras) if has_extras else self.design,
                np.hstack([self.terms, choices.extras.matrix(self.completed)]),
                choices.outcome,
                np.arange(len(self.y)),
                "auto" if has_extras else self.task.prior,
                self.slopes,
            )
        known = None if self.known.all() else self.known
        problem = replace(problem, outcome=choices.outcome, known=known)
        gaps = GapStep(self.table, self.query, problem)
        table = HeldTable(self.table)
        analysis = None
        if self.prepared:
            encoded, count = self.prepared.table, self.prepared.n_components
            table = LearnedTable(self.table, encoded, gaps.gaps.batch, count)
        if has_extras or self.is_shaped or self.draws_y:
            rows, columns = problem.matrix.cells
            cells = np.isin(rows, self.rows) & (columns < self.own.matrix.fixed.shape[1])
            analysis = Analysis(self.own, self.is_robust, np.flatnonzero(cells), self.draws_y)
        return RegressionMove(Completion(gaps, table, choices.first), analysis, n_sweeps)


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
