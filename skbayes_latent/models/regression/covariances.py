"""Metropolis steps for R, the lower triangular root of the random effects' covariance R R'.

A step stretches one row of R, or turns it. Each standard deviation is half-Cauchy, and the
correlation matrix is uniform.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian.rows import factorise, invert, log_diagonal, solve_lower
from skbayes_latent.models.simd.compiler import helper, kernel
from skbayes_latent.models.simd.lane_math import exp, log, normal, uniform
from skbayes_latent.models.simd.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    side_by_side,
    spread,
    sqrt,
    view,
    where,
    zeros,
)

REACH = 2.5
"""Of a step, if there were one cluster."""
FEWEST_STEPS, MOST_STEPS, CLUSTER_STEPS = 4, 20, 5000
"""For each stretch and each turn. Few clusters make steps cheap, and get more."""


class _Given(NamedTuple):
    """Clusters whose effects are integrated out, and the `scatter` of those that are given."""

    information: Floats
    pulls: Floats
    scatter: Floats
    n_vectors: int
    scale: float


def precision_of(roots: Floats) -> Floats:
    inverse = np.linalg.inv(roots)
    return inverse.mT @ inverse


def draw_integrated(
    roots: Floats, information: Floats, pulls: Floats, scale: float, rng: np.random.Generator
) -> Floats:
    """Move with the effects integrated out: see `gaussian.effects`. `scale` is the prior's."""
    n_steps = int(np.clip(CLUSTER_STEPS / pulls.shape[3], FEWEST_STEPS, MOST_STEPS))
    result = roots.T.copy()
    _move(result, _integrated(roots, information, pulls, scale), n_steps, rng)
    return result.T


def propose(
    roots: Floats,
    information: Floats,
    pulls: Floats,
    scale: float,
    turn: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return one short step, and its log ratio with the effects integrated out: see `_step`."""
    result, logs = roots.T.copy(), np.empty((1, WIDTH))
    _propose(result, _integrated(roots, information, pulls, scale), turn, logs, rng)
    return result.T, logs[0]


def _integrated(roots: Floats, information: Floats, pulls: Floats, scale: float) -> _Given:
    size, arrays = roots.shape[1], (side_by_side(information), side_by_side(pulls[:, 0]))
    return _Given(*arrays, np.zeros((size, size, WIDTH)), pulls[0].size // size, scale)


def draw_given(roots: Floats, effects: Floats, scale: float, rng: np.random.Generator) -> Floats:
    """Move given the `effects`."""
    result, own = roots.T.copy(), np.ascontiguousarray(effects)
    scatter, none = side_by_side(np.sum(own @ own.mT, axis=1)), np.zeros((0, 1, 1, WIDTH))
    _move(result, _Given(none, none[:, 0], scatter, own[0, :, 0].size, scale), MOST_STEPS, rng)
    return result.T


@helper
def _height(roots: LaneArray, given: _Given) -> Lanes:
    """`roots` holds R transposed."""
    information, pulls, scatter = view(given.information), view(given.pulls), view(given.scatter)
    count, scale = given.n_vectors, given.scale
    size, result = len(roots), spread(0.0)
    factor, inverse, precision = zeros((size, size)), zeros((size, size)), zeros((size, size))
    for i in range(size):
        variance = spread(0.0)
        for j in range(i + 1):
            factor[i, j], variance = roots[j, i], variance + roots[j, i] * roots[j, i]
        factor[i, i], diagonal, deviation = (
            1 / roots[i, i],
            log(abs(roots[i, i])),
            0.5 * log(variance),
        )
        result += deviation - log(1 + variance / scale**2) - count * diagonal
        result += (i > 0) * (size - i) * (diagonal - deviation)
    invert(factor, size, inverse)
    for i in range(size):
        for j in range(i + 1):
            for k in range(i, size):
                precision[i, j] += inverse[k, i] * inverse[k, j]
            result -= (0.5 if i == j else 1.0) * precision[i, j] * scatter[i, j]
    width = pulls.shape[1]
    index, vector, n_outputs = np.arange(width).view(np.uintp), zeros((width,)), width // size
    prior, matrix, factor = zeros((width, width)), zeros((width, width)), zeros((width, width))
    for i in range(n_outputs * size):
        for j in range(i % n_outputs, i + 1, n_outputs):
            prior[i, j] = precision[i // n_outputs, j // n_outputs]
    for cluster in range(len(information)):
        for i in range(width):
            vector[i] = pulls[cluster, i]
            for j in range(i + 1):
                matrix[i, j] = information[cluster, i, j] + prior[i, j]
        factorise(matrix, index, factor)
        result += log_diagonal(factor, 0, width) + 0.5 * solve_lower(factor, width, vector)
    return result


@helper
def _step(roots: LaneArray, turn: int, reach: Lanes, rng: np.random.Generator) -> None:
    """Stretch row `turn` of R; or if that is negative, turn the row of its size."""
    i, before, after, stretch = abs(turn), spread(0.0), spread(0.0), exp(reach * normal(rng))
    if turn < 0:
        for j in range(i + 1):
            before += roots[j, i] * roots[j, i]
        for j in range(i + 1):
            roots[j, i] += sqrt(before) * reach * normal(rng)
            after += roots[j, i] * roots[j, i]
        stretch = sqrt(before / after)
    for j in range(i + 1):
        roots[j, i] *= stretch


@kernel
def _propose(
    all_roots: Floats, given: _Given, turn: int, logs: Floats, rng: np.random.Generator
) -> None:
    roots = view(all_roots)
    current = _height(roots, given)
    _step(roots, turn, REACH / np.sqrt(given.n_vectors) * exp(uniform(rng) - 0.5), rng)
    view(logs)[0] = _height(roots, given) - current


@kernel
def _move(all_roots: Floats, given: _Given, n_steps: int, rng: np.random.Generator) -> None:
    roots = view(all_roots)
    size, current, old = len(roots), _height(roots, given), zeros((len(roots),))
    for _ in range(n_steps * (2 * size - 1)):
        turn = int(rng.random() * (2 * size - 1)) + 1 - size
        for j in range(size):
            old[j] = roots[j, abs(turn)]
        # It may be known closely, or lie anywhere in its range.
        _step(roots, turn, REACH * exp(-0.5 * np.log(given.n_vectors) * uniform(rng)), rng)
        proposed = _height(roots, given)
        accept = log(uniform(rng)) < proposed - current
        current = where(accept, proposed, current)
        for j in range(size):
            roots[j, abs(turn)] = where(accept, roots[j, abs(turn)], old[j])
