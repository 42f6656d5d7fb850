"""The half of the mixture's Gibbs sweep that draws its parameters from the rows' moments.

    weights ~ Dirichlet(CONCENTRATION)
    theta[k] ~ Dirichlet(LEVEL_WEIGHT * levels * the column's frequencies)
    covariance[k] ~ InverseWishart(p + excess, scale)
    mean[k] ~ Normal(0, covariance[k] / PRIOR_WEIGHT)

`scale` and `excess` are shared and learned. On linear data `excess` grows until the components
have one shape.
"""

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.gaussian import conjugate
from skbayes_latent.models.gaussian.rows import cholesky, invert, log_diagonal
from skbayes_latent.models.simd.compiler import helper, kernel
from skbayes_latent.models.simd.lane_math import gamma, log
from skbayes_latent.models.simd.lanes import LaneArray, spread, view, zeros

CONCENTRATION = 10.0
PRIOR_WEIGHT = 0.05
"""These two keep components many and local, which lets the mixture follow interactions."""
LEVEL_WEIGHT = 0.5
EMBEDDING_FLOOR = 0.01
"""The variance of an embedding in a component that holds one level alone."""


@kernel
def draw_components(
    row_moments: Floats,
    first: int,
    ridge: float,
    prior_excess: Floats,
    prior_scale: Floats,
    log_weights: Floats,
    component_roots: Floats,
    component_offsets: Floats,
    rng: np.random.Generator,
) -> None:
    """Draw the weights, each component's root T and T mean, and the prior that they share.

    The dimensions before `first` are embeddings, whose rows of T are left to `draw_levels`.
    """
    moments, scale, excess = view(row_moments), view(prior_scale), view(prior_excess)
    weights, roots, offsets = view(log_weights), view(component_roots), view(component_offsets)
    n_components, size = offsets.shape
    scatters, counts, mass = zeros((n_components, size, size)), zeros((n_components,)), spread(0.0)
    for k in range(n_components):
        conjugate.find_scatter(moments[k], PRIOR_WEIGHT, ridge, scatters[k])
        counts[k] = moments[k, 0, 0]
        weights[k] = gamma(rng, counts[k] + CONCENTRATION)
        mass += weights[k]
    for k in range(n_components):
        weights[k] = log(weights[k] / mass)
    if size == first:
        return
    excess[0] = conjugate.update_prior(
        scatters, counts, scale, excess[0], first, 0.0, counts[:0], rng
    )

    factor, pooled = zeros((size, size)), zeros((size, size))
    for k in range(n_components):
        conjugate.factorise_sum(scale, spread(1.0), scatters[k], factor)
        conjugate.draw_root(factor, excess[0] + counts[k], rng, roots[k])
        conjugate.draw_offset(roots[k], moments[k], PRIOR_WEIGHT, rng, offsets[k])
        for i in range(first, size):
            for a in range(i + 1):
                entry = roots[k, i, a]
                for b in range(a + 1):
                    pooled[a, b] += entry * roots[k, i, b]
    # The scale sees embeddings at their overall variance, so pure components do not loosen it.
    for i in range(first):
        pooled[i, i] += n_components
    cholesky(pooled, size, factor)
    conjugate.draw_root(factor, n_components * (size + excess[0]), rng, pooled)
    conjugate.find_precision(pooled, scale)


@helper
def _embedding_moments(
    theta: LaneArray, embeddings: Floats, centre: LaneArray, covariance: LaneArray
) -> None:
    for i in range(len(centre)):
        centre[i] = spread(0.0)
        for c in range(len(theta)):
            centre[i] += theta[c] * embeddings[c, i]
        for j in range(i + 1):
            entry = spread(0.0)
            for c in range(len(theta)):
                entry += theta[c] * (embeddings[c, i] * embeddings[c, j])
            covariance[i, j] = entry - centre[i] * centre[j]
        covariance[i, i] += EMBEDDING_FLOOR


@kernel
def draw_levels(
    level_tallies: Floats,
    levels: Levels,
    component_roots: Floats,
    component_offsets: Floats,
    level_corrections: Floats,
    rng: np.random.Generator,
) -> None:
    """Draw each component's theta, and give its embeddings the moments that follow from it."""
    tallies, corrections = view(level_tallies), view(level_corrections)
    roots, offsets = view(component_roots), view(component_offsets)
    for column in range(len(levels.level_starts) - 1):
        start, stop = levels.level_starts[column], levels.level_starts[column + 1]
        first = levels.dimension_starts[column]
        width = levels.dimension_starts[column + 1] - first
        embeddings, theta = levels.embeddings[start:stop], zeros((stop - start,))
        centre, factor, root = zeros((width,)), zeros((width, width)), zeros((width, width))
        for k in range(len(roots)):
            mass = spread(0.0)
            for c in range(len(theta)):
                prior = LEVEL_WEIGHT * len(theta) * levels.frequencies[start + c]
                theta[c] = gamma(rng, tallies[k, start + c] + prior)
                mass += theta[c]
            for c in range(len(theta)):
                theta[c] /= mass
            _embedding_moments(theta, embeddings, centre, factor)
            cholesky(factor, width, factor)
            invert(factor, width, root)
            log_height = log_diagonal(root, 0, width)
            for c in range(len(theta)):
                corrections[k, start + c] = log(theta[c]) - log_height
            for i in range(width):
                offsets[k, first + i] = spread(0.0)
                for j in range(first):
                    roots[k, first + i, j] = spread(0.0)
                for j in range(i + 1):
                    roots[k, first + i, first + j] = root[i, j]
                    offsets[k, first + i] += root[i, j] * centre[j]
                for c in range(len(theta)):
                    distance = offsets[k, first + i]
                    for j in range(i + 1):
                        distance -= root[i, j] * embeddings[c, j]
                    corrections[k, start + c] += 0.5 * distance * distance


@kernel
def assemble(
    component_roots: Floats,
    component_offsets: Floats,
    constants: Floats,
    means: Floats,
    precisions: Floats,
) -> None:
    """Turn roots and offsets into means and precisions, and log weights into `constants`."""
    roots, offsets = view(component_roots), view(component_offsets)
    for k in range(len(roots)):
        conjugate.find_mean(roots[k], offsets[k], view(means)[k])
        conjugate.find_precision(roots[k], view(precisions)[k])
        view(constants)[k] += log_diagonal(roots[k], 0, offsets.shape[1])
