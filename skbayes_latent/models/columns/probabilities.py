"""A missing level's probabilities, from the normal distribution of its embedding.

    bayes[c]  = Normal(embedding[c] | centre, covariance) exp(corrections[c]), normalised
    linear[c] = frequency[c] max(0, 1 + embedding[c] . centre), normalised
    Pr(c)     = tilt[c] ((1 - blend) bayes[c] + blend linear[c]), normalised

Bayes' rule is right where normal columns predict a level, and linear probabilities where one other
level does. The tilt is log-linear in the row's other levels.
"""

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.gaussian.rows import normalise
from skbayes_latent.models.simd.compiler import inner, kernel
from skbayes_latent.models.simd.lane_math import maximum
from skbayes_latent.models.simd.lanes import (
    LaneArray,
    Lanes,
    pack,
    spread,
    unpack,
    view,
    where,
    zeros,
)


@inner
def start_tilts(levels: Levels, codes: Integers, tilts: LaneArray) -> None:
    """Write every level's tilt, given a row's observed `codes`."""
    for level in range(len(tilts)):
        tilts[level] = spread(levels.tilts[level])
    for code in codes:
        if code >= 0:
            tilt_by(levels, code, spread(code) == code, tilts)


@inner
def tilt_by(levels: Levels, code: int, shows: Lanes, tilts: LaneArray) -> None:
    """Apply the pairs of one level, in the lanes whose row `shows` it."""
    for pair in range(levels.pair_starts[code], levels.pair_starts[code + 1]):
        tilts[levels.pair_levels[pair]] *= where(shows, levels.pair_tilts[pair], 1.0)


@inner
def blend(
    levels: Levels, column: int, centre: LaneArray, tilts: LaneArray, shares: LaneArray
) -> None:
    """Turn the log `shares` of Bayes' rule into probabilities. Their second half is spare room."""
    start, weight = levels.level_starts[column], levels.blends[column]
    n_levels = levels.level_starts[column + 1] - start
    bayes, linear = shares[:n_levels], shares[n_levels:]
    normalise(bayes)
    linear_mass, mass = spread(1e-300), spread(0.0)
    for c in range(n_levels):
        ratio = spread(1.0)
        for i in range(len(centre)):
            ratio += levels.embeddings[start + c, i] * centre[i]
        linear[c] = levels.frequencies[start + c] * maximum(ratio, 0.0)
        linear_mass += linear[c]
    scale = weight / linear_mass
    for c in range(n_levels):
        bayes[c] = tilts[start + c] * ((1 - weight) * bayes[c] + scale * linear[c])
        mass += bayes[c]
    scale = 1 / mass
    for c in range(n_levels):
        bayes[c] *= scale


@kernel
def _blend_all(levels: Levels, columns: Integers, centres: Floats, all_shares: Floats) -> None:
    shares, tilts = view(all_shares), zeros((len(levels.values),))
    room = zeros((2 * shares.shape[1],))
    start_tilts(levels, columns[:0], tilts)
    for cell in range(len(shares)):
        for c in range(shares.shape[1]):
            room[c] = shares[cell, c]
        blend(levels, columns[cell], view(centres)[cell], tilts, room)
        for c in range(shares.shape[1]):
            shares[cell, c] = room[c]


def level_probabilities(
    levels: Levels, columns: Integers, centres: Floats, evidence: Floats
) -> Floats:
    """Return probabilities shaped (draw, cell, level), with no regard to pairs of levels.

    The cells' `columns` have equally many levels. `centres` are shaped (draw, cell, dimension), and
    `evidence` holds the log shares of Bayes' rule.
    """
    shares, own = pack(evidence), pack(centres)
    flat = (each.reshape(len(each) * each.shape[1], *each.shape[2:]) for each in (own, shares))
    _blend_all(levels, np.tile(columns, len(shares)), *flat)
    return unpack(shares)[: len(evidence)]
