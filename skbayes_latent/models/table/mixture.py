"""The table model's mixture, and the half of its Gibbs sweep that visits the rows.

    component k ~ Categorical(weights),   row | k ~ Normal(means[k], inv(precisions[k]))

A row starts with the embeddings of its levels, so a missing level is integrated out as if it were
normal. For an observed one, `corrections` trades that normal density back for its share, theta.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.levels import Levels, gaussian_corrections
from skbayes_latent.models.gaussian.batches import Batch, Rows
from skbayes_latent.models.gaussian.rows import (
    factorise,
    log_diagonal,
    new_pattern,
    quadratic,
    read_pattern,
    solve_upper,
    whiten,
)
from skbayes_latent.models.simd.compiler import helper, inner, kernel
from skbayes_latent.models.simd.lane_math import exp, maximum, total
from skbayes_latent.models.simd.lanes import (
    WIDTH,
    LaneArray,
    lane,
    lane_zeros,
    load,
    spread,
    view,
    with_lane,
    zeros,
)


class Mixture(NamedTuple):
    """Parameters. The arrays may lead with draws, or end with lanes."""

    constants: Floats
    """(component): log weight + log det precision / 2"""
    means: Floats
    """(component, dimension)"""
    precisions: Floats
    """(component, dimension, dimension)"""
    corrections: Floats
    """(component, level): log theta - log normal density of the level's embedding"""

    def at(self, index: int | slice | Integers) -> "Mixture":
        return Mixture(*(field[index] for field in self))


def as_mixture(means: Floats, precisions: Floats, levels: Levels) -> Mixture:
    """Describe Gaussians, one a draw, as mixtures of one component."""
    constants = 0.5 * np.linalg.slogdet(precisions)[1]
    corrections = gaussian_corrections(levels, means, precisions)
    return Mixture(constants[:, None], means[:, None], precisions[:, None], corrections[:, None])


class Work(NamedTuple):
    """One row as each component sees it: see `gaussian.rows` for L, r and w."""

    cells: LaneArray
    factors: LaneArray
    """(component): L, which carries over while the pattern of gaps lasts"""
    bases: LaneArray
    """(component): the constant less log det L"""
    residual: LaneArray
    shifts: LaneArray
    """(component): w"""
    weights: LaneArray


@helper
def new_work(n_components: int, size: int, most_gaps: int) -> Work:
    return Work(
        zeros((size,)),
        zeros((n_components, most_gaps, most_gaps)),
        zeros((n_components,)),
        zeros((size,)),
        zeros((n_components, size)),
        zeros((n_components,)),
    )


@inner
def weigh_components(
    codes: Integers, seen: Integers, gaps: Integers, changed: bool, mixture: Mixture, work: Work
) -> None:
    """Write each component's log weight for the row in `work.cells`, its gaps integrated out."""
    for k in range(len(work.weights)):
        precision, factor = mixture.precisions[k], work.factors[k]
        if changed:
            factorise(precision, gaps, factor)
            work.bases[k] = mixture.constants[k] + log_diagonal(factor, 0, len(gaps))
        length = whiten(
            work.cells, seen, gaps, mixture.means[k], precision, factor, work.residual,
            work.shifts[k],
        )  # fmt: skip
        weight = work.bases[k] + 0.5 * length - quadratic(seen, precision, work.residual)
        for code in codes:
            if code >= 0:
                weight += mixture.corrections[k, code]
        work.weights[k] = weight


@inner
def _load_block(mixture: Mixture, block: Integers, packed: Mixture) -> None:
    """Put a block's components side by side in lanes. A negative one is padding."""
    for place in range(len(block)):
        k, pack, index = max(block[place], 0), place // WIDTH, place % WIDTH
        constant = mixture.constants[k] if block[place] >= 0 else -np.inf
        packed.constants[pack] = with_lane(packed.constants[pack], constant, index)
        load(mixture.means[k], packed.means[pack], index)
        load(mixture.corrections[k], packed.corrections[pack], index)
        for i in range(mixture.means.shape[1]):
            load(mixture.precisions[k, i], packed.precisions[pack, i], index)


