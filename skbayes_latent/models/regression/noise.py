"""Noise that is not normal, or not even: its size is log-linear in the terms, and its shape a
mixture of normals. It weighs proposed gaps and shapes predictions, but sets no coefficient."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from skbayes_latent._typing import Floats

LEVEL = 0.01
"""Of each test against normal, even noise."""
ROWS_PER_TERM, FEWEST_ROWS = 4, 30
"""With fewer rows, residuals say too little of the noise."""
ENOUGH_ROWS = 100
"""With this many complete rows, they alone are tested."""
MOST_ROWS = 20_000
MOST_LOG_SIZE = 2.5
"""No row's noise is more than e to this power above or below the usual."""
N_STEPS = 8


class NoiseShape(NamedTuple):
    slopes: Floats
    """(column): of the log of the noise's size; none if it is even"""
    weights: Floats
    centres: Floats
    deviations: Floats

    @property
    def is_normal(self) -> bool:
        return not len(self.slopes)

    def sizes(self, linear: Floats) -> Floats | float:
        """Return each row's relative size, from linear predictors whose second is its log."""
        if self.is_normal:
            return 1.0
        return np.exp(np.clip(linear[..., 1, :], -MOST_LOG_SIZE, MOST_LOG_SIZE))

    def log_density(self, scores: Floats) -> Floats:
        if self.is_normal:
            return -0.5 * scores * scores
        # The widest component is taken out, lest the sum underflow.
        squares = [
            -0.5 * ((scores - c) / d) ** 2
            for c, d in zip(self.centres, self.deviations, strict=True)
        ]
        heights, top = self.weights / self.deviations, squares[-1]
        return top + np.log(
            sum(h * np.exp(np.minimum(s - top, 50)) for h, s in zip(heights, squares, strict=True))
        )


NORMAL = NoiseShape(np.zeros(0), np.ones(1), np.zeros(1), np.ones(1))


def is_odd(matrix: Floats, residuals: Floats, fitted: Floats) -> bool:
    """Say whether residuals are skewed, heavy-tailed, or uneven along the terms or the fit."""
    n_rows, size = matrix.shape
    if n_rows < max(FEWEST_ROWS, ROWS_PER_TERM * size) or residuals.std() < 1e-5:
        return False
    scores = (residuals - residuals.mean()) / residuals.std()
    squares = scores * scores
    shape = n_rows * (np.mean(squares * scores) ** 2 / 6 + (np.mean(squares**2) - 3) ** 2 / 24)
    # A few far rows must not decide it, so each term is cut at three standard deviations.
    terms = np.column_stack([matrix, fitted])
    terms = np.clip((terms - terms.mean(axis=0)) / (terms.std(axis=0) + 1e-9), -3, 3)
    terms = np.column_stack([terms, np.abs(terms)])
    terms -= terms.mean(axis=0)
    lengths = np.linalg.norm(terms, axis=0)
    z = np.abs((squares - 1) @ terms[:, lengths > 1e-3]) / lengths[lengths > 1e-3] / math.sqrt(2)
    uneven = 2 * len(z) * special.ndtr(-z.max(initial=0))
    return bool(min(special.chdtrc(2, shape), uneven) < LEVEL)


def fit_shape(matrix: Floats, residuals: Floats) -> NoiseShape:
    """Fit the size by a shrunken gamma regression of |residual|, and then the shape by EM."""
    size = matrix.shape[1]
    centres, sizes = matrix.mean(axis=0), np.abs(residuals) + 1e-12
    centred, slopes = matrix - centres, np.zeros(size)
    gram, penalty = centred.T @ centred, float(size)
    for _ in range(N_STEPS):
        ratios = sizes / np.exp(np.clip(centred @ slopes, -MOST_LOG_SIZE, MOST_LOG_SIZE))
        # One wild residual must not tilt it.
        errors = np.minimum(ratios / ratios.mean(), 6.0)
        inverse = np.linalg.inv(gram + penalty * np.eye(size))
        slopes += inverse @ ((errors - errors.mean()) @ centred - penalty * slopes)
        freedom = size - penalty * np.trace(inverse)
        penalty = float(np.clip(errors.var() * freedom / (slopes @ slopes + 1e-12), 1, 1e9))
    shape = NoiseShape(slopes, np.array([0.5, 0.4, 0.1]), np.zeros(3), np.array([0.5, 1.0, 2.5]))
    scores = residuals / np.exp(np.clip(matrix @ slopes, -MOST_LOG_SIZE, MOST_LOG_SIZE))
    scores = (scores / np.abs(scores).mean())[:, None]
    for _ in range(3 * N_STEPS):
        logs = np.log(shape.weights / shape.deviations)
        shares = special.softmax(logs - 0.5 * ((scores - shape.centres) / shape.deviations) ** 2, 1)
        counts = shares.sum(axis=0) + 1  # Each keeps one row of the usual spread.
        means = (shares * scores).sum(axis=0) / counts
        variances = (np.sum(shares * (scores - means) ** 2, axis=0) + 1.5) / counts
        shape = NoiseShape(slopes, counts / counts.sum(), means, np.sqrt(variances))
    order = np.argsort(shape.deviations)
    return NoiseShape(slopes, *(field[order] for field in shape[1:]))
