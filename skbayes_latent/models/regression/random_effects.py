"""Each cluster's random intercept, and their standard deviation, for any outcome.

Given the effects, their spread could hardly move where clusters are small or alike. So it moves
under Laplace's approximation, which integrates them out, and each effect keeps its quantile. A
Metropolis step corrects that. For a normal outcome it is exact.
"""

import math
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.regression.hamiltonian import trajectory
from skbayes_latent.models.regression.problem import Problem
from skbayes_latent.models.sampling.metropolis import accepted
from skbayes_latent.models.simd.lanes import taken

SPREAD_SCALE = 1.25
"""Their standard deviation is half-Cauchy, with this many times one row's noise as its scale."""
N_SPREAD_STEPS = 8


def draw_effects(
    problem: Problem, parts: SimpleNamespace, reference: Floats, rng: np.random.Generator
) -> None:
    """`reference` holds effects about which to approximate, which must not follow the walkers."""
    clustering, noises = problem.clustering, problem.noises(parts)
    assert clustering is not None
    fixed = problem.matrix.times(parts.entries, parts.coef)

    def fit(levels: Floats) -> tuple[Floats, Floats]:
        fits, scores = problem.fit(fixed + taken(levels, clustering.groups), noises)
        return clustering.sums(fits), clustering.sums(scores)

    weights = clustering.sums(problem.weights(fixed + reference[:, clustering.groups], noises))
    pulls = fit(reference)[1] + weights * reference
    scale = SPREAD_SCALE * problem.outcome.scales.row_noise
    spread = _draw_spread(parts.level_std[..., None], weights, pulls, scale, rng)

    def error(levels: Floats) -> Floats:
        approximate = np.sum(levels * (pulls - 0.5 * weights * levels), axis=(1, 2))
        return fit(levels)[0].sum(axis=1) - approximate

    old, masses = weights + parts.level_std[..., None] ** -2, weights + spread**-2
    levels = pulls / masses + (parts.levels - pulls / old) * np.sqrt(old / masses)
    accept = accepted(error(levels) - error(parts.levels), rng)
    parts.levels[accept], parts.level_std[accept] = levels[accept], spread[accept, 0]

    precision = parts.level_std[..., None] ** -2
    masses = weights + precision

    def target(levels: Floats) -> tuple[Floats, Floats]:
        heights, scores = fit(levels)
        return heights - 0.5 * np.sum(precision * levels**2, axis=1), scores - precision * levels

    momentum = np.sqrt(masses) * rng.standard_normal(masses.shape)
    n_steps = 1 if problem.outcome.is_gaussian else 2
    levels, logs = trajectory(
        target, lambda each: each / masses, parts.levels, momentum, math.pi / 2, n_steps, (1,)
    )
    np.copyto(parts.levels, levels, where=accepted(logs, rng)[:, None])


def _draw_spread(
    spread: Floats, weights: Floats, pulls: Floats, scale: float, rng: np.random.Generator
) -> Floats:
    """Take Metropolis steps, where an effect's log likelihood is pull e - weight e^2 / 2."""
    squares = pulls * pulls

    def height(own: Floats) -> Floats:
        widths = 1 + weights * own**2
        evidence = np.sum(own**2 * squares / widths - np.log(widths), axis=(1, 2), keepdims=True)
        return 0.5 * evidence + np.log(own) - np.log1p((own / scale) ** 2)

    current = height(spread)
    for _ in range(N_SPREAD_STEPS):  # It may be known closely, or lie anywhere down to zero.
        reach = 2.5 * pulls[0].size ** (-0.5 * rng.random(spread.shape))
        trial = spread * np.exp(reach * rng.standard_normal(spread.shape))
        proposed = height(trial)
        accept = accepted(proposed - current, rng)
        spread, current = np.where(accept, trial, spread), np.where(accept, proposed, current)
    return spread
