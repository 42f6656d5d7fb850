"""A normal outcome's step where the columns outnumber the rows.

There the coefficients could fit y exactly, and would hold the noise and their own scale in place.
So those two move with the coefficients integrated out, under

    y ~ Normal(0, noise^2 I + X inv(penalty) X'),

and the coefficients are then drawn as a draw from their prior, corrected by the rows.
"""

from types import SimpleNamespace

import numpy as np
from scipy.linalg import lapack

from skbayes_latent._typing import Floats
from skbayes_latent.models.regression.curvature import Penalty, kernel_of
from skbayes_latent.models.regression.problem import GRAM_FLOOR, Problem
from skbayes_latent.models.sampling.metropolis import accepted

N_STEPS = 6
"""Metropolis steps in a sweep. Together they cost about as much as X X' does."""


def dual_step(problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
    for walker in range(len(parts.coef)):
        own = SimpleNamespace(
            **{name: part[walker : walker + 1] for name, part in vars(parts).items()}
        )
        _step(problem, own, problem.y[walker] if problem.y.ndim > 1 else problem.y, rng)


def _step(
    problem: Problem, walker: SimpleNamespace, walker_y: Floats, rng: np.random.Generator
) -> None:
    known = slice(None) if problem.known is None else problem.known
    prior, y = problem.prior, walker_y[known]
    penalty: Penalty = prior.penalty(walker)
    terms = penalty.whiten(problem.matrix.dense(walker.entries[0])[None, known])[0]
    rest = kernel_of(terms[:, ~prior.is_stretched])
    shared = kernel_of(terms) - rest
    noise, diagonal = float(walker.noise[0, 0]), np.diag_indices(len(y))

    def evidence(stretches: Floats) -> tuple[float, Floats]:
        covariance = stretches[0] ** 2 * shared + rest
        covariance[diagonal] += (stretches[1] * noise) ** 2 + 1e4 * GRAM_FLOOR
        upper, failed = lapack.dpotrf(covariance.T, clean=False, overwrite_a=True)
        scores = lapack.dtrtrs(upper, y, trans=True)[0]
        height = (
            -np.log(np.diagonal(upper)).sum() - 0.5 * scores @ scores if not failed else -np.inf
        )
        return height + prior.log_stretch(walker, *stretches)[0], upper

    stretches = np.ones(2)
    current, upper = evidence(stretches)
    for _ in range(N_STEPS):
        # Either of the two may be known closely or hardly at all, so each has its own reach.
        trial = stretches * np.exp(len(y) ** (-0.45 * rng.random(2)) * 1.5 * rng.standard_normal(2))
        proposed, factor = evidence(trial)
        if accepted(proposed - current, rng):
            stretches, current, upper = trial, proposed, factor
    prior.stretch(walker, *stretches)
    walker.noise[:] *= stretches[1]

    scales = np.where(prior.is_stretched, stretches[0], 1.0)
    draw = scales * rng.standard_normal(len(scales))
    errors = y - terms @ draw - walker.noise[0] * rng.standard_normal(len(y))
    draw += scales**2 * (lapack.dpotrs(upper, errors)[0] @ terms)
    walker.coef[:] = penalty.unwhiten(draw[None, None])
