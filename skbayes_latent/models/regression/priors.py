"""Priors of the standardised coefficients, shaped (walker, output, column)."""

from abc import ABC, abstractmethod
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import special

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.regression.matrix import Standard

TAILS = 3.0
"""The degrees of freedom of "auto". They spare a strong effect, yet leave it a finite variance."""
ROWS_PER_TERM = 5
"""With this many rows a term, the prior may be worth as many rows as there are terms. Its limit
falls with the square of the rows."""
INTERCEPT_SCALE = 10.0
LEVEL_SHRINKAGE = 0.2
"""Few rows narrow the scale of levels to no less than this share of their weak one."""


class Scales(NamedTuple):
    """The sizes that an outcome's linear predictor comes in."""

    row_noise: float
    """The standard error of an effect that one row shows."""
    weak: float
    """The scale of a standardised numeric term's effect, where the rows support it."""
    weak_levels: float
    """The same for a level's effect."""


class Prior(ABC):
    """Given a walker's `penalties`, it is normal."""

    n_penalties: int

    def start(self, parts: SimpleNamespace) -> None:
        parts.penalties[:] = 1.0

    @abstractmethod
    def precision(self, parts: SimpleNamespace) -> Floats:
        """Return that of each output's coefficients, shaped (walker, column, column)."""

    @abstractmethod
    def update(self, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        """Draw the `penalties`."""

    def noise_terms(self, parts: SimpleNamespace) -> tuple[float, Floats | float]:
        """Return what it adds to the noise's degrees of freedom, and to its sum of squares."""
        return 0.0, 0.0

    @abstractmethod
    def log_density(self, coef: Floats, noise: Floats, free: Floats) -> Floats:
        """Return it for stock moves, over (coef, log noise, one `free` real number)."""


class Flat(Prior):
    """Flat in the coefficients, and in the noise's standard deviation."""

    n_penalties = 0

    def precision(self, parts: SimpleNamespace) -> Floats:
        n_walkers, _, size = parts.coef.shape
        return np.zeros((n_walkers, size, size))

    def update(self, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        """There is nothing to learn."""

    def noise_terms(self, parts: SimpleNamespace) -> tuple[float, Floats | float]:
        return -1.0, 0.0

    def log_density(self, coef: Floats, noise: Floats, free: Floats) -> Floats:
        return np.log(noise) - 0.5 * free**2


class Ridge(Prior):
    """coef ~ Normal(0, noise^2 / penalty), with p / (p + penalty) ~ Beta(1/2, 1/2)."""

    n_penalties = 1

    def __init__(self, standard: Standard) -> None:
        self.own = slice(int(standard.intercept), None)
        self.diagonal = np.diag(np.r_[np.zeros(self.own.start), np.ones(len(standard.terms))])

    def precision(self, parts: SimpleNamespace) -> Floats:
        return self.diagonal * (parts.penalties / parts.noise**2)[..., None]

    def _sizes(self, coef: Floats) -> tuple[int, int, Floats]:
        own = coef[..., self.own]
        return max(1, own.shape[2]), own[0].size, np.sum(own * own, axis=(1, 2))

    def update(self, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        n_terms, count, squares = self._sizes(parts.coef)
        # 1 / (p + penalty) is the integral of an exponential, which makes the rest conjugate.
        rate = rng.exponential(1 / (n_terms + parts.penalties[:, 0]))
        rate += 0.5 * squares / parts.noise[:, 0] ** 2
        parts.penalties[:, 0] = rng.gamma(0.5 * (count + 1), 1 / rate)

    def noise_terms(self, parts: SimpleNamespace) -> tuple[float, Floats | float]:
        _, count, squares = self._sizes(parts.coef)
        return count, parts.penalties[:, 0] * squares

    def log_density(self, coef: Floats, noise: Floats, free: Floats) -> Floats:
        n_terms, count, squares = self._sizes(coef)
        precision = np.exp(free) / noise**2
        result = 0.5 * count * np.log(precision) - 0.5 * precision * squares
        return result + 0.5 * free - np.log(n_terms + np.exp(free))


class Auto(Prior):
    """Each block of coefficients is a Student t: one numeric term, or the levels of one column.

    The numeric terms share a scale, uniform between what so few rows may need and a weak one. The
    effects of a column's levels are exchangeable, so no reference level is special, and a rare
    level is shrunk the most. A walker holds each block's precision, and last the shared scale.
    """

    def __init__(
        self,
        matrix: Floats,
        families: Integers,
        standard: Standard,
        n_rows: float,
        scales: Scales,
    ) -> None:
        """`matrix` is one completion of all the rows, and `n_rows` what those with a y are worth."""
        first, families = int(standard.intercept), families[standard.terms]
        owners = np.where(families < 0, -1 - np.arange(len(families)), families)
        self.blocks = np.r_[
            np.zeros(first, dtype=int), first + np.unique(owners, return_inverse=True)[1]
        ]
        self.ranks = np.bincount(self.blocks)
        self.shape = np.eye(len(self.blocks))
        self.is_shared = np.arange(len(self.ranks)) >= first
        for family in np.unique(families[families >= 0]):
            own = np.flatnonzero(families == family)
            self.shape[np.ix_(first + own, first + own)] = _exchangeable(matrix[:, first + own])
            self.is_shared[self.blocks[first + own[0]]] = False

        n_terms, (row_noise, weak, weak_levels) = max(1, len(families)), scales
        most_rows = n_terms * (ROWS_PER_TERM * n_terms / n_rows) ** 2
        narrowest = row_noise / np.sqrt(most_rows)
        self.limits = (weak if narrowest >= weak_levels else narrowest), weak
        level_scale = np.clip(2 * narrowest, LEVEL_SHRINKAGE * weak_levels, weak_levels)
        self.scales = np.where(np.arange(len(self.ranks)) < first, INTERCEPT_SCALE, level_scale)
        self.members = 1.0 * (self.blocks[:, None] == np.arange(len(self.ranks)))
        self.n_penalties = len(self.ranks) + 1

    def _squared_scales(self, shared: Floats) -> Floats:
        return np.where(self.is_shared, shared[:, None], self.scales) ** 2

    def _squares(self, coef: Floats) -> Floats:
        return np.sum(coef * (coef @ self.shape), axis=1) @ self.members

    def start(self, parts: SimpleNamespace) -> None:
        parts.penalties[:, -1] = np.clip(len(self.blocks) ** -0.5, *self.limits)
        parts.penalties[:, :-1] = 1 / self._squared_scales(parts.penalties[:, -1])

    def precision(self, parts: SimpleNamespace) -> Floats:
        return self.shape * parts.penalties[:, self.blocks, None]

    def update(self, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        rates = TAILS * self._squared_scales(parts.penalties[:, -1]) + self._squares(parts.coef)
        precisions = rng.gamma(0.5 * (TAILS + parts.coef.shape[1] * self.ranks), 2 / rates)
        parts.penalties[:, :-1] = precisions
        if self.limits[0] < self.limits[1] and self.is_shared.any():
            shape = 0.5 * (TAILS * self.is_shared.sum() + 1)
            rate = 0.5 * TAILS * precisions[:, self.is_shared].sum(axis=1)
            low, high = (special.gammaincc(shape, rate * end**2) for end in self.limits)
            square = special.gammainccinv(shape, rng.uniform(high, low)) / rate
            parts.penalties[:, -1] = np.clip(np.sqrt(np.where(low > high, square, 0)), *self.limits)

    def log_density(self, coef: Floats, noise: Floats, free: Floats) -> Floats:
        low, high = self.limits
        squared = self._squared_scales(low + (high - low) * special.ndtr(free))
        counts = coef.shape[1] * self.ranks
        terms = (TAILS + counts) * np.log1p(self._squares(coef) / (TAILS * squared))
        return -0.5 * np.sum(terms + counts * np.log(squared), axis=1) - 0.5 * free**2


def _exchangeable(block: Floats) -> Floats:
    """Return Q, where coef' Q coef is the sum of squares of the levels' effects about their mean."""
    keys = block @ np.sqrt(np.arange(2, block.shape[1] + 2) + np.pi)
    levels = block[np.unique(keys.round(9), return_index=True)[1]]
    if len(levels) > block.shape[1]:  # Otherwise the levels stand for the intercept too.
        levels = levels - levels.mean(axis=0)
    return levels.T @ levels + 1e-9 * np.eye(block.shape[1])
