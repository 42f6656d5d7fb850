"""What stored draws say of new rows: fills, quantiles, random completions and densities."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from scipy.special import logsumexp, ndtri

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.rows import pattern_order
from skbayes_latent.models.predictive import conditioning, marginals
from skbayes_latent.models.simd.lanes import WIDTH, lane_zeros, pack, unpack
from skbayes_latent.models.table.mixture import Mixture

BLOCK_LANES = 2**16
"""Lanes in each of a block's working arrays: 4 MB."""
MOST_BLOCK_ROWS = 4096


def map_blocks(
    function: Callable[..., Floats],
    table: Floats,
    rows: Integers,
    lanes_per_gap: int,
    n_jobs: int | None,
) -> Any:
    """Yield (rows, function(table[rows], block number)) for blocks of similar rows.

    The blocks depend on the table alone, so results do not depend on `n_jobs`.
    """
    missing = np.isnan(table)[rows]
    order = pattern_order(missing)
    cost = np.maximum(
        (missing.sum(axis=1)[order] + 1) * lanes_per_gap, BLOCK_LANES // MOST_BLOCK_ROWS
    )
    # A block has eight rows or more, lest a wide one spend its time allocating.
    numbers = np.cumsum(np.minimum(cost, BLOCK_LANES // 8)) // BLOCK_LANES
    blocks = np.split(rows[order], np.flatnonzero(np.diff(numbers)) + 1) if len(rows) else []
    if len(blocks) < 8 or effective_n_jobs(n_jobs) == 1:
        return ((block, function(table[block], i)) for i, block in enumerate(blocks))

    # Each job carries the model to its worker, so jobs are few and long.
    shares = np.array_split(np.arange(len(blocks)), min(len(blocks), 4 * effective_n_jobs(n_jobs)))
    jobs = (delayed(_map)(function, [(table[blocks[i]], i) for i in share]) for share in shares)
    results = (each for share in Parallel(n_jobs, prefer="threads")(jobs) for each in share)
    return zip(blocks, results, strict=True)


def _map(function: Callable[..., Floats], calls: list[tuple[Floats, int]]) -> list[Floats]:
    return [function(*call) for call in calls]


@dataclass(frozen=True)
class Predictive:
    """An encoding and packs of draws. Fills come back one a gap, in row-major order."""

    encoding: Encoding
    packs: Mixture
    n_jobs: int | None = None

    def means(self, table: Floats) -> Floats:
        """Return each gap's mean, or its likeliest level."""
        return self._fill(table, 1, self._n_terms, _Means(self))[0]

    def intervals(self, table: Floats, probabilities: tuple[float, float]) -> Floats:
        """Return a lower and an upper quantile, shaped (2, gap); NaN for unordered levels."""
        block = _Quantiles(self, np.array(probabilities, dtype=float))
        return self._fill(table, len(probabilities), self._n_terms, block)

    def draws(self, table: Floats, n_draws: int, seed: int) -> Floats:
        """Return joint draws shaped (draw, gap). Each takes one stored draw for all its rows."""
        n_packs = len(self.packs.means)
        order = np.random.default_rng(seed).permutation(n_packs * WIDTH)
        chosen = np.divmod(np.resize(order, n_draws), WIDTH)
        mixtures = Mixture(*(pack(field[chosen[0], ..., chosen[1]]) for field in self.packs))
        # The rows are mixed in, lest those that arrive one call at a time all get the same noise.
        head = self.encoding.encode(table[:2])
        key = zlib.crc32(
            (np.nan_to_num(head.rows, nan=99).round(3) + 0).tobytes() + head.codes.tobytes()
        )
        block = _Draws(Predictive(self.encoding, mixtures), n_draws, (seed, key))
        return self._fill(table, n_draws, 4 * len(mixtures.means), block)

    def log_densities(self, table: Floats) -> Floats:
        """Return the log density of each row's observed cells, in the table's units."""
        result, rows = np.empty(len(table)), np.arange(len(table))
        for block, values in map_blocks(
            self._log_densities, table, rows, self._n_terms, self.n_jobs
        ):
            result[block] = values
        return result

    @property
    def _n_terms(self) -> int:
        return math.prod(self.packs.constants.shape[:2])

    def _fill(
        self, table: Floats, n_fills: int, cost: int, function: Callable[..., Floats]
    ) -> Floats:
        counts = np.isnan(table).sum(axis=1)
        starts = np.cumsum(counts) - counts
        result = np.empty((n_fills, counts.sum()))
        for block, fills in map_blocks(function, table, np.flatnonzero(counts), cost, self.n_jobs):
            sizes = counts[block]
            firsts = np.repeat(starts[block] - (np.cumsum(sizes) - sizes), sizes)
            result[:, firsts + np.arange(len(firsts))] = fills
        return result

    def _condition(self, batch: Batch, n_gaps: int) -> tuple[Floats, Floats, Floats, Floats]:
        shape = self.packs.constants.shape[:2]
        outputs = (
            lane_zeros(len(batch), *shape),
            lane_zeros(n_gaps, *shape),
            lane_zeros(n_gaps, *shape),
            lane_zeros(len(batch), shape[0]),
        )
        conditioning.condition(batch.rows, batch.codes, batch.most_gaps, self.packs, *outputs)
        return outputs

    def describe(self, table: Floats) -> "_Gaps":
        batch, levels = self.encoding.encode(table, wild="cap"), self.encoding.levels
        weights, centres, deviations, _ = self._condition(batch, batch.n_gaps)
        probabilities = np.zeros((len(table), len(levels.values)))
        if (batch.codes < 0).any():
            conditioning.predict_levels(
                batch.rows, batch.codes, batch.most_gaps, self.packs, levels, weights, centres,
                probabilities,
            )  # fmt: skip
        owners, dimensions = batch.gap_cells()
        terms = [
            each.reshape(len(each), self._n_terms, WIDTH) for each in (weights, centres, deviations)
        ]
        columns = dimensions - levels.dimension_starts[-1]
        return _Gaps(terms, owners.copy(), columns, probabilities / (len(self.packs.means) * WIDTH))

    def _log_densities(self, table: Floats, number: int) -> Floats:
        batch = self.encoding.encode(table)
        densities = self._condition(batch, 0)[3].reshape(len(table), -1)
        numbers = table[:, self.encoding.numeric].astype(float)
        slopes = self.encoding.scales.log_slope(numbers) - 0.5 * math.log(2 * math.pi)
        jacobians = np.where(np.isnan(numbers), 0.0, slopes).sum(axis=1)
        return logsumexp(densities, axis=1) - math.log(densities.shape[1]) + jacobians


@dataclass(frozen=True)
class _Gaps:
    terms: list[Floats]
    """weights (row, term), centres and deviations (gap, term)"""
    owners: Integers
    columns: Integers
    """(gap): the numeric column; negative for a dimension of an embedding"""
    probabilities: Floats
    """(row, level)"""


def _decode(
    encoding: Encoding,
    latent: Floats,
    owners: Integers,
    columns: Integers,
    out: Floats,
    *,
    interval: bool = False,
) -> None:
    """Write gaps shaped (fill, gap), from the model's scale, into `out` (fill, row, column)."""
    for column in np.unique(columns[columns >= 0]):
        own = columns == column
        values = encoding.scales.backward(latent[:, own], column, interval=interval)
        out[:, owners[own], encoding.numeric[column]] = values


@dataclass(frozen=True)
class _Means:
    model: Predictive

    def __call__(self, table: Floats, number: int) -> Floats:
        encoding, gaps = self.model.encoding, self.model.describe(table)
        scales, out = encoding.scales, np.empty(table.shape)
        origins = scales.origins - scales.units * scales.shifts
        # A truncated distribution is within its bounds already; clipping its nodes would bias it.
        clips = (scales.limits - origins[:, None]) / scales.units[:, None]
        clips = np.where(np.isfinite(scales.bounds), [-np.inf, np.inf], clips)
        knots, bends = scales.knots[:, 1].copy(), scales.bends[:, 1].copy()
        means = marginals.means(
            *gaps.terms, gaps.owners, gaps.columns, knots, bends, scales.bounds, clips
        )
        own = gaps.columns >= 0
        columns = gaps.columns[own]
        values = origins[columns] + scales.units[columns] * means[own]
        out[gaps.owners[own], encoding.numeric[columns]] = np.clip(
            values, *scales.limits[columns].T
        )
        for column, (span, _) in enumerate(encoding.levels.spans()):
            likeliest = gaps.probabilities[:, span].argmax(axis=1)
            out[:, encoding.discrete[column]] = encoding.levels.values[span][likeliest]
        return out[None, np.isnan(table)]


@dataclass(frozen=True)
class _Quantiles:
    model: Predictive
    probabilities: Floats

    def __call__(self, table: Floats, number: int) -> Floats:
        encoding, gaps = self.model.encoding, self.model.describe(table)
        out = np.full((len(self.probabilities), *table.shape), np.nan)
        own = gaps.columns >= 0
        weights, centres, deviations = gaps.terms
        if not own.all():
            centres, deviations = centres[own], deviations[own]
        owners, columns = gaps.owners[own], gaps.columns[own]
        latent = marginals.quantiles(
            weights, centres, deviations, owners, encoding.scales.bounds[columns],
            self.probabilities, ndtri(self.probabilities),
        )  # fmt: skip
        _decode(encoding, latent, owners, columns, out, interval=True)
        for column, (span, _) in enumerate(encoding.levels.spans()):
            if encoding.ordered[column]:
                below = np.cumsum(gaps.probabilities[:, span], axis=1)[:, :-1]
                reached = (below < self.probabilities[:, None, None]).sum(axis=2)
                out[:, :, encoding.discrete[column]] = encoding.levels.values[span][reached]
        return out[:, np.isnan(table)]


@dataclass(frozen=True)
class _Draws:
    model: Predictive
    n_draws: int
    seed: tuple[int, int]

    def __call__(self, table: Floats, number: int) -> Floats:
        encoding, levels = self.model.encoding, self.model.encoding.levels
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(number,)))
        batch, first = encoding.encode(table, wild="cap"), levels.dimension_starts[-1]
        bounds = np.concatenate([np.zeros((first, 2)), encoding.scales.bounds])
        n_packs = len(self.model.packs.means)
        values, codes = lane_zeros(n_packs, batch.n_gaps), lane_zeros(n_packs, *batch.codes.shape)
        for index, fields in enumerate(zip(*self.model.packs, strict=True)):
            conditioning.draw_cells(
                batch.rows, batch.codes, batch.most_gaps, Mixture(*fields), levels, bounds,
                values[index], codes[index], rng,
            )  # fmt: skip
        out = np.empty((self.n_draws, *table.shape))
        owners, dimensions = batch.gap_cells()
        _decode(encoding, unpack(values)[: self.n_draws], owners, dimensions - first, out)
        drawn = unpack(codes)[: self.n_draws].astype(np.intp) + levels.level_starts[:-1]
        out[:, :, encoding.discrete] = levels.values[drawn]
        return out[:, np.isnan(table)]
