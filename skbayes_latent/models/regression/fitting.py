"""Fit a regression from its three parts: a table model, a design and an outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from skbayes_latent._typing import Booleans, Draws, Floats, Integers
from skbayes_latent.models.columns.encoding import describe_columns, indicator_encoding
from skbayes_latent.models.gaussian.batches import SPARE_ROWS
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.regression import density, priors
from skbayes_latent.models.regression.answers import Regression, thinned
from skbayes_latent.models.regression.collapsed_answers import Thetas
from skbayes_latent.models.regression.designs import Design, PlainDesign
from skbayes_latent.models.regression.formulas import FormulaDesign
from skbayes_latent.models.regression.gap_step import GapStep
from skbayes_latent.models.regression.matrix import ModelMatrix, Standard
from skbayes_latent.models.regression.move import RegressionMove
from skbayes_latent.models.regression.outcomes import GRAM_FLOOR, Clustering, Outcome, Problem
from skbayes_latent.models.regression.predictors import Predictors
from skbayes_latent.models.sampling.driver import Result, Sampling, sample, stock_plan
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.fitting import fit_table
from skbayes_latent.models.table.mixture import as_mixture
from skbayes_latent.models.table.model import TableModel
from skbayes_latent.models.table.preparing import Data, Prepared

N_ATTEMPTS = 30
"""At a first completion on which every term is defined."""


@dataclass(frozen=True)
class Task:
    data: Data
    """The predictors."""
    y: Floats
    """Standardised, or class numbers; NaN where it is unknown."""
    outcome: Outcome
    prior: str
    joint: bool
    intercept: bool


@dataclass(frozen=True)
class Fit:
    table: Predictive
    answers: Regression | Thetas
    standard: Standard
    draws: Draws
    """`coef` (walker, draw, output, column), `noise_std` and `level_std`"""
    result: Result


def fit_predictors(task: Task, sampling: Sampling) -> Predictive:
    """Return the table model: of the predictors and y, or of fixed and independent normals."""
    data = task.data
    if not task.joint:
        encoding = indicator_encoding(describe_columns(data.values, data.categorical), data.ordered)
        size = encoding.n_dimensions
        draws = as_mixture(np.zeros((1, size)), np.eye(size)[None], encoding.levels)
        return Predictive(TableModel(encoding, draws, draws))
    joined = Data(
        np.column_stack([data.values, task.y]),
        np.append(data.categorical, not task.outcome.has_noise),
        np.append(data.ordered, False),
        data.groups,
        n_outcomes=1,
    )
    defaults = Sampling(sampling.seed, n_jobs=sampling.n_jobs, verbose=sampling.verbose)
    return Predictive(fit_table(Prepared(joined, None), defaults).model)


def fit_regression(
    task: Task, make_design: Callable[[Floats], PlainDesign | FormulaDesign], sampling: Sampling
) -> Fit:
    """`make_design` gets one completion of the predictors, from which to fix knots and centres."""
    rng = np.random.default_rng(sampling.seed)
    table = fit_predictors(task, sampling.reseeded(rng))
    predictors = Predictors(table, task.data.values.shape[1])
    every = table.with_traits(Query(task.data.values.astype(float, copy=False), task.data.groups))
    design, terms = _first_completion(predictors, every, task.y, make_design, rng)
    standard = Standard.of(terms, task.intercept)

    terms = standard.apply(terms)
    known = _informative_rows(task, terms, np.isnan(every.values), design)
    query, y = every.take(known), task.y[known]
    gaps = GapStep(predictors, design, standard, query, y)
    matrix = gaps.matrix
    prior = _prior(task, terms, known, design.families, standard)
    problem = Problem(matrix, y, prior, _clustering(task.data.groups, known, terms))
    model: RegressionMove | density.IntegratedDensity
    if sampling.moves is None:
        entries = matrix.entries(predictors.given(query, y, WIDTH, rng))
        entries = np.where(_defined(matrix, entries), entries, terms[known][matrix.cells])
        model = RegressionMove(problem, task.outcome, gaps, entries)
        plan = model.plan(sampling.n_walkers, sampling.n_draws)
    else:
        fills = predictors.draws(query, density.N_COMPLETIONS, int(rng.integers(2**63)))
        model = density.IntegratedDensity(problem, task.outcome, matrix.entries(fills))
        plan = stock_plan(model.layout.size, sampling.n_walkers, sampling.n_draws)
        plan = replace(plan, stride=max(1, plan.n_draws // 8))
    result = sample(model, plan, sampling.reseeded(rng))

    kept, shape = thinned(result.draws), getattr(result.models[0].outcome, "shape", None)
    answers = Regression(
        design, standard, shape, kept.coef, kept.noise, kept.level_std, kept.levels
    )
    return Fit(table, answers, standard, result.draws, result)


def _first_completion(
    predictors: Predictors,
    query: Query,
    y: Floats,
    make_design: Callable[[Floats], PlainDesign | FormulaDesign],
    rng: np.random.Generator,
) -> tuple[PlainDesign | FormulaDesign, Floats]:
    """Return the design, and its terms on a completion that leaves none undefined."""
    completed, missing = query.values.copy(), np.isnan(query.values)
    rows = np.flatnonzero(missing.any(axis=1))
    for _ in range(N_ATTEMPTS):
        own = np.zeros_like(missing)
        own[rows] = missing[rows]
        completed[own] = predictors.given(query.take(rows), y[rows], 1, rng)[0]
        design = make_design(completed)
        terms = design.matrix(completed)
        undefined = ~np.isfinite(terms)
        rows = np.flatnonzero(undefined.any(axis=1))
        if not len(rows):
            return design, terms
        if not missing[rows].any():
            break
    row, term = np.argwhere(undefined)[0]
    assert isinstance(design, FormulaDesign)
    raise ValueError(
        f"The term {design.names[term]!r} is undefined in {len(rows):,} row(s) of X, such as row "
        f"{row}, as is the logarithm of zero."
    )


def _informative_rows(task: Task, terms: Floats, missing: Booleans, design: Design) -> Integers:
    """Return the rows with a y, or only the complete ones if they fit it exactly.

    Then the others can add nothing, and no proposal of their gaps would ever be accepted.
    """
    known, size = np.flatnonzero(~np.isnan(task.y)), terms.shape[1]
    complete = known[~design.reads(missing[known]).any(axis=1)]
    y, own = task.y[complete], terms[complete]
    if len(complete) == len(known) or len(np.unique(y)) < size + SPARE_ROWS:
        return known
    coef, _, rank, _ = np.linalg.lstsq(own, y)
    is_exact = np.mean((y - own @ coef) ** 2) < GRAM_FLOOR and task.data.groups is None
    return complete if is_exact and rank == np.linalg.matrix_rank(terms) else known


def _defined(matrix: ModelMatrix, entries: Floats) -> np.ndarray:
    """Say which entries are in rows whose terms are all defined."""
    is_defined = np.ones((len(entries), len(matrix.fixed)), dtype=bool)
    walkers, cells = np.nonzero(~np.isfinite(entries))
    is_defined[walkers, matrix.cells.rows[cells]] = False
    return is_defined[:, matrix.cells.rows]


def _prior(
    task: Task, terms: Floats, known: Integers, families: Integers, standard: Standard
) -> priors.Prior:
    if task.prior == "ridge":
        return priors.Ridge(standard)
    if task.prior == "flat":
        refuse_improper(terms[known][:, int(standard.intercept) :], standard.intercept)
        return priors.Flat()
    n_rows = task.outcome.effective_rows(task.y[known])
    return priors.Auto(terms, families, standard, n_rows, task.outcome.scales)


def refuse_improper(matrix: Floats, intercept: bool) -> None:
    """Refuse a matrix, perhaps with gaps, on which the flat prior's posterior is improper."""
    size = matrix.shape[1]
    if len(matrix) < size + intercept + 3:
        raise ValueError(
            f"prior='flat' needs {size + intercept + 3} known values of y for {size} "
            f"coefficients; got {len(matrix)}. Use prior='auto'."
        )
    if is_collinear(matrix, intercept, 1e-12):
        raise ValueError(
            "prior='flat' cannot tell collinear columns apart, such as duplicates or a full "
            "one-hot block. Drop one of them, or use prior='auto'."
        )


def is_collinear(matrix: Floats, intercept: bool, tolerance: float) -> bool:
    complete = matrix[~np.isnan(matrix).any(axis=1)]
    if len(complete) <= matrix.shape[1] + 1:
        return False
    # A rare level may be absent from the complete rows, which does not make it collinear.
    shown = (complete - intercept * complete.mean(axis=0))[:, np.ptp(complete, axis=0) > 0]
    return bool(
        shown.size and np.linalg.matrix_rank(shown.T @ shown, rtol=tolerance) < shown.shape[1]
    )


def _clustering(groups: Integers | None, known: Integers, terms: Floats) -> Clustering | None:
    if groups is None:
        return None
    one_each = np.zeros((groups.max() + 1, terms.shape[1]))
    one_each[groups] = terms
    constant = np.flatnonzero((terms == one_each[groups]).all(axis=0))
    return Clustering(groups[known], len(one_each), constant)
