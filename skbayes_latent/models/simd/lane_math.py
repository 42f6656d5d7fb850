"""Special functions and random draws on `Lanes`, for which LLVM would call libm once a lane.

All are good to about 1e-10, and NaN stays NaN, so that a broken fit does not look like an answer.
"""

import math

import numpy as np
from scipy.special import erfcx

from skbayes_latent.models.simd.compiler import helper, inner
from skbayes_latent.models.simd.lanes import (
    ROUNDER,
    WIDTH,
    Lanes,
    exponent_of,
    lane,
    mantissa_of,
    power_of_two,
    spread,
    where,
    with_lane,
)


def _fit_mills_ratio() -> tuple[float, ...]:
    """Return a polynomial in 1 / (1 + z / 4) for the normal's upper tail over its density."""

    def ratio_over_step(step: np.ndarray) -> np.ndarray:
        return math.sqrt(math.pi / 2) * erfcx(4 * (1 / step - 1) / math.sqrt(2)) / step

    fit = np.polynomial.Chebyshev.interpolate(ratio_over_step, 14, domain=(0, 1))
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


_MILLS_RATIO = _fit_mills_ratio()


@inner
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Return the larger, or NaN where `a` is NaN."""
    return where(a < b, b, a)


@inner
def clip(value: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return where(value < low, low, where(value > high, high, value))


@inner
def total(value: Lanes) -> float:
    result = 0.0
    for index in range(WIDTH):
        result += lane(value, index)
    return result


@inner
def log(value: Lanes) -> Lanes:
    """Return the logarithm, from the series of artanh: about -709 at zero, and NaN below it."""
    mantissa = mantissa_of(value)
    ratio = (mantissa - math.sqrt(2)) / (mantissa + math.sqrt(2))
    square, series = ratio * ratio, spread(2 / 15)
    for power in range(13, 0, -2):
        series = series * square + 2 / power
    result = ratio * series + (exponent_of(abs(value)) + 0.5) * math.log(2)
    return where(value >= 0, where(value < math.inf, result, value), math.nan)


@inner
def exp(value: Lanes) -> Lanes:
    """Return the exponential of no less than -300, as 2^e times a short series."""
    value = clip(value, spread(-300.0), spread(710.0))
    rounded = value * (1 / math.log(2)) + ROUNDER
    rest = value - (rounded - ROUNDER) * math.log(2)
    square, even, odd = rest * rest, spread(1 / 3628800), spread(1 / 362880)
    for factorial in (40320, 720, 24, 2):
        even = even * square + 1 / factorial
    for factorial in (5040, 120, 6, 1):
        odd = odd * square + 1 / factorial
    return (even * square + (odd * rest + 1)) * power_of_two(rounded)


@helper
def log_gamma(value: Lanes) -> Lanes:
    """Return Stirling's series, taken eight steps up where it converges."""
    product = spread(1.0)
    for step in range(8):
        product *= value + step
    value = value + 8
    square = 1 / (value * value)
    series = (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680)))) / value
    return (value - 0.5) * log(value) - value + 0.5 * math.log(2 * math.pi) + series - log(product)


@helper
def normal_curve(z: Lanes, lift: Lanes = 0.0) -> tuple[Lanes, Lanes]:
    """Return the standard normal's distribution function and density.

    Below zero, both may be multiplied by exp(`lift`), which keeps a far tail from underflowing.
    """
    density = exp(lift - 0.5 * z * z) * (1 / math.sqrt(2 * math.pi))
    step = 1 / (1 + 0.25 * abs(z))
    ratio = spread(0.0)
    for coefficient in _MILLS_RATIO:
        ratio = (ratio + coefficient) * step
    return where(z < 0, ratio * density, 1 - ratio * density), density


@helper
def normal(rng: np.random.Generator) -> Lanes:
    result = spread(0.0)
    for index in range(WIDTH):
        result = with_lane(result, rng.standard_normal(), index)
    return result


@helper
def uniform(rng: np.random.Generator) -> Lanes:
    result = spread(0.0)
    for index in range(WIDTH):
        result = with_lane(result, rng.random(), index)
    return result


@helper
def gamma(rng: np.random.Generator, shape: Lanes) -> Lanes:
    result = spread(0.0)
    for index in range(WIDTH):
        result = with_lane(result, rng.standard_gamma(lane(shape, index)), index)
    return maximum(result, 1e-100)
