"""The kernel that draws the gaps of new rows jointly: a component, then levels, then numbers."""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.columns.probabilities import blend, start_tilts, tilt_by
from skbayes_latent.models.gaussian.batches import Rows
from skbayes_latent.models.gaussian.rows import choose, new_pattern, read_pattern, substitute
from skbayes_latent.models.gaussian.truncation import quantile
from skbayes_latent.models.predictive.conditioning import view_pack, weigh_row
from skbayes_latent.models.simd.compiler import inner, kernel
from skbayes_latent.models.simd.lane_math import log, normal_curve
from skbayes_latent.models.simd.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    lane,
    spread,
    view,
    where,
    with_lane,
    zeros,
)
from skbayes_latent.models.table.mixture import Mixture, Work, new_work


class Noise(NamedTuple):
    """Standard normal scores. A row takes one for its component, and one a gap of the table."""

    scores: Floats
    """(pack, repeat, score, lane)"""
    starts: Integers
    """(row): its first score. Rows that share theirs get answers that depend on no other row."""


class Drawn(NamedTuple):
    """Each leads with (pack, repeat), and ends with the lanes."""

    values: Floats
    """(gap): a level's are its embedding"""
    labels: Floats
    """(row)"""
    levels: Floats
    """(row, category column)"""
    log_masses: Floats
    """(row): the weight that makes up for truncating its cells one at a time"""


class _Chosen(NamedTuple):
    """The Gaussian of a row's gaps in each lane's own component."""

    mean: LaneArray
    factor: LaneArray
    shift: LaneArray
    tilts: LaneArray
    """(level)"""


@inner
def _select(label: Lanes, gaps: Integers, mixture: Mixture, work: Work, own: _Chosen) -> None:
    pending = spread(1.0)
    for index in range(WIDTH):
        if lane(pending, index) == 0:
            continue
        k = np.intp(lane(label, index))
        chosen = label == k
        pending = where(chosen, 0.0, pending)
        for i in range(len(gaps)):
            own.mean[i] = where(chosen, mixture.means[k, gaps[i]], own.mean[i])
            own.shift[i] = where(chosen, work.shifts[k, i], own.shift[i])
            for j in range(i + 1):
                own.factor[i, j] = where(chosen, work.factors[k, i, j], own.factor[i, j])


@inner
def _select_corrections(label: Lanes, corrections: LaneArray, start: int, own: LaneArray) -> None:
    for index in range(WIDTH):
        k = np.intp(lane(label, index))
        for c in range(len(own)):
            own[c] = where(label == k, corrections[k, start + c], own[c])


@inner
def _draw_level(
    levels: Levels,
    column: int,
    top: int,
    own: _Chosen,
    chance: Lanes,
    room: LaneArray,
    values: LaneArray,
) -> Lanes:
    """Draw a level, whose embedding is the gaps `top`, `top - 1`, ..., given the later gaps.

    Condition the earlier gaps on it. `room` comes with the levels' corrections.
    """
    start, stop = levels.level_starts[column], levels.level_starts[column + 1]
    width = levels.dimension_starts[column + 1] - levels.dimension_starts[column]
    mean, factor, shift, embeddings = own.mean, own.factor, own.shift, levels.embeddings
    centre, shares = room[2 * (stop - start) :][:width], room
    for i in range(width):
        entry = shift[top - i]
        for j in range(i):
            entry -= factor[top - j, top - i] * (centre[j] - mean[top - j])
        centre[i] = mean[top - i] + entry * factor[top - i, top - i]
    for i in range(width):  # Entry `top - i` of L' (x - centre) is standard normal.
        diagonal = 1 / factor[top - i, top - i]
        for c in range(start, stop):
            entry = diagonal * (embeddings[c, i] - centre[i])
            for j in range(i):
                entry += factor[top - j, top - i] * (embeddings[c, j] - centre[j])
            shares[c - start] -= 0.5 * entry * entry
    blend(levels, column, centre, own.tilts, shares)
    level = choose(shares[: stop - start], chance)
    for i in range(width):
        value = spread(0.0)
        for index in range(WIDTH):
            value = with_lane(value, embeddings[start + np.intp(lane(level, index)), i], index)
        substitute(factor, top - i, value - mean[top - i], shift)
        values[top - i] = value
    if levels.pair_starts[start] < levels.pair_starts[stop]:
        for c in range(start, stop):
            tilt_by(levels, c, level == c - start, own.tilts)
    return level


