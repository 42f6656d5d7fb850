"""Two or more classes: logistic, or multinomial in contrasts that favour no class."""

import math

import numpy as np
from scipy import linalg, special

from skbayes_latent._typing import Floats
from skbayes_latent.models.outcomes.base import Outcome, Scales
from skbayes_latent.models.simd.compiler import kernel
from skbayes_latent.models.simd.lane_math import exp, log
from skbayes_latent.models.simd.lanes import rowwise, view, where


class Logistic(Outcome):
    scales = Scales(row_noise=2.0, weak=2.5)

    def __init__(self, n_classes: int) -> None:
        self.n_outputs = n_classes - 1
        self.contrasts = -linalg.helmert(n_classes) / math.sqrt(2)
        """(output, class): scaled so that for two classes the output is the log odds"""

    def probabilities(self, linear: Floats) -> Floats:
        """Take (..., output, row) to (..., class, row)."""
        if self.n_outputs == 1:
            return special.expit(linear * [[-1], [1]])
        return special.softmax(self.contrasts.T @ linear, axis=-2)

    def fit(self, y: Floats, linear: Floats, noise: Floats) -> tuple[Floats, Floats]:
        if self.n_outputs == 1:
            heights, scores = rowwise(_log_chance, (linear[..., 0, :], y))
            return heights, scores[..., None, :]
        logits, own = self.contrasts.T @ linear, self.contrasts.T[y.astype(np.intp)].mT
        top = logits.max(axis=-2, keepdims=True)
        weights = np.exp(logits - top)
        total = weights.sum(axis=-2, keepdims=True)
        result = np.sum(own * linear, axis=-2) - (top + np.log(total))[..., 0, :]
        return result, own - self.contrasts @ (weights / total)

    def information(self, linear: Floats, noise: Floats) -> Floats:
        if self.n_outputs == 1:
            return rowwise(_variance, (linear[..., 0, :],))[0][..., None, None, :]
        shares, contrasts = self.probabilities(linear), self.contrasts
        means = contrasts @ shares
        squares = (contrasts[:, None] * contrasts) @ shares[..., None, :, :]
        return squares - means[..., None, :] * means[..., None, :, :]

    def draw(self, linear: Floats, noise: Floats, rng: np.random.Generator) -> Floats:
        logits = self.contrasts.T @ linear
        return np.argmax(logits + rng.gumbel(size=logits.shape), axis=-2).astype(float)

    def effective_rows(self, y: Floats) -> float:
        """Rare classes count as few rows."""
        shares = np.bincount(y.astype(np.intp)) / len(y)
        return float(2 * len(y) * (1 - shares @ shares) / self.n_outputs)


@kernel
def _log_chance(all_linear: Floats, all_y: Floats, results: Floats) -> None:
    linear, y, own = view(all_linear), view(all_y), view(results)
    for n in range(len(linear)):
        sign = 2 * y[n] - 1
        odds = sign * linear[n]
        small = exp(-abs(odds))
        own[0, n] = where(odds >= 0, 0.0, odds) - log(1 + small)
        own[1, n] = sign * where(odds >= 0, small, 1.0) / (1 + small)


@kernel
def _variance(all_linear: Floats, results: Floats) -> None:
    linear, own = view(all_linear), view(results)
    for n in range(len(linear)):
        small = exp(-abs(linear[n]))
        own[0, n] = small / ((1 + small) * (1 + small))
