"""A walker's components, given the moments of its rows and its overall Gaussian.

    covariance[k] ~ InverseWishart(p + excess, scale)
    scale / (p + excess) ~ Wishart(freedom, overall covariance / freedom)
    mean[k] ~ Normal(overall mean, overall covariance)

On linear data `excess` grows until the components have one shape. `freedom` is that of the overall
Gaussian's own prior, so where that shrinks, the components shrink towards it. Where a component's
rows never show a column, the prior of its mean leads it back to the overall regression.

The dimensions before `first` are embeddings of levels. They follow the overall Gaussian in every
component, so that none can dilute a tie between two categories, and a component has only its own
regression on them. The embeddings of gating columns come later, and are modelled as numbers are.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.columns.levels import Levels, gaussian_corrections
from skbayes_latent.models.gaussian import conjugate
from skbayes_latent.models.gaussian.normals import draw_normals
from skbayes_latent.models.gaussian.one_gaussian import LEAST_EXCESS
from skbayes_latent.models.gaussian.rows import cholesky, log_diagonal
from skbayes_latent.models.simd.compiler import kernel
from skbayes_latent.models.simd.lanes import WIDTH, lane, load, spread, store, zeros

N_OUTLIER_COMPONENTS = 2
STRETCH, BLUR = 4.0, 0.5
"""One outlier component multiplies the overall covariance, and one adds to its diagonal."""
EMBEDDING_FLOOR = 0.01
"""In a component that holds one level alone: the variance of a gating embedding, and what is left
of the other levels' frequencies."""


class Overall(NamedTuple):
    """The Gaussian on which the components' priors are centred. It may lead with the walkers."""

    mean: Floats
    precision: Floats
    first: int


@kernel
def draw_precisions(
    row_scatters: Floats,
    row_counts: Floats,
    overall: Overall,
    scale_freedom: float,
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
            rate += overall.precision[i, j] * shared_scale[i, j] / (size + excess[0])
    half = 0.5 * scale_freedom
    prior = conjugate.Hyperprior(
        half * size, spread(half * rate), LEAST_EXCESS, np.inf, np.bool_(True)
    )
    excess[0] = lane(
        conjugate.update_prior(scatters, counts, scale, spread(excess[0]), first, prior, rng), 0
    )

    factor, root, freedom = zeros((size, size)), zeros((size, size)), size + excess[0]
    for pack in range(n_packs):
        conjugate.factorise_sum(scale, spread(1.0), scatters[pack], factor)
        conjugate.draw_root(factor, excess[0] + counts[pack] + 1, 1.0, rng, root)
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
            entry = scale_freedom / freedom * overall.precision[i, j]
            entry += n_components * (i == j < first)
            for k in range(n_components):
                entry += precisions[k, i, j]
            factor[i, j] = spread(entry)
    cholesky(factor, size, factor)
    conjugate.draw_root(
        factor, spread(scale_freedom - size + n_components * freedom + 1), 1.0, rng, root
    )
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
    linear += (overall.mean[:, None] - means) @ overall.precision[..., numbers]
    posterior = counts[..., None, None] * precisions[..., numbers, numbers]
    posterior += overall.precision[:, None, numbers, numbers]
    return means[..., numbers] + draw_normals(posterior, linear, rng)


def split_overall(overall: Overall, n_embedded: int) -> tuple[Floats, Floats, Floats]:
    """Return the shared embeddings' precision, and two broad components' share of the rest.

    That share is shaped (walker, 2, p, p), and comes with half its log determinant. Without these
    components, a row far from the rest would follow the slopes of whichever small one lay nearest,
    and a row with a typo would be filled absurdly.
    """
    first, precision = overall.first, overall.precision
    covariance = np.linalg.inv(precision[:, first:, first:])
    residual = covariance @ precision[:, first:]
    shared = precision[:, :first, :first] - precision[:, :first, first:] @ residual[..., :first]
    is_blurred = np.diagonal(precision, axis1=1, axis2=2) < 1e4  # Exact relations stay exact.
    is_blurred[:, :n_embedded] = False
    blur = BLUR * is_blurred[:, first:, None] * np.eye(covariance.shape[1])
    broad = np.stack([precision[:, first:, first:] / STRETCH, np.linalg.inv(covariance + blur)], 1)
    return (
        shared,
        residual.mT[:, None] @ broad @ residual[:, None],
        0.5 * np.linalg.slogdet(broad)[1],
    )


def level_corrections(levels: Levels, first: int, means: Floats, precisions: Floats) -> Floats:
    """Return the `corrections` of Gaussians that lead with (walker, component).

    From dimension `first` on, a level's share is what the component's mean implies.
    """
    if first == levels.n_dimensions:  # Then a walker's components agree.
        means, precisions = means[:, :1], precisions[:, :1]
    flat = (
        each.reshape(means.shape[0] * means.shape[1], *each.shape[2:])
        for each in (means, precisions)
    )
    corrections = gaussian_corrections(levels, *flat).reshape(*means.shape[:2], -1)
    for span, dimensions in levels.spans():
        if dimensions.stop > first:
            ratios = 1 + means[..., dimensions] @ levels.embedding(span, dimensions).T
            ratios = np.maximum(ratios, EMBEDDING_FLOOR)
            corrections[..., span] += np.log(
                ratios / (ratios @ levels.frequencies[span])[..., None]
            )
    return corrections
