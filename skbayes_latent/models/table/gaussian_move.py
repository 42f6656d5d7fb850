"""The table's move for one component, the classical normal model: see `one_gaussian`."""

import numpy as np

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.one_gaussian import Gaussian
from skbayes_latent.models.gaussian.pilot import Pilot
from skbayes_latent.models.simd.lanes import lane_zeros
from skbayes_latent.models.table.warmup import TableMove

N_CENTRE_DRAWS = 8
"""Packs of draws whose average is the Gaussian of the point fills."""


class GaussianMove(TableMove):
    def __init__(self, whole: Batch, pilot: Pilot, n_sweeps: float) -> None:
        super().__init__(whole, pilot.batch, n_sweeps)
        self.first_gaussian = pilot.gaussian
        self.layout = one_gaussian.gaussian_layout(self.size, entries=(whole.n_gaps,))
        self.limit = one_gaussian.most_excess(self.size, whole.n_paired)

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        positions = self.layout.lane_zeros()
        gaussian = Gaussian.within(self.layout.lanes(positions))
        for target, source in zip(gaussian, self.first_gaussian, strict=True):
            target[:] = source
        np.minimum(gaussian.excess, self.limit, out=gaussian.excess)
        return positions

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        parts = self.layout.lanes(positions)
        moments = one_gaussian.sweep(
            Gaussian.within(parts), self.batch, parts.entries, self.limit, rng
        )
        self.moments = one_gaussian.symmetric(moments)

    def record(self, positions: Floats) -> Draws:
        parts = self.layout.split(positions)
        return {"mean": parts.mean, "precision": parts.precision, "moments": self.moments}


def centre_of(moments: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the mean and the precision that predict best, from completed rows' average moments.

    They shrink as far as the evidence asks, and they lack the noise of a few draws, which would
    outweigh the signal of a wide table.
    """
    count, size = moments[0, 0], len(moments) - 1
    mean, gaussian = moments[0, 1:] / count, one_gaussian.new_gaussian(size)
    one_gaussian.start_gaussian(
        gaussian, moments[1:, 1:] - count * np.outer(mean, mean), count, np.inf
    )
    in_lanes, precision = lane_zeros(*moments.shape), np.zeros((size, size))
    in_lanes[:] = moments[..., None]
    for _ in range(N_CENTRE_DRAWS):
        one_gaussian.update_gaussian(gaussian, in_lanes, np.inf, rng)
        precision += gaussian.precision.mean(axis=-1) / N_CENTRE_DRAWS
    return mean, precision
