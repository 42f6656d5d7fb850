"""A proposal for rows' numeric gaps that uses y, in the one direction that y sees.

The gaps change the linear predictor along `slopes` w. With L and u as in `conditionals`, that is
the direction a = inv(L) w, along which a row's `place` a'u / |a| is standard normal. A normal
approximation of the likelihood tilts it. The proposal keeps a share of the distance from that
tilted mode, and as much of the other directions.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.regression.conditionals import Conditionals, backward, forward
from skbayes_latent.models.simd.compiler import inner, kernel
from skbayes_latent.models.simd.lane_math import log, normal
from skbayes_latent.models.simd.lanes import Lanes, spread, sqrt, view, zeros


class RowFit(NamedTuple):
    """Each row's log likelihood, and its score and information in the linear predictor."""

    heights: Floats
    scores: Floats
    weights: Floats


@inner
def _next_place(
    place: Lanes, score: Lanes, weight: Lanes, tilt: Lanes, kept: float
) -> tuple[Lanes, Lanes]:
    """Return its mean, and its precision over that of an untilted one."""
    precision = 1 + weight * tilt * tilt
    mode = (score * tilt + (precision - 1) * place) / precision
    return mode + kept * (place - mode), precision


@kernel
def propose(
    prior: Conditionals,
    all_slopes: Floats,
    fit: RowFit,
    kept: Floats,
    is_tilted: bool,
    all_values: Floats,
    all_notes: Floats,
    rng: np.random.Generator,
) -> None:
    """Move the `values`, and write `notes` shaped (row, 5) for `log_ratios`."""
    factors, scores, slopes = view(prior.factors), view(prior.scores), view(all_slopes)
    values, notes, pulls, weights = view(all_values), view(all_notes), view(fit[1]), view(fit[2])
    directions, steps = zeros((prior.most_gaps,)), zeros((prior.most_gaps,))
    for n in range(len(kept)):
        first, count = prior.starts[n], prior.starts[n + 1] - prior.starts[n]
        factor, place, noise = factors[prior.tops[n] :], spread(0.0), spread(0.0)
        fresh = np.sqrt(1 - kept[n] ** 2)
        for i in range(count):
            directions[i] = slopes[first + i]
        length = sqrt(forward(factor, directions[:count]) + 1e-200)
        for i in range(count):
            directions[i], luck = directions[i] / length, normal(rng)
            place += directions[i] * scores[first + i]
            noise += directions[i] * luck
            steps[i] = (kept[n] - 1) * scores[first + i] + fresh * luck
        tilt = length * is_tilted
        mean, precision = _next_place(place, pulls[n], weights[n], tilt, kept[n])
        moved = mean + fresh * noise / sqrt(precision)
        for i in range(count):
            steps[i] += directions[i] * (moved - kept[n] * place - fresh * noise)
        backward(factor, steps[:count])
        for i in range(count):
            values[first + i] += steps[i]
        notes[n, 0], notes[n, 1], notes[n, 2] = place, moved, tilt
        notes[n, 3], notes[n, 4] = noise, precision


@kernel
def log_ratios(all_notes: Floats, kept: Floats, fit: RowFit, gains: Floats) -> None:
    """Add the prior's and the proposal's part to the `gains` in log likelihood. `fit` is new."""
    notes, pulls, weights, result = view(all_notes), view(fit[1]), view(fit[2]), view(gains)
    for n in range(len(kept)):
        place, moved, noise = notes[n, 0], notes[n, 1], notes[n, 3]
        back, precision = _next_place(moved, pulls[n], weights[n], notes[n, 2], kept[n])
        squares = place * place - moved * moved + noise * noise
        squares -= (place - back) * (place - back) * precision / (1 - kept[n] ** 2)
        result[n] += 0.5 * (squares + log(precision / notes[n, 4]))
