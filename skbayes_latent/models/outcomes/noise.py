"""Non-normal or heteroscedastic errors: a mixture of normals, whose size is log-linear in terms."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skbayes_latent._typing import Floats
from skbayes_latent.models.simd.compiler import kernel
from skbayes_latent.models.simd.lane_math import clip, exp, log
from skbayes_latent.models.simd.lanes import rowwise, spread, view

FEWEST_ROWS = 30
"""With fewer rows, residuals say too little of the noise."""
LEAST_GAIN, ROW_GAIN = 6.0, 0.005
"""The log likelihood by which a shape must beat the normal: this much, and this much a row."""
MOST_LOG_SIZE = 2.5
"""No row's noise is more than e to this power above or below the usual."""
N_STEPS = 8


def sizes(logs: Floats, usual: Floats | None = None) -> Floats:
    """Return the noise's size, from its logarithm over the `usual` one."""
    return rowwise(_sizes, (logs, np.ones(1) if usual is None else usual))[0]


@kernel
def _sizes(all_logs: Floats, usual: Floats, results: Floats) -> None:
    logs, units, own, most = view(all_logs), view(usual), view(results), spread(MOST_LOG_SIZE)
    for n in range(len(logs)):
        own[0, n] = units[min(n, len(units) - 1)] * exp(clip(logs[n], -most, most))


class NoiseShape(NamedTuple):
    slopes: Floats
    """(column): of the log of the noise's size; none if the noise is normal and even"""
    weights: Floats
    centres: Floats
    deviations: Floats
    """Ascending."""

    @property
    def is_normal(self) -> bool:
        return not len(self.slopes)

    def log_density(self, y: Floats, linear: Floats, noise: Floats) -> Floats:
        """Return it up to the normal's constant, and its derivative in `linear`."""
        return rowwise(_log_density, (linear, y, noise), *self[1:])

    @property
    def information(self) -> float:
        """Fisher's, on the location."""
        nodes, weights = special.roots_hermitenorm(30)
        points = self.centres[:, None] + self.deviations[:, None] * nodes
        pulls = self.log_density(np.zeros(1), -points, np.ones(1))[1]
        return float(self.weights @ pulls**2 @ weights / weights.sum())


NORMAL = NoiseShape(np.zeros(0), np.ones(1), np.zeros(1), np.ones(1))


@kernel
def _log_density(
    all_linear: Floats,
    all_y: Floats,
    all_noises: Floats,
    weights: Floats,
    centres: Floats,
    deviations: Floats,
    results: Floats,
) -> None:
    linear, y, noises, own = view(all_linear), view(all_y), view(all_noises), view(results)
    roots, inverse, height = 1 / deviations, spread(0.0), spread(0.0)
    for n in range(len(linear)):
        if n < len(noises):
            inverse = 1 / noises[n]
            height = log(inverse) if len(weights) == 1 else height
        residual = (y[min(n, len(y) - 1)] - linear[n]) * inverse
        if len(weights) == 1:
            own[0, n], own[1, n] = height - 0.5 * residual * residual, residual * inverse
            continue
        # The widest component is taken out, lest the sum underflow.
        widest = (residual - centres[-1]) * roots[-1]
        mass = spread(weights[-1] * roots[-1])
        pull = mass * widest * roots[-1]
        for k in range(len(weights) - 1):
            score = (residual - centres[k]) * roots[k]
            share = exp(clip(0.5 * (widest * widest - score * score), spread(-50.0), spread(50.0)))
            share *= weights[k] * roots[k]
            mass, pull = mass + share, pull + share * score * roots[k]
        own[0, n], own[1, n] = log(mass * inverse) - 0.5 * widest * widest, pull / mass * inverse


def fit_shape(matrix: Floats, residuals: Floats) -> NoiseShape:
    """Return the shape of the residuals over their root mean square, if it gains enough."""
    n_rows, width = len(matrix), np.sqrt(np.mean(residuals**2))
    if n_rows < FEWEST_ROWS or width < 1e-5:
        return NORMAL
    slopes, freedom = _fit_sizes(matrix, np.abs(residuals / width) + 1e-12)
    own = sizes(matrix @ slopes)
    shape = NoiseShape(slopes, *_fit_mixture(residuals / width / own))
    gain = shape.log_density(np.zeros(1), -residuals / width, own)[0].sum() + 0.5 * n_rows
    return shape if gain > LEAST_GAIN + ROW_GAIN * n_rows + freedom else NORMAL


def _fit_sizes(matrix: Floats, lengths: Floats) -> tuple[Floats, float]:
    """Return the slopes of a ridge gamma regression, and their effective number."""
    size, centred = matrix.shape[1], matrix - matrix.mean(axis=0)
    gram, penalty, slopes = centred.T @ centred, float(size), np.zeros(size)
    for _ in range(N_STEPS):
        ratios = lengths / sizes(centred @ slopes)
        errors = np.minimum(ratios / ratios.mean(), 6.0)  # One gross outlier must not tilt it.
        inverse = np.linalg.inv(gram + penalty * np.eye(size))
        slopes += inverse @ ((errors - errors.mean()) @ centred - penalty * slopes)
        freedom = size - penalty * np.trace(inverse)
        penalty = float(np.clip(errors.var() * freedom / (slopes @ slopes + 1e-12), 1, 1e9))
    return slopes, freedom


def _fit_mixture(scores: Floats) -> tuple[Floats, Floats, Floats]:
    """Return three normals, by EM, with a mean of zero between them."""
    unit = np.abs(scores).mean()
    weights, centres, deviations = np.array([[0.5, 0.4, 0.1], [0, 0, 0], [0.5, 1.0, 2.5]])[
        ..., None
    ]
    for _ in range(3 * N_STEPS):
        logs = np.log(weights / deviations) - 0.5 * ((scores / unit - centres) / deviations) ** 2
        shares = special.softmax(logs, axis=0)
        counts = shares.sum(axis=1, keepdims=True) + 1  # Each keeps one row of the usual spread.
        weights, centres = counts / counts.sum(), shares @ scores[:, None] / unit / counts
        squares = np.vecdot(shares, (scores / unit - centres) ** 2)[:, None]
        deviations = np.sqrt((squares + 1.5) / counts)
    order = np.argsort(deviations[:, 0])
    centres = centres - np.vdot(weights, centres)
    return weights[order, 0], unit * centres[order, 0], unit * deviations[order, 0]
