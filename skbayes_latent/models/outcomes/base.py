"""What a regression asks of an outcome.

`linear` is shaped (..., output, row). `y` and `noise` broadcast to (..., row).
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats


class Scales(NamedTuple):
    """The sizes that an outcome's linear predictor comes in."""

    row_noise: float
    """The standard error of an effect that one row shows."""
    weak: float
    """The scale of a weak prior for a standardised term's effect."""


class Outcome(ABC):
    scales: Scales
    n_outputs = 1
    has_noise = False
    """Whether `noise` is a parameter. If so, `noise_fit` must be given."""
    is_gaussian = False
    """Whether y is normal about its linear predictor, with one variance."""
    size_slopes: Floats = np.zeros(0)
    """(column): those of the log of the noise's size, if it is uneven"""

    @abstractmethod
    def fit(self, y: Floats, linear: Floats, noise: Floats) -> tuple[Floats, Floats]:
        """Return each row's log likelihood, and its derivative in `linear`."""

    @abstractmethod
    def information(self, linear: Floats, noise: Floats) -> Floats:
        """Return the Fisher information on `linear`, shaped (..., output, output, row)."""

    @abstractmethod
    def draw(self, linear: Floats, noise: Floats, rng: np.random.Generator) -> Floats: ...

    def noise_fit(self, y: Floats, linear: Floats, noise: Floats) -> tuple[Floats, Floats]:
        """Return each row's log likelihood, and its derivative in the log of the noise."""
        raise NotImplementedError

    def effective_rows(self, y: Floats) -> float:
        """Return what these rows are worth to each output's coefficients."""
        return float(len(y))
