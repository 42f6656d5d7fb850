"""Normal distributions within bounds, on arrays, accurate far into either tail."""

import math

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from skbayes_latent._typing import Floats

FAR = 1e3
"""Standardised bounds are cut here, which no normal reaches."""


def _lower_side(
    centre: Floats, deviation: Floats, low: Floats, high: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Mirror bounds into the lower tail. Return the sign, the bounds and their log mass."""
    a, b = (np.clip((end - centre) / deviation, -FAR, FAR) for end in (low, high))
    sign = np.where(a + b > 0, -1.0, 1.0)
    a, b = np.minimum(sign * a, sign * b), np.maximum(sign * a, sign * b)
    top = log_ndtr(b)
    return sign, a, b, top + np.log(np.maximum(-np.expm1(log_ndtr(a) - top), 1e-300))


def truncated_moments(
    centre: Floats, deviation: Floats, low: Floats, high: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the log mass, the mean and the variance."""
    sign, a, b, log_mass = _lower_side(centre, deviation, low, high)
    at_a, at_b = (
        np.exp(np.minimum(-0.5 * z * z - log_mass, 50)) / math.sqrt(2 * math.pi) for z in (a, b)
    )
    mean = np.clip(at_a - at_b, a, b)
    variance = np.clip(1 + a * at_a - b * at_b - mean * mean, 0, 1)
    return log_mass, centre + sign * deviation * mean, variance * deviation**2


def truncated_draws(
    centre: Floats, deviation: Floats, low: Floats, high: Floats, rng: np.random.Generator
) -> Floats:
    sign, a, b, log_mass = _lower_side(centre, deviation, low, high)
    reached = np.logaddexp(log_ndtr(a), log_mass - rng.standard_exponential(centre.shape))
    return centre + sign * deviation * np.clip(ndtri_exp(np.minimum(reached, 0)), a, b)
