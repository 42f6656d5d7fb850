"""A normal distribution within bounds: its mass, moments and quantiles, in lanes and on arrays."""

from collections.abc import Callable

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.simd.compiler import helper, kernel
from skbayes_latent.models.simd.lane_math import clip, exp, maximum, normal_curve
from skbayes_latent.models.simd.lanes import Lanes, pack, spread, sqrt, unpack, view, where

FAR, TAIL = 1e3, 10.0
"""Standardised bounds are cut at the first, and this far below the upper one or zero."""


@helper
def _lower_side(
    centre: Lanes, deviation: Lanes, low: Lanes, high: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Mirror the bounds into the lower tail, where masses keep their digits.

    Return the deviation with the mirror's sign, the standardised bounds, and `normal_curve`'s lift.
    """
    far = spread(FAR)
    a, b = clip((low - centre) / deviation, -far, far), clip((high - centre) / deviation, -far, far)
    flips = a + b > 0
    a, b = where(flips, -b, a), where(flips, -a, b)
    near = where(b < 0, b, 0.0)
    a, b = maximum(a, near - TAIL), where(b < TAIL, b, TAIL)
    return where(flips, -deviation, deviation), a, b, 0.5 * near * near


@helper
def quantile(
    centre: Lanes, deviation: Lanes, low: Lanes, high: Lanes, chance: Lanes
) -> tuple[Lanes, Lanes]:
    """Return a quantile, by bisection, and the mass within the bounds."""
    unit, below, above, lift = _lower_side(centre, deviation, low, high)
    under, over = normal_curve(below, lift)[0], normal_curve(above, lift)[0]
    target = under + where(unit < 0, 1 - chance, chance) * (over - under)
    for _ in range(30):
        middle = 0.5 * (below + above)
        short = normal_curve(middle, lift)[0] < target
        below, above = where(short, middle, below), where(short, above, middle)
    value = clip(centre + unit * 0.5 * (below + above), low, high)
    return value, maximum(over - under, 1e-100) * exp(-lift)


@helper
def moments(centre: Lanes, deviation: Lanes, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the mass within the bounds, the mean and the standard deviation."""
    unit, a, b, lift = _lower_side(centre, deviation, low, high)
    (mass_a, height_a), (mass_b, height_b) = normal_curve(a, lift), normal_curve(b, lift)
    mass = maximum(mass_b - mass_a, 1e-100)
    mean = clip((height_a - height_b) / mass, a, b)
    variance = 1 + (a * height_a - b * height_b) / mass - mean * mean
    # Between close bounds that difference has no digits left, and the density is a line.
    width = b - a
    level = width * width / 12 * (1 - (width * mean) * (width * mean) / 20)
    variance = where(width * (1 + abs(mean)) < 0.1, level, maximum(variance, 0.0))
    return mass * exp(-lift), clip(centre + unit * mean, low, high), deviation * sqrt(variance)


@kernel
def _quantiles(packs: Floats) -> None:
    for own in view(packs):
        own[0] = quantile(own[0], own[1], own[2], own[3], own[4])[0]


@kernel
def _moments(packs: Floats) -> None:
    for own in view(packs):
        own[0], own[1], own[2] = moments(own[0], own[1], own[2], own[3])


def _on_arrays(function: Callable[[Floats], None], *arguments: Floats) -> Floats:
    """Broadcast the arguments, and return them as `function` leaves them."""
    stacked = np.stack(np.broadcast_arrays(*arguments), axis=-1)
    packs = pack(stacked.reshape(-1, len(arguments)))
    function(packs)
    return np.moveaxis(unpack(packs)[: stacked[..., 0].size].reshape(stacked.shape), -1, 0)


def truncated_quantiles(
    centre: Floats, deviation: Floats, low: Floats, high: Floats, chance: Floats
) -> Floats:
    return _on_arrays(_quantiles, centre, deviation, low, high, chance)[0]


def truncated_moments(centre: Floats, deviation: Floats, low: Floats, high: Floats) -> Floats:
    """Return the masses, the means and the standard deviations."""
    return _on_arrays(_moments, centre, deviation, low, high)[:3]
