"""The table's move for one component, eight walkers at once: see `one_gaussian`."""

import numpy as np

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.one_gaussian import Gaussian
from skbayes_latent.models.simd.lanes import lane_zeros
from skbayes_latent.models.table.mixture import Mixture, as_mixture
from skbayes_latent.models.table.move import Encoded, State, TableMove

N_CENTRE_DRAWS = 8
"""Packs of draws whose average is the Gaussian of the point fills."""


class GaussianMove(TableMove):
    def __init__(self, table: Encoded, n_sweeps: float) -> None:
        super().__init__(table, n_sweeps)
        self.layout = one_gaussian.gaussian_layout(self.size, entries=(table.batch.n_gaps,))

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        positions = self.layout.lane_zeros()
        gaussian = Gaussian.within(self.layout.lanes(positions))
        for target, source in zip(gaussian, self.run_pilot(rng).gaussian, strict=True):
            target[:] = source
        return positions

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        parts = self.layout.lanes(positions)
        moments = one_gaussian.sweep(
            Gaussian.within(parts), self.batch, parts.entries, self.limit, rng
        )
        self.moments, self.positions = one_gaussian.symmetric(moments), positions

    def _mixtures(self, positions: Floats) -> Mixture:
        parts = self.layout.split(positions)
        return as_mixture(parts.mean, parts.precision, self.levels)

    def record(self, positions: Floats) -> Draws:
        return self._mixtures(positions)._asdict() | {"moments": self.moments}

    def state(self, walker: int) -> State:
        own, labels = self.positions[walker : walker + 1], np.zeros(len(self.batch), dtype=np.intp)
        rows = self.batch.completed(self.layout.split(own).entries[0])
        return State(rows, np.broadcast_to(0.0, rows.shape), labels, self._mixtures(own).at(0))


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