@inner
def _draw_numbers(
    gaps: Integers,
    own: _Chosen,
    sharpness: Floats,
    bounds: Floats,
    scores: LaneArray,
    values: LaneArray,
) -> Lanes:
    """Draw the leading `gaps` given the later ones, and return their log mass within `bounds`."""
    factor, log_mass = own.factor, spread(0.0)
    for i in range(len(gaps) - 1, -1, -1):
        centre, deviation = own.mean[i] + own.shift[i] * factor[i, i], factor[i, i]
        values[i] = centre + deviation * scores[i]
        if bounds[i, 0] > -np.inf or bounds[i, 1] < np.inf:
            chance = normal_curve(scores[i])[0]
            low, high = spread(bounds[i, 0]), spread(bounds[i, 1])
            values[i], mass = quantile(centre, deviation, low, high, chance)
            log_mass += log(mass)
        substitute(factor, i, values[i] - own.mean[i], own.shift)
    for i in range(len(gaps)):
        if sharpness[gaps[i]] != 1:  # The gap's own noise is (L scores)[i] / (L L')[i, i].
            diagonal = 1 / factor[i, i]
            noise, precision = diagonal * scores[i], diagonal * diagonal
            for j in range(i):
                noise += factor[i, j] * scores[j]
                precision += factor[i, j] * factor[i, j]
            values[i] -= (1 - sharpness[gaps[i]]) * noise / precision
    return log_mass


@kernel
def draw_cells(
    rows: Rows,
    sides: Floats,
    packs: Mixture,
    levels: Levels,
    sharpness: Floats,
    bounds: Floats,
    noise: Noise,
    drawn: Drawn,
) -> None:
    """Write `drawn`. `sharpness` is by dimension, and `bounds` is shaped (gap, 2)."""
    scores, values, labels = view(noise.scores), view(drawn.values), view(drawn.labels)
    drawn_levels, log_masses = view(drawn.levels), view(drawn.log_masses)
    (n_packs, n_components, size), most = view(packs.means).shape, rows.most_gaps
    work, n_levels = new_work(n_components, size, most), len(levels.values)
    own = _Chosen(zeros((size,)), zeros((most, most)), zeros((size,)), zeros((n_levels,)))
    room = zeros((size + 2 * n_levels,))
    for pack in range(n_packs):
        mixture, side = view_pack(packs, pack), view(sides)[pack]
        pattern, slot = new_pattern(size), 0
        for n in range(len(rows.cells)):
            row, codes = rows.cells[n], rows.codes[n]
            seen, gaps, changed = read_pattern(row, pattern)
            weigh_row(row, codes, side[n], seen, gaps, changed, mixture, work, np.bool_(False))
            for repeat in range(scores.shape[1]):
                luck = scores[pack, repeat, noise.starts[n] :]
                label = choose(work.weights, normal_curve(luck[0])[0])
                _select(label, gaps, mixture, work, own)
                labels[pack, repeat, n], found = label, values[pack, repeat, slot:]
                for i in range(len(gaps)):
                    place = np.intp(gaps[i]) - size + side.shape[1]
                    if place >= 0:
                        own.mean[i] += side[n, place]
                start_tilts(levels, codes, own.tilts)
                top, luck = len(gaps) - 1, luck[1:]
                for column in range(len(codes)):
                    if codes[column] < 0:
                        chance, luck = normal_curve(luck[0])[0], luck[1:]
                        start, stop = levels.level_starts[column], levels.level_starts[column + 1]
                        _select_corrections(label, mixture.corrections, start, room[: stop - start])
                        level = _draw_level(levels, column, top, own, chance, room, found)
                        drawn_levels[pack, repeat, n, column] = level
                        top -= levels.dimension_starts[column + 1] - levels.dimension_starts[column]
                log_masses[pack, repeat, n] = _draw_numbers(
                    gaps[: top + 1], own, sharpness, bounds[slot:], luck, found
                )
            slot += len(gaps)
