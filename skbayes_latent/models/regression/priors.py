"""Priors of the standardised coefficients, shaped (walker, output, column)."""

from abc import ABC, abstractmethod
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.outcomes.base import Scales
from skbayes_latent.models.regression.curvature import Block, Penalty
from skbayes_latent.models.regression.matrix import Standard

TAILS = 3.0
"""The degrees of freedom of "auto". They spare a strong effect, yet leave it a finite variance."""
ROWS_PER_TERM = 2
"""With fewer rows a term, "auto" shrinks."""
PRIOR_ROWS = 5
"""Then the prior may be worth p (PRIOR_ROWS p / n)^2 rows, for p terms and n rows."""
STRONG_TERMS = 4
"""And all terms together are expected to do no more than this many weak ones."""
LEVEL_SHRINKAGE = 0.2
"""And the scale of levels is no less than this share of a row's noise."""
EXTRA_SCALES = (0.01, 1.0)
"""The range of the extra terms' scale, in a row's noise."""
INTERCEPT_SCALE = 10.0


class Prior(ABC):
    """Given a walker's `penalties`, it is normal."""

    n_penalties: int
    shrinks = False
    """Whether the user's terms have a learned scale."""
    is_stretched: Booleans
    """(column): whether its coefficient has the scale that is learned"""

    def start(self, parts: SimpleNamespace) -> None:
        parts.penalties[:] = 1.0

    @abstractmethod
    def penalty(self, parts: SimpleNamespace) -> Penalty:
        """Return the precision of each output's coefficients."""

    def log_stretch(self, parts: SimpleNamespace, scale: Any, noise: Any) -> Floats:
        """Return the log prior, in logs, of the learned scale and the noise, stretched so much."""
        raise NotImplementedError

    def stretch(self, parts: SimpleNamespace, scale: Any, noise: Any) -> None:
        """Change the `penalties` to match."""
        raise NotImplementedError

    @abstractmethod
    def update(self, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        """Draw the `penalties`."""

    def noise_terms(self, parts: SimpleNamespace) -> tuple[float, Floats | float]:
        """Return what it adds to the noise's degrees of freedom, and to its sum of squares.

        Unless it says otherwise, a prior is flat in the noise's standard deviation.
        """
        return -1.0, 0.0

    @abstractmethod
    def log_density(self, coef: Floats, noise: Floats, free: Floats) -> Floats:
        """Return it for stock moves, over (coef, log noise, one `free` real number)."""


class Flat(Prior):
    """Flat in the coefficients, and in the noise's standard deviation."""

    n_penalties, is_stretched = 0, np.zeros(0, dtype=bool)

    def penalty(self, parts: SimpleNamespace) -> Penalty:
        return Penalty(np.zeros_like(parts.coef[:, 0]), [])

    def update(self, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        """There is nothing to learn."""

    def log_density(self, coef: Floats, noise: Floats, free: Floats) -> Floats:
        return np.log(noise) - 0.5 * free**2


class Ridge(Prior):
    """coef ~ Normal(0, noise^2 / penalty), with p / (p + penalty) ~ Beta(1/2, 1/2)."""

    n_penalties, shrinks = 1, True

    def __init__(self, standard: Standard) -> None:
        self.own = slice(int(standard.intercept), None)
        self.is_stretched = np.arange(self.own.start + len(standard.terms)) >= self.own.start

    def penalty(self, parts: SimpleNamespace) -> Penalty:
        weights = parts.penalties / parts.noise**2
        return Penalty(np.where(self.is_stretched, weights, (10 * INTERCEPT_SCALE) ** -2), [])

    def log_stretch(self, parts: SimpleNamespace, scale: Any, noise: Any) -> Floats:
        penalty = parts.penalties[:, 0] * (noise / scale) ** 2
        return 0.5 * np.log(penalty) - np.log(self.is_stretched.sum() + penalty)

    def stretch(self, parts: SimpleNamespace, scale: Any, noise: Any) -> None:
        parts.penalties[:, 0] *= (noise / scale) ** 2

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

    Where the rows support the user's terms, their scale is weak. Where they do not, the numeric
    ones share a learned scale, as extra terms always do. The effects of a column's levels are
    exchangeable, so no reference level is special. A walker holds each block's precision, and last
    the shared scale.
    """

    def __init__(
        self,
        matrix: Floats,
        families: Integers,
        standard: Standard,
        n_rows: float,
        scales: Scales,
        n_own: int,
    ) -> None:
        """`matrix` is a completion of all rows, and `n_rows` what those with a y are worth.

        The design's first `n_own` terms are the user's.
        """
        first, families = int(standard.intercept), families[standard.terms]
        is_extra = standard.terms >= n_own
        begins = (families < 0) | (np.diff(families, prepend=-1) != 0)
        self.starts = np.flatnonzero(np.r_[np.ones(first, dtype=bool), begins])
        self.blocks = np.r_[np.zeros(first, dtype=int), first - 1 + begins.cumsum()]
        self.ranks = np.bincount(self.blocks)
        self.shapes = []
        self.is_shared = np.arange(len(self.ranks)) >= first
        for family in np.unique(families[families >= 0]):
            places = first + np.flatnonzero(families == family)
            own = slice(places[0], places[-1] + 1)
            self.shapes.append(Block.of(own, _exchangeable(matrix[:, own])))
            self.is_shared[self.blocks[own.start]] = False

        n_terms, (row_noise, weak) = max(1, int(np.sum(~is_extra))), scales
        self.shrinks = bool(n_rows < ROWS_PER_TERM * n_terms)
        self.limits, scale = (EXTRA_SCALES[0] * row_noise, EXTRA_SCALES[1] * row_noise), weak
        if self.shrinks:
            narrowest = row_noise * n_rows / (PRIOR_ROWS * n_terms**1.5)
            self.limits = (
                narrowest,
                max(narrowest, weak * min(1, (STRONG_TERMS / n_terms) ** 0.5)),
            )
            scale = max(2 * narrowest, LEVEL_SHRINKAGE * row_noise)
        else:
            self.is_shared[self.blocks[first:][~is_extra]] = False
        self.scales = np.where(np.arange(len(self.ranks)) < first, INTERCEPT_SCALE, scale)
        self.is_stretched = self.is_shared[self.blocks] & (self.limits[0] < self.limits[1])
        self.n_penalties = len(self.ranks) + 1

    def _squared_scales(self, shared: Floats) -> Floats:
        return np.where(self.is_shared, shared[:, None], self.scales) ** 2

    def _squares(self, coef: Floats) -> Floats:
        shaped = Penalty(np.ones_like(coef[:, 0]), self.shapes).times(coef)
        return np.add.reduceat(np.sum(coef * shaped, axis=1), self.starts, axis=1)

    def start(self, parts: SimpleNamespace) -> None:
        parts.penalties[:, -1] = np.clip(len(self.blocks) ** -0.5, *self.limits)
        parts.penalties[:, :-1] = 1 / self._squared_scales(parts.penalties[:, -1])

    def penalty(self, parts: SimpleNamespace) -> Penalty:
        return Penalty(parts.penalties[:, self.blocks], self.shapes)

    def log_stretch(self, parts: SimpleNamespace, scale: Any, noise: Any) -> Floats:
        (low, high), shared = self.limits, scale * parts.penalties[:, -1]
        is_inside = (low <= shared) & (shared <= high)
        return np.where(is_inside, np.log(scale * noise), -np.inf)

    def stretch(self, parts: SimpleNamespace, scale: Any, noise: Any) -> None:
        parts.penalties[:, -1] *= scale
        parts.penalties[:, :-1] /= np.where(self.is_shared, np.reshape(scale, (-1, 1)) ** 2, 1.0)

    def update(self, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        rates = TAILS * self._squared_scales(parts.penalties[:, -1]) + self._squares(parts.coef)
        precisions = rng.gamma(0.5 * (TAILS + parts.coef.shape[1] * self.ranks), 2 / rates)
        parts.penalties[:, :-1] = precisions
        if self.is_stretched.any():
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
        return (
            -0.5 * np.sum(terms + counts * np.log(squared), axis=1) - 0.5 * free**2 + np.log(noise)
        )


def _exchangeable(block: Floats) -> Floats:
    """Return Q, where coef' Q coef is the levels' effects' sum of squares about their mean."""
    keys = block @ np.sqrt(np.arange(2, block.shape[1] + 2) + np.pi)
    levels = block[np.unique(keys.round(9), return_index=True)[1]]
    if len(levels) > block.shape[1]:  # Otherwise the levels stand for the intercept too.
        levels = levels - levels.mean(axis=0)
    return levels.T @ levels + 1e-9 * np.eye(block.shape[1])


def refuse_improper(matrix: Floats, intercept: bool) -> None:
    """Refuse a matrix, perhaps with gaps, on which the flat prior's posterior is improper."""
    size = matrix.shape[1]
    if len(matrix) < size + intercept + 3:
        raise ValueError(
            f"prior='flat' needs {size + intercept + 3} known values of y for {size} "
            f"coefficients; got {len(matrix)}. Use prior='auto'."
        )
    if _is_collinear(matrix, intercept):
        raise ValueError(
            "prior='flat' cannot tell collinear columns apart, such as duplicates or a full "
            "one-hot block. Drop one of them, or use prior='auto'."
        )


def _is_collinear(matrix: Floats, intercept: bool) -> bool:
    complete = matrix[~np.isnan(matrix).any(axis=1)]
    if len(complete) <= matrix.shape[1] + 1:
        return False
    # A rare level may be absent from the complete rows, which does not make it collinear.
    shown = (complete - intercept * complete.mean(axis=0))[:, np.ptp(complete, axis=0) > 0]
    return bool(shown.size and np.linalg.matrix_rank(shown.T @ shown, rtol=1e-12) < shown.shape[1])
