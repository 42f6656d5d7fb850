"""The table model's mixture, and the half of its Gibbs sweep that visits the rows.

    component k ~ Categorical(weights),   row | k ~ Normal(means[k], inv(precisions[k]))

A row starts with the embeddings of its levels, so a missing level is integrated out as if it were
normal. For an observed one, `corrections` trades that normal density back for its share, theta.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers, Singles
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
from skbayes_latent.models.simd.lane_math import exp, log, maximum, total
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

    def at(self, index: int | slice | Integers) -> Mixture:
        return Mixture(*(field[index] for field in self))


def as_mixture(means: Floats, precisions: Floats, levels: Levels) -> Mixture:
    """Describe Gaussians, one a draw, as mixtures of one component."""
    constants = 0.5 * np.linalg.slogdet(precisions)[1]
    fields = constants, means, precisions, gaussian_corrections(levels, means, precisions)
    return Mixture(*(np.ascontiguousarray(field[:, None]) for field in fields))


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
    codes: Integers,
    seen: Integers,
    gaps: Integers,
    changed: bool,
    mixture: Mixture,
    work: Work,
    weighs: bool,
) -> None:
    """Condition each component on the row in `work.cells`. If it `weighs`, write its log weight."""
    for k in range(len(work.weights)):
        precision, factor = mixture.precisions[k], work.factors[k]
        if changed:
            factorise(precision, gaps, factor)
            work.bases[k] = mixture.constants[k] + log_diagonal(factor, 0, len(gaps))
        length = whiten(
            work.cells, seen, gaps, mixture.means[k], precision, factor, work.residual,
            work.shifts[k],
        )  # fmt: skip
        weight = work.bases[k] + 0.5 * length
        if weighs:
            weight -= quadratic(seen, precision, work.residual)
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


@helper
def _new_block(n_packs: int, mixture: Mixture) -> Mixture:
    size, n_levels = mixture.means.shape[1], mixture.corrections.shape[1]
    return Mixture(
        zeros((n_packs,)),
        zeros((n_packs, size)),
        zeros((n_packs, size, size)),
        zeros((n_packs, n_levels)),
    )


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
    mixture: Mixture,
    blocks: Integers,
    row_blocks: Integers,
    labels: Integers,
    completed: Floats,
    rng: np.random.Generator,
) -> None:
    n_packs, size = blocks.shape[1] // WIDTH, rows.cells.shape[1]
    packed = _new_block(n_packs, mixture)
    work = new_work(n_packs, size, rows.most_gaps)
    for block in range(len(blocks)):
        _load_block(mixture, blocks[block], packed)
        pattern = new_pattern(size)
        for n in range(len(rows.cells)):
            if row_blocks[n] != block:
                continue
            seen, gaps, changed = read_pattern(rows.cells[n], pattern)
            for j in seen:
                work.cells[j] = spread(completed[n, j])
            weigh_components(rows.codes[n], seen, gaps, changed, packed, work, np.bool_(True))
            place = _choose_lane(work.weights, rng.random())
            labels[n] = k = blocks[block, place]
            shift = work.shifts[place // WIDTH]
            for i in range(len(gaps)):
                shift[i] += rng.standard_normal()
            solve_upper(work.factors[place // WIDTH], len(gaps), shift)
            for i in range(len(gaps)):
                completed[n, gaps[i]] = mixture.means[k, gaps[i]] + lane(shift[i], place % WIDTH)


def draw_rows(
    batch: Batch,
    mixture: Mixture,
    blocks: list[Integers],
    row_blocks: Integers,
    completed: Floats,
    rng: np.random.Generator,
) -> Integers:
    """Draw each row's component within its block, and return these labels.

    Then draw the cells of `completed` that are gaps in the `batch`, given its other cells.
    """
    labels = np.empty(len(batch), dtype=np.intp)
    _draw_rows(batch.bundle, mixture, _padded(blocks), row_blocks, labels, completed, rng)
    return labels


def _padded(blocks: list[Integers]) -> Integers:
    padded = np.full((len(blocks), -(-max(map(len, blocks)) // WIDTH) * WIDTH), -1)
    for target, block in zip(padded, blocks, strict=True):
        target[: len(block)] = block
    return padded


@kernel
def _replicate(
    rows: Floats,
    codes: Integers,
    mixture: Mixture,
    block: Integers,
    dimensions: Integers,
    result: Floats,
    rng: np.random.Generator,
) -> None:
    n_packs, size = len(block) // WIDTH, rows.shape[1]
    packed, pulls = _new_block(n_packs, mixture), zeros((n_packs, size))
    _load_block(mixture, block, packed)
    heights, weights, residual = zeros((n_packs,)), zeros((n_packs,)), zeros((size,))
    variances, widths = zeros((n_packs, size)), zeros((n_packs, size))
    for pack in range(n_packs):
        for j in range(size):
            variances[pack, j] = 1 / packed.precisions[pack, j, j]
            widths[pack, j] = log(variances[pack, j])
    for n in range(len(rows)):
        for pack in range(n_packs):
            height = packed.constants[pack]
            for code in codes[n]:
                if code >= 0:
                    height += packed.corrections[pack, code]
            for j in range(size):
                residual[j] = rows[n, j] - packed.means[pack, j]
            for i in range(size):
                pull = spread(0.0)
                for j in range(size):
                    pull += packed.precisions[pack, i, j] * residual[j]
                pulls[pack, i], height = pull, height - 0.5 * pull * residual[i]
            heights[pack] = height
        for place, j in enumerate(dimensions):
            for pack in range(n_packs):
                own = pulls[pack, j] * pulls[pack, j] * variances[pack, j] + widths[pack, j]
                weights[pack] = heights[pack] + 0.5 * own
            chosen, index = divmod(_choose_lane(weights, rng.random()), WIDTH)
            moved, mass = spread(0.0), spread(0.0)
            for pack in range(n_packs):
                moved += weights[pack] * pulls[pack, j] * variances[pack, j]
                mass += weights[pack]
            variance = lane(variances[chosen, j], index)
            result[0, place, n] = -total(moved) / total(mass)
            result[1, place, n] = -lane(pulls[chosen, j], index) * variance
            result[2, place, n] = np.sqrt(variance) * rng.standard_normal()


def replicate(
    rows: Floats, codes: Integers, mixture: Mixture, dimensions: Integers, rng: np.random.Generator
) -> Singles:
    """Draw each cell of these `dimensions` again, given the rest of its completed row alone.

    Return the way from the cell to its mean, that to the centre of its drawn component, and its
    noise about that centre, each shaped (dimension, row).
    """
    result = np.empty((3, len(dimensions), len(rows)), dtype=np.float32)
    if len(mixture.means) == 1:  # It would leave seven lanes empty.
        variances = 1 / mixture.precisions[0, dimensions, dimensions, None]
        result[:2] = variances * (mixture.precisions[0, dimensions] @ (mixture.means - rows).T)
        result[2] = np.sqrt(variances) * rng.standard_normal(result.shape[1:])
        return result
    block = _padded([np.arange(len(mixture.means))])[0]
    _replicate(rows, codes, mixture, block, dimensions, result, rng)
    return result


@kernel
def _count_rows(rows: Floats, labels: Integers, means: Floats, moments: Floats) -> None:
    sums, size = view(moments), rows.shape[1]  # Here the lanes run along a row.
    stretches = np.zeros((sums.shape[2], WIDTH))
    lanes, cells = view(stretches), stretches.reshape(-1)
    cells[0] = 1.0
    for n in range(len(labels)):
        k = labels[n]
        for j in range(size):
            cells[j + 1] = rows[n, j] - means[k, j]
        for stretch in range(len(lanes)):
            values = lanes[stretch]
            for i in range(stretch * WIDTH, size + 1):
                sums[k, i, stretch] += values * cells[i]
    square = moments.reshape((len(means), size + 1, len(cells)))
    for k in range(len(means)):
        for i in range(size + 1):
            for j in range(i):
                square[k, j, i] = square[k, i, j]


def count_rows(rows: Floats, labels: Integers, means: Floats) -> Floats:
    """Return each component's moments of (1, completed row - its mean)."""
    n_components, size = means.shape
    moments = lane_zeros(n_components, size + 1, size // WIDTH + 1)
    _count_rows(rows, labels, means, moments)
    return moments.reshape(n_components, size + 1, -1)[:, :, : size + 1]


@kernel
def gradients(rows: Floats, labels: Integers, mixture: Mixture, dimension: int) -> Floats:
    """Return one entry of precision @ (row - mean), for each completed row in its component."""
    result = np.zeros(len(rows))
    for n in range(len(rows)):
        k, entry = labels[n], 0.0
        for j in range(rows.shape[1]):
            entry += mixture.precisions[k, dimension, j] * (rows[n, j] - mixture.means[k, j])
        result[n] = entry
    return result


def conditionals(
    rows: Floats, labels: Integers, mixture: Mixture, dimension: int
) -> tuple[Floats, Floats]:
    """Return each cell's centre and deviation, given its component and the rest of its row."""
    variances = 1 / mixture.precisions[:, dimension, dimension][labels]
    centres = rows[:, dimension] - variances * gradients(rows, labels, mixture, dimension)
    return centres, np.sqrt(variances)
