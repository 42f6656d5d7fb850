"""The embeddings of levels in the mixture.

Those of most columns follow one Gaussian that all components share, so levels have direct effects
on each other that no component can dilute. Those of *gating* columns (see `columns.gating`) come
after them, and are modelled as the numbers are: a component may hold one of their levels alone.
"""

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.columns.levels import Levels, gaussian_corrections, linear_shares
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.simd.lanes import WIDTH, lane_zeros

EMBEDDING_FLOOR = 0.01
"""The variance of a gating embedding in a component that holds one level alone."""
SHARE_FLOOR = 0.01
"""What is left, in such a component, of the other levels' frequencies."""


class SharedGaussian:
    """Draws the Gaussian of the first `size` dimensions, for up to eight walkers."""

    def __init__(self, moments: Floats, size: int, n_paired: float) -> None:
        self.span, self.limit = slice(size + 1), one_gaussian.most_excess(size, n_paired)
        self.gaussian = one_gaussian.new_gaussian(size)
        scatter = moments[1 : size + 1, 1 : size + 1]
        one_gaussian.start_gaussian(self.gaussian, scatter, moments[0, 0], self.limit)

    def draw(self, moments: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return each walker's mean and precision, given the `moments` of all its rows."""
        n_walkers, in_lanes = len(moments), lane_zeros(self.span.stop, self.span.stop)
        in_lanes[:] = moments[np.arange(WIDTH) % n_walkers, self.span, self.span].T
        one_gaussian.update_gaussian(self.gaussian, in_lanes, self.limit, rng)
        return self.gaussian.mean.T[:n_walkers], self.gaussian.precision.T[:n_walkers]


def level_corrections(levels: Levels, first: int, means: Floats, precisions: Floats) -> Floats:
    """Return the `corrections` of Gaussians that lead with (walker, component).

    From dimension `first` on, theta is what the component's mean implies.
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
            frequencies = levels.frequencies[span]
            theta = linear_shares(
                frequencies, levels.embedding(span, dimensions), means[..., dimensions]
            )
            theta = np.maximum(theta, SHARE_FLOOR * frequencies)
            corrections[..., span] += np.log(
                theta / theta.sum(axis=-1, keepdims=True) / frequencies
            )
    return corrections
