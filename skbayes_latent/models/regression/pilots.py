"""Short runs with a fixed seed, whose residuals show what the model of y lacks."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Booleans, Integers
from skbayes_latent.models.gaussian.batches import FIRST_ROWS
from skbayes_latent.models.outcomes.base import Outcome
from skbayes_latent.models.outcomes.noise import fit_shape
from skbayes_latent.models.outcomes.normal import Normal
from skbayes_latent.models.regression import extras
from skbayes_latent.models.regression.designs import SimpleTerms
from skbayes_latent.models.regression.move import RegressionMove
from skbayes_latent.models.regression.preparing import Choices, Setup
from skbayes_latent.models.regression.problem import Problem
from skbayes_latent.models.simd.lanes import WIDTH

N_SWEEPS, N_SEARCHES = 8, 2
N_SHAPINGS, SHAPING_SWEEPS = 6, 2
"""The gaps follow the noise's shape, so the two are fitted in turn, as in stochastic EM."""
PREDICTED_ROWS, SHAPED_ROWS = 4, 12
"""The rows for each of the user's terms at which the noise gets a shape: in predictions, and in
the completion. Under heavy tails, a term that few rows show has several modes."""


def run_pilots(setup: Setup) -> tuple[Choices, Outcome]:
    """Return the completion's choices, and the outcome with which to predict."""
    task, size = setup.task, setup.own.matrix.fixed.shape[1]
    most = min(extras.MOST_AUXILIARY, int(setup.n_rows / 2))
    choices = Choices(setup.main_effects(task.unnamed, most), task.outcome)
    if not (setup.is_auto and (setup.completes or setup.is_shaped)):
        return choices, task.outcome
    rng = np.random.default_rng(0)
    for n_searches in range(N_SEARCHES + 1):
        move = setup.move(choices, N_SWEEPS)
        own = _run(move, rng)
        choices = replace(choices, first=own.state if move.completion else None)
        if not move.completion or n_searches == N_SEARCHES:
            break
        if not (found := _search(setup, move.gaps.problem, own)).columns.size:
            break
        choices = replace(choices, extras=choices.extras.join(found))
    if not setup.is_shaped:
        return choices, task.outcome
    for _ in range(N_SHAPINGS if move.completion else 0):
        outcome = _shaped(move.gaps.problem, own.model, setup.known, SHAPED_ROWS * size)
        choices = replace(choices, outcome=outcome)
        if outcome.is_gaussian:
            break
        move.gaps.problem, move.collapsed = replace(move.gaps.problem, outcome=outcome), None
        move.step.measure(move.gaps.problem, own.model)
        for _ in range(SHAPING_SWEEPS):
            move.update(own.positions, rng)
            move.adapt(own)
    return choices, _shaped(setup.own, own.analysis, setup.known[setup.rows], PREDICTED_ROWS * size)


def _run(move: RegressionMove, rng: np.random.Generator) -> SimpleNamespace:
    """Run until the gaps have settled. Before that, they would pass for non-normal noise."""
    positions = move.start(WIDTH, rng)
    for step in itertools.count(1):
        move.update(positions, rng)
        if not ((move.completion or move.problem.effects) and move.tune(positions, step)):
            break
    return move.split(positions)


def _search(setup: Setup, problem: Problem, own: SimpleNamespace) -> SimpleTerms:
    """Return the splines and products that the first walker's residuals call for."""
    rows, completed = _some(setup.known), setup.query.values.copy()
    completed[np.isnan(completed)] = own.state.fills[0]
    factors = setup.main_effects(setup.task.named | setup.task.unnamed, extras.MOST_FACTORS)
    candidates = extras.candidates(completed[rows], factors)
    linear, noises = problem.linear(own.model), problem.noises(own.model)
    best = extras.best_terms(
        candidates.matrix(completed[rows]),
        problem.matrix.dense(own.model.entries[0])[rows],
        problem.fit(linear, noises)[1][0][:, rows],
        problem.weights(linear, noises)[0].mean(axis=0)[rows].clip(0),
        setup.n_rows * len(rows) / setup.known.sum(),
    )
    return candidates.take(best)


def _some(known: Booleans) -> Integers:
    return np.flatnonzero(known)[:: -(-known.sum() // (5 * FIRST_ROWS))]


def _shaped(problem: Problem, parts: SimpleNamespace, known: Booleans, fewest: int) -> Normal:
    """Return the outcome whose noise has the shape of one completion's residuals."""
    rows, own = _some(known), SimpleNamespace(**vars(parts))
    if len(rows) < fewest:
        return Normal()
    if not problem.effects:  # Random effects suit only the coefficients they were drawn with.
        own.coef = np.broadcast_to(parts.coef.mean(axis=0), parts.coef.shape)
    residuals = problem.y - problem.linear(own)[0, 0]
    return Normal(fit_shape(problem.matrix.dense(parts.entries[0])[rows], residuals[rows]))
