"""The mixture's covariances and means, given the moments of its rows.

    covariance[k] ~ InverseWishart(p + excess, scale)
    scale / (p + excess) ~ Wishart(p, overall covariance / p)
    mean[k] ~ Normal(overall mean, overall covariance)

On linear data `excess` grows until the components have one shape. Where a component's rows never
show a column, the prior of its mean leads it back to the overall regression.

Only the numbers' regressions are drawn here. The embeddings before `first` are `embedded`'s.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian import conjugate
from skbayes_latent.models.gaussian.normals import draw_normals
from skbayes_latent.models.gaussian.rows import cholesky, log_diagonal
from skbayes_latent.models.simd.compiler import kernel
from skbayes_latent.models.simd.lanes import WIDTH, lane, load, spread, store, zeros


class Overall(NamedTuple):
    """The one Gaussian on which the components' priors are centred."""

    mean: Floats
    precision: Floats
    first: int
    """The first dimension that is no embedding."""
    least_excess: float


@kernel
def draw_precisions(
    row_scatters: Floats,
    row_counts: Floats,
    overall: Overall,
    excess: Floats,
    shared_scale: Floats,
    precisions: Floats,
    heights: Floats,
    rng: np.random.Generator,
) -> None:
    """Draw one walker's `excess`, then its `precisions` T'T, then its `shared_scale`.

    T's rows before `overall.first` are left out. `heights` get log det T.
    """
    (n_components, size, _), first = row_scatters.shape, overall.first
    n_packs = (n_components + WIDTH - 1) // WIDTH
    scatters, counts, scale = zeros((n_packs, size, size)), zeros((n_packs,)), zeros((size, size))
    for k in range(n_components):
        load(row_counts[k : k + 1], counts[k // WIDTH :], k % WIDTH)
        for i in range(size):
            load(row_scatters[k, i, : i + 1], scatters[k // WIDTH, i], k % WIDTH)
    rate = 0.0
    for i in range(size):
        for j in range(size):
            scale[i, j] = spread(shared_scale[i, j])
            rate += 0.5 * size * overall.precision[i, j] * shared_scale[i, j] / (size + excess[0])
    prior = conjugate.Hyperprior(
        0.5 * size * size, spread(rate), overall.least_excess, np.inf, np.bool_(True)
    )
    excess[0] = lane(
        conjugate.update_prior(scatters, counts, scale, spread(excess[0]), first, prior, rng), 0
    )

    factor, root, freedom = zeros((size, size)), zeros((size, size)), size + excess[0]
    for pack in range(n_packs):
        conjugate.factorise_sum(scale, spread(1.0), scatters[pack], factor)
        conjugate.draw_root(factor, excess[0] + counts[pack], rng, root)
        for i in range(first):
            for j in range(i + 1):
                root[i, j] = spread(0.0)
        conjugate.find_precision(root, factor)
        height = log_diagonal(root, first, size)
        for k in range(pack * WIDTH, min(n_components, (pack + 1) * WIDTH)):
            heights[k] = lane(height, k % WIDTH)
            for i in range(size):
                store(factor[i], k % WIDTH, precisions[k, i])

    for i in range(size):
        for j in range(i + 1):
            # Embeddings count at their overall variance, so pure components do not loosen it.
            entry = size * overall.precision[i, j] / freedom + n_components * (i == j < first)
            for k in range(n_components):
                entry += precisions[k, i, j]
            factor[i, j] = spread(entry)
    cholesky(factor, size, factor)
    conjugate.draw_root(factor, spread(n_components * freedom), rng, root)
    conjugate.find_precision(root, scale)
    for i in range(size):
        store(scale[i], 0, shared_scale[i])


def draw_means(
    precisions: Floats,
    counts: Floats,
    sums: Floats,
    means: Floats,
    overall: Overall,
    rng: np.random.Generator,
) -> Floats:
    """Return new means of the numbers, given those of the embeddings in `means`.

    `sums` are those of the rows less `means`. All lead with (walker, component).
    """
    numbers = slice(overall.first, None)
    linear = np.vecdot(precisions[..., numbers, :], sums[..., None, :])
    linear += (overall.mean - means) @ overall.precision[:, numbers]
    posterior = counts[..., None, None] * precisions[..., numbers, numbers]
    posterior += overall.precision[numbers, numbers]
    return means[..., numbers] + draw_normals(posterior, linear, rng)
