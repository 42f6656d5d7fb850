"""Fit a regression: prepare it, run its pilots, plan a run that it can afford, and sample."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.gaussian.batches import FIRST_ROWS
from skbayes_latent.models.outcomes.base import Outcome
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.regression import density
from skbayes_latent.models.regression.answers import KEPT_DRAWS, Regression, recentred
from skbayes_latent.models.regression.move import KEPT, RegressionMove
from skbayes_latent.models.regression.pilots import run_pilots
from skbayes_latent.models.regression.preparing import MOST_LEARNED, Setup, Task, UserDesign
from skbayes_latent.models.regression.problem import Problem
from skbayes_latent.models.sampling.driver import Plan, Result, Sampling, sample, stock_plan
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.gaussian_move import centre_of
from skbayes_latent.models.table.mixture import Mixture, as_mixture
from skbayes_latent.models.table.plan import N_STORED, storable

N_WARMUP = 12
N_DRAWS, FEWEST_DRAWS, MOST_DRAWS = 800, 24, 2000
"""The first is of all walkers together, and the others are of each."""
WORK = 3e9
"""A run goes on towards its target for about this many operations, which take some seconds."""
MOST_PACKS = 4
"""A mixture's walkers rest in different modes, so more of them are worth more than longer runs."""
KEPT_LEVELS = 2_000_000
"""The most numbers that the kept draws of random effects may hold."""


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
    rng, setup = np.random.default_rng(sampling.seed), Setup(task, make_design, sampling)
    table, completer, outcome = setup.table, None, task.outcome
    if sampling.moves is None:
        choices, outcome = run_pilots(setup)
        move = setup.move(
            choices, N_WARMUP * (1 + bool(setup.own.effects and not choices.outcome.is_gaussian))
        )
        result = sample(move, _plan(setup, move, sampling), sampling.reseeded(rng))
        table = _learned(setup, result, rng) if move.completion else table
        if move.completion and move.analysis:
            completer = _kept(result.draws, "model", move.completion.gaps.problem, choices.outcome)
    else:
        query = setup.query.take(setup.rows)
        model = density.IntegratedDensity.over(setup.own, table, query, rng)
        plan = stock_plan(model.layout.size, sampling.n_walkers, sampling.n_draws)
        plan = replace(plan, stride=max(1, plan.n_draws // 8))
        result = sample(model, plan, sampling.reseeded(rng))
    answers = _kept(result.draws, "answer", setup.own, outcome)
    answers = answers._replace(coef=recentred(answers.coef, np.concatenate(result.draws["coef"])))
    shrinks = task.prior == "auto" and not setup.is_auto
    return Fit(table, answers, completer, result, setup.settled, shrinks)


def _plan(setup: Setup, move: RegressionMove, sampling: Sampling) -> Plan:
    count = setup.prepared.n_components if setup.prepared else 1
    affordable = WORK / _work(move, count)
    n_packs = np.clip(affordable / (N_WARMUP + FEWEST_DRAWS), 1, MOST_PACKS if count > 1 else 1)
    n_walkers = sampling.n_walkers or WIDTH * int(n_packs)
    affordable /= math.ceil(n_walkers / WIDTH)
    length = sampling.n_draws or int(max(FEWEST_DRAWS, min(N_DRAWS / n_walkers, affordable)))
    n_levels = max(1, math.prod(move.problem.layout.shapes["levels"]))
    n_kept = int(np.clip(KEPT_LEVELS // n_levels, 2 * WIDTH, KEPT_DRAWS))
    return Plan(
        n_walkers=n_walkers,
        n_warmup=1,  # `Settling.tune` asks for the rest.
        n_draws=length,
        max_draws=0 if sampling.n_draws else int(np.clip(affordable, length, MOST_DRAWS)),
        settles_for_less=True,
        adds_walkers=count > 1 and not sampling.n_walkers,
        stride=max(1, length * n_walkers // n_kept),
        ensemble_size=WIDTH,
        width=WIDTH,
    )


def _work(move: RegressionMove, n_components: int) -> float:
    """Return about the operations of one pack's sweep."""
    (n_rows, size), problem = move.problem.matrix.fixed.shape, move.problem
    n_effects = math.prod(problem.layout.shapes["roots"][:2])
    rows = n_rows * problem.outcome.n_outputs * (300 + 10 * size) * (1 + 2 * n_effects)
    work = 1e6 + rows + size * min(size, n_rows) ** 2
    if not move.completion:
        return work
    batch = move.completion.gaps.gaps.batch
    width = min(batch.rows.shape[1], MOST_LEARNED)
    is_computed = bool(np.any(problem.matrix.design.simple.columns < 0))
    work = 4 * work + 5e6 * is_computed + batch.n_gaps * (500 + 20 * width)
    return work + (n_components > 1) * n_components * (2e5 + len(batch) * width**2 + width**3)


def _learned(setup: Setup, result: Result, rng: np.random.Generator) -> Predictive:
    """Return the table model with the walkers' own draws, which y has informed."""
    if not (prepared := setup.prepared):
        return setup.table
    kept = [draws for each in result.models for draws in each.table.kept]
    draws, model = Mixture(*map(np.concatenate, zip(*kept, strict=True))), setup.table.model
    centre, most = draws.at(slice(0)), N_STORED
    if prepared.n_components == 1:
        moments = np.mean([each.table.move.moments for each in result.models], axis=(0, 1))
        mean, precision = centre_of(moments, rng)
        centre = as_mixture(mean[None], precision[None], model.encoding.levels)
        # A short table leaves its Gaussian unsure, and draws of one are cheap to use.
        most *= 4 if len(setup.y) < FIRST_ROWS / 4 else 1
    count = np.clip(storable(prepared.table) // prepared.n_components, WIDTH, most)
    chosen = np.linspace(0, len(draws.means) - 1, count // WIDTH * WIDTH).astype(np.intp)
    return Predictive(model._replace(draws=draws.at(chosen), centre=centre))


def _kept(draws: Draws, stage: str, problem: Problem, outcome: Outcome) -> Regression:
    """Return `KEPT_DRAWS` of a stage's snapshots."""
    coef, noise, roots, levels = (
        np.concatenate(draws[f"{stage} {name}"].swapaxes(0, 1)) for name in KEPT
    )
    chosen = np.linspace(0, len(coef) - 1, min(len(coef), KEPT_DRAWS)).astype(int)
    every = np.resize(chosen, KEPT_DRAWS)
    matrix, effects, none = problem.matrix, problem.effects, np.zeros(0, dtype=np.intp)
    return Regression(
        matrix.design, matrix.standard, getattr(outcome, "shape", None),  # type: ignore[arg-type]
        coef[every], noise[every], roots[every], levels[chosen].astype(np.float32),
        *((effects.counts, effects.columns) if effects else (none, none)),
    )  # fmt: skip