@inner
def _choose_lane(weights: LaneArray, chance: float) -> int:
    """Return the place that a uniform `chance` selects among log weights in all the lanes."""
    tops = weights[0]
    for pack in range(1, len(weights)):
        tops = maximum(weights[pack], tops)
    top, mass = lane(tops, 0), spread(0.0)
    for index in range(1, WIDTH):
        top = max(top, lane(tops, index))
    for pack in range(len(weights)):
        weights[pack] = exp(weights[pack] - top)
        mass += weights[pack]
    left, place = chance * total(mass), 0
    for pack in range(len(weights)):
        for index in range(WIDTH):
            left -= lane(weights[pack], index)
            place += left > 0
    return place if left <= 0 else 0


@kernel
def _draw_rows(
    rows: Rows,
    slots: Integers,
    mixture: Mixture,
    blocks: Integers,
    row_blocks: Integers,
    labels: Integers,
    entries: Floats,
    rng: np.random.Generator,
) -> None:
    n_packs, size = blocks.shape[1] // WIDTH, rows.cells.shape[1]
    packed = Mixture(
        zeros((n_packs,)),
        zeros((n_packs, size)),
        zeros((n_packs, size, size)),
        zeros((n_packs, mixture.corrections.shape[1])),
    )
    work = new_work(n_packs, size, rows.most_gaps)
    for block in range(len(blocks)):
        _load_block(mixture, blocks[block], packed)
        pattern = new_pattern(size)
        for n in range(len(rows.cells)):
            if row_blocks[n] != block:
                continue
            seen, gaps, changed = read_pattern(rows.cells[n], pattern)
            for j in seen:
                work.cells[j] = spread(rows.cells[n, j])
            weigh_components(rows.codes[n], seen, gaps, changed, packed, work)
            place = _choose_lane(work.weights, rng.random())
            labels[n] = k = blocks[block, place]
            shift = work.shifts[place // WIDTH]
            for i in range(len(gaps)):
                shift[i] += rng.standard_normal()
            solve_upper(work.factors[place // WIDTH], len(gaps), shift)
            for i in range(len(gaps)):
                entries[slots[n] + i] = mixture.means[k, gaps[i]] + lane(shift[i], place % WIDTH)


def draw_rows(
    batch: Batch,
    mixture: Mixture,
    blocks: list[Integers],
    row_blocks: Integers,
    entries: Floats,
    rng: np.random.Generator,
) -> Integers:
    """Draw each row's component within its block, and then its `entries`. Return the labels."""
    padded = np.full((len(blocks), -(-max(map(len, blocks)) // WIDTH) * WIDTH), -1)
    for target, block in zip(padded, blocks, strict=True):
        target[: len(block)] = block
    labels = np.empty(len(batch), dtype=np.intp)
    _draw_rows(batch.bundle, batch.slots, mixture, padded, row_blocks, labels, entries, rng)
    return labels


@kernel
def _count_rows(
    rows: Rows, entries: Floats, labels: Integers, means: Floats, moments: Floats
) -> None:
    sums, size = view(moments), rows.cells.shape[1]  # Here the lanes run along a row.
    stretches = np.zeros((sums.shape[2], WIDTH))
    lanes, cells, slot = view(stretches), stretches.reshape(-1), 0
    cells[0] = 1.0
    for n in range(len(labels)):
        k = labels[n]
        for j in range(size - 1, -1, -1):
            is_gap = np.isnan(rows.cells[n, j])
            cells[j + 1] = (entries[slot] if is_gap else rows.cells[n, j]) - means[k, j]
            slot += is_gap
        for stretch in range(len(lanes)):
            values = lanes[stretch]
            for i in range(stretch * WIDTH, size + 1):
                sums[k, i, stretch] += values * cells[i]
    square = moments.reshape((len(means), size + 1, len(cells)))
    for k in range(len(means)):
        for i in range(size + 1):
            for j in range(i):
                square[k, j, i] = square[k, i, j]


def count_rows(batch: Batch, entries: Floats, labels: Integers, means: Floats) -> Floats:
    """Return each component's moments of (1, completed row - its mean)."""
    n_components, size = means.shape
    moments = lane_zeros(n_components, size + 1, size // WIDTH + 1)
    _count_rows(batch.bundle, entries, labels, means, moments)
    return moments.reshape(n_components, size + 1, -1)[:, :, : size + 1]
