"""Names for the stretches of a walker's position, which emcee holds as one flat vector."""

import math
from types import SimpleNamespace
from typing import Literal

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.simd.lanes import WIDTH, lane_zeros


class Layout:
    """The parts of a walker, in order: ``Layout(mean=(3,), precision=(3, 3))``."""

    def __init__(self, **shapes: tuple[int, ...]) -> None:
        self.shapes, self.spans, self.size = shapes, {}, 0
        for name, shape in shapes.items():
            self.spans[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)

    def zeros(self, n_walkers: int) -> Floats:
        """Return positions shaped (walker, dimension), for a move that takes a walker at a time."""
        return np.zeros((n_walkers, self.size))

    def lane_zeros(self) -> Floats:
        """Return the positions of eight walkers, stored side by side for `lanes`."""
        return lane_zeros(self.size).T

    def split(self, positions: Floats, order: Literal["C", "F"] = "C") -> SimpleNamespace:
        """Return views of the parts of positions shaped (..., dimension), shaped (..., *shape).

        With the `order` "F", each part of `lane_zeros` is in Fortran order.
        """
        lead = positions.shape[:-1]
        return SimpleNamespace(
            **{
                name: positions[..., span].reshape(lead + self.shapes[name], order=order)
                for name, span in self.spans.items()
            }
        )

    def lanes(self, positions: Floats) -> SimpleNamespace:
        """Return views of the parts of `lane_zeros`, shaped (*shape, lane)."""
        return SimpleNamespace(
            **{
                name: positions.T[span].reshape(*self.shapes[name], WIDTH)
                for name, span in self.spans.items()
            }
        )
