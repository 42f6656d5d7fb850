"""Kernels that condition new rows on stored draws, eight draws to a pack of lanes.

Each gap's distribution comes out as `Terms`: a mixture of normals, over draws and components.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.columns.probabilities import blend, start_tilts
from skbayes_latent.models.gaussian.batches import Batch, Rows
from skbayes_latent.models.gaussian.rows import (
    cholesky,
    factorise,
    invert,
    new_pattern,
    normalise,
    read_pattern,
    solve_lower,
    solve_upper,
)
from skbayes_latent.models.simd import lanes
from skbayes_latent.models.simd.compiler import helper, inner, kernel
from skbayes_latent.models.simd.lane_math import total
from skbayes_latent.models.simd.lanes import LaneArray, Lanes, lane_empty, spread, sqrt, view, zeros
from skbayes_latent.models.table.mixture import Mixture, Work, new_work, weigh_components

NEGLIGIBLE = 1e-6
"""A component that weighs less than this in a whole pack gets no term."""


class Terms(NamedTuple):
    counts: Integers
    """(row): how many of its terms are set"""
    sources: Integers
    """(row, term): pack * components + component"""
    weights: Floats
    """(row, term, lane)"""
    centres: Floats
    """(gap, term, lane)"""
    deviations: Floats


@helper
def view_pack(packs: Mixture, pack: int) -> Mixture:
    return Mixture(
        view(packs.constants)[pack],
        view(packs.means)[pack],
        view(packs.precisions)[pack],
        view(packs.corrections)[pack],
    )


@inner
def weigh_row(
    row: Floats,
    codes: Integers,
    side: LaneArray,
    seen: Integers,
    gaps: Integers,
    changed: bool,
    mixture: Mixture,
    work: Work,
    scores: bool,
) -> Lanes:
    """Write the components' chances to `work.weights`. If it `scores`, return the log density.

    `side` is taken from the row's last cells. It differs between draws, as a cluster's levels do.
    """
    first = len(row) - len(side)
    for j in range(len(row)):
        work.cells[j] = spread(row[j]) if j < first else row[j] - side[j - first]
    weigh_components(codes, seen, gaps, changed, mixture, work, scores or len(work.weights) > 1)
    return normalise(work.weights)


@kernel
def condition(
    rows: Rows, sides: Floats, packs: Mixture, softening: Floats, terms: Terms, densities: Floats
) -> None:
    """Write the `terms`, and the log `densities` shaped (row, pack).

    `sides` is shaped (pack, row, level). A gap's variance loses `softening[dimension]` of what it
    would be if the rest of its row were known.
    """
    weights, centres, deviations = view(terms.weights), view(terms.centres), view(terms.deviations)
    n_packs, n_components, size = view(packs.means).shape
    work = new_work(n_components, size, rows.most_gaps)
    inverse = zeros((rows.most_gaps, rows.most_gaps))
    spreads, is_stale = zeros((n_components, size)), np.zeros(n_components, dtype=np.bool_)
    log_densities = view(densities)
    for pack in range(n_packs):
        mixture, side = view_pack(packs, pack), view(sides)[pack]
        pattern, slot = new_pattern(size), 0
        for n in range(len(rows.cells)):
            row = rows.cells[n]
            seen, gaps, changed = read_pattern(row, pattern)
            log_densities[n, pack] = weigh_row(
                row, rows.codes[n], side[n], seen, gaps, changed, mixture, work, np.bool_(True)
            )
            for k in range(n_components):
                is_stale[k] |= changed
                if total(work.weights[k]) < NEGLIGIBLE:
                    continue
                if is_stale[k]:
                    invert(work.factors[k], len(gaps), inverse)
                    for i in range(len(gaps)):
                        variance = -softening[gaps[i]] / mixture.precisions[k, gaps[i], gaps[i]]
                        for j in range(i, len(gaps)):
                            variance += inverse[j, i] * inverse[j, i]
                        spreads[k, i] = sqrt(variance)
                    is_stale[k] = False
                term, shift = terms.counts[n], work.shifts[k]
                solve_upper(work.factors[k], len(gaps), shift)
                for i in range(len(gaps)):
                    centres[slot + i, term] = mixture.means[k, gaps[i]] + shift[i]
                    deviations[slot + i, term] = spreads[k, i]
                weights[n, term], terms.sources[n, term] = work.weights[k], pack * n_components + k
                terms.counts[n] += 1
            slot += len(gaps)


def condition_rows(
    batch: Batch, packs: Mixture, sides: Floats, sharpness: Floats
) -> tuple[Terms, Floats]:
    """Return what `condition` writes."""
    (n_packs, n_components, _), n_rows = packs.constants.shape, len(batch)
    n_terms = n_packs * n_components
    terms = Terms(
        np.zeros(n_rows, dtype=np.intp),
        np.empty((n_rows, n_terms), dtype=np.intp),
        lane_empty(n_rows, n_terms),
        lane_empty(batch.n_gaps, n_terms),
        lane_empty(batch.n_gaps, n_terms),
    )
    densities = lane_empty(n_rows, n_packs)
    condition(batch.bundle, sides, packs, 1 - sharpness**2, terms, densities)
    return terms, densities


def condition_plainly(batch: Batch, draws: Mixture) -> Terms:
    """Return the terms under up to eight draws, with no clusters and no calibration."""
    sides, sharpness = lane_empty(1, len(batch), 0), np.ones(batch.rows.shape[1])
    return condition_rows(batch, Mixture(*map(lanes.pack, draws)), sides, sharpness)[0]


@kernel
def predict_levels(
    rows: Rows, packs: Mixture, levels: Levels, terms: Terms, result: Floats
) -> None:
    """Write the summed probabilities of missing levels to `result` (row, level)."""
    weights, centres = view(terms.weights), view(terms.centres)
    precisions, corrections = view(packs.precisions), view(packs.corrections)
    _, n_components, size, _ = precisions.shape
    most, widest = rows.most_gaps, levels.embeddings.shape[1]
    factor, inverse, block = zeros((most, most)), zeros((most, most)), zeros((widest, widest))
    centre, residual = zeros((widest,)), zeros((widest,))
    shares, sums = zeros((2 * result.shape[1],)), zeros((result.shape[1],))
    tilts = zeros((result.shape[1],))
    pattern, slot, source = new_pattern(size), 0, -1
    for n in range(len(rows.cells)):
        _, gaps, changed = read_pattern(rows.cells[n], pattern)
        source, slot = -1 if changed else source, slot + len(gaps)
        if rows.codes[n].min() >= 0:
            continue
        start_tilts(levels, rows.codes[n], tilts)
        for term in range(terms.counts[n]):
            pack, k = divmod(terms.sources[n, term], n_components)
            if source != terms.sources[n, term]:
                source = terms.sources[n, term]
                factorise(precisions[pack, k], gaps, factor)
                invert(factor, len(gaps), inverse)
            top = len(gaps) - 1  # A column's embedding is the gaps top, top - 1, ...
            for column in range(rows.codes.shape[1]):
                if rows.codes[n, column] >= 0:
                    continue
                start, stop = levels.level_starts[column], levels.level_starts[column + 1]
                width = levels.dimension_starts[column + 1] - levels.dimension_starts[column]
                for i in range(width):
                    centre[i] = centres[slot - len(gaps) + top - i, term]
                    for j in range(i + 1):
                        entry = spread(0.0)
                        for m in range(top - j, len(gaps)):
                            entry += inverse[m, top - i] * inverse[m, top - j]
                        block[i, j] = entry
                cholesky(block, width, block)
                for c in range(start, stop):
                    for i in range(width):
                        residual[i] = levels.embeddings[c, i] - centre[i]
                    distance = solve_lower(block, width, residual)
                    shares[c - start] = corrections[pack, k, c] - 0.5 * distance
                blend(levels, column, centre[:width], tilts, shares)
                for c in range(start, stop):
                    sums[c] += weights[n, term] * shares[c - start]
                top -= width
        for c in range(len(sums)):
            result[n, c], sums[c] = total(sums[c]), spread(0.0)
