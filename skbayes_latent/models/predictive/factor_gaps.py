"""A block's gaps under the factor model. Given a row's scores, they are independent."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.probabilities import level_probabilities
from skbayes_latent.models.gaussian.factors import Factors, Scores, condition_scores
from skbayes_latent.models.gaussian.truncation import truncated_quantiles
from skbayes_latent.models.predictive.conditioning import Terms
from skbayes_latent.models.predictive.gaps import Gaps, LevelShares, stratified_scores
from skbayes_latent.models.simd.lanes import WIDTH, lane_empty
from skbayes_latent.models.table.links import follow_links

KEPT_NUMBERS = 2**25
"""What may be kept of the rows' conditional distributions: 256 MB."""


class Lineup(NamedTuple):
    """Packs of draws, which are too large to copy into lanes."""

    stored: Factors
    chosen: Integers
    """(pack, lane): its stored draw"""

    def at(self, packs: slice) -> Lineup:
        return Lineup(self.stored, self.chosen[packs])


class _LevelGaps(NamedTuple):
    """The missing cells of all category columns that have as many levels and dimensions."""

    cells: Integers
    """(cell): its place in `Gaps.level_cells`"""
    slots: Integers
    """(cell, dimension): the gaps of its embedding"""
    levels: Integers
    """(cell, level)"""


class FactorGaps(Gaps[Lineup]):
    PURPOSE = "piloting"
    kept: dict[int, Scores] | None = None
    """The scores under each stored draw, if they are worth keeping between calls."""

    def keep_scores(self) -> None:
        """Prepare for many calls under the same draws."""
        assert isinstance(self.model.draws, Factors)
        n_draws, _, n_factors = self.model.draws.loadings.shape
        self.kept = {} if n_draws * len(self.batch) * n_factors**2 <= KEPT_NUMBERS else None

    def _conditioned(self, packs: Lineup) -> Iterator[tuple[tuple[Integers, ...], Factors, Scores]]:
        """Yield each draw that is used: its packs and lanes, its Gaussian, and the rows' scores."""
        for draw in np.unique(packs.chosen).tolist():
            factors, kept = packs.stored.at(draw), {} if self.kept is None else self.kept
            if draw not in kept:
                kept[draw] = condition_scores(self.batch.rows, factors)
            yield np.nonzero(packs.chosen == draw), factors, kept[draw]

    @cached_property
    def _row_gaps(self) -> list[slice]:
        batch = self.batch
        return list(
            map(slice, batch.slots.tolist(), (batch.slots + batch.gap_counts).tolist(), strict=True)
        )

    @cached_property
    def _linked(self) -> tuple[Floats, Floats]:
        """The offset and the slope by which each gap follows its partners: see `links`."""
        batch, links, centre = self.batch, self.model.links, self.model.centre.at(0)
        if links is None or not isinstance(centre, Factors):
            return np.zeros(batch.n_gaps), np.ones(batch.n_gaps)
        return follow_links(links, centre, batch.rows, batch.gap_cells)

    def _own_noise(self, factors: Factors) -> Floats:
        return (self.sharpness * np.sqrt(factors.noise))[self.batch.gap_cells[1]]

    def _terms(self, packs: Lineup, turn: int | None) -> tuple[Terms, Floats]:
        n_rows, n_packs, dimensions = len(self.batch), len(packs.chosen), self.batch.gap_cells[1]
        terms = Terms(
            np.full(n_rows, n_packs),
            np.tile(np.arange(n_packs), (n_rows, 1)),
            lane_empty(n_rows, n_packs),
            lane_empty(len(dimensions), n_packs),
            lane_empty(len(dimensions), n_packs),
        )
        terms.weights[:], densities = 1.0, lane_empty(n_rows, n_packs)
        offsets, slopes = self._linked
        for (pack, lane), factors, scores in self._conditioned(packs):
            centres, variances = factors.mean[dimensions], self._own_noise(factors) ** 2
            for gaps, centre, root in zip(
                self._row_gaps, scores.centres, scores.roots, strict=True
            ):
                loadings = factors.loadings.take(dimensions[gaps], axis=0).astype(float)
                spreads = loadings @ root.T
                centres[gaps] += loadings @ centre
                variances[gaps] += np.vecdot(spreads, spreads)
            terms.centres[:, pack, lane] = (offsets + slopes * centres)[:, None]
            terms.deviations[:, pack, lane] = (slopes * np.sqrt(variances))[:, None]
            densities[:, pack, lane] = scores.log_densities[:, None]
        return terms, densities

    def _clips(self, limits: Floats) -> Floats:
        """A straight column's mean is right as it is. Clipped nodes would push it off a limit."""
        is_straight = np.diff(self.encoding.scales.back.starts)[self.cells.columns] == 2
        return np.where(is_straight[:, None], [-np.inf, np.inf], super()._clips(limits))

    @cached_property
    def _level_gaps(self) -> list[_LevelGaps]:
        (rows, columns), levels = self.level_cells, self.encoding.levels
        slots = np.zeros((len(self.batch), levels.n_dimensions), dtype=np.intp)
        gap_rows, dimensions = self.batch.gap_cells
        own = np.flatnonzero(dimensions < levels.n_dimensions)
        slots[gap_rows[own], dimensions[own]] = own
        sizes = np.c_[np.diff(levels.level_starts), np.diff(levels.dimension_starts)]
        found = []
        for size in np.unique(sizes, axis=0):
            cells = np.flatnonzero((sizes == size).all(axis=1)[columns])
            dimensions = levels.dimension_starts[columns[cells], None] + np.arange(size[1])
            numbers = levels.level_starts[columns[cells], None] + np.arange(size[0])
            found.append(_LevelGaps(cells, slots[rows[cells, None], dimensions], numbers))
        return found

    def _shares(self, gaps: _LevelGaps, centres: Floats, variances: Floats) -> Floats:
        """Return probabilities (cell, level, draw), from the normals of all gaps (gap, draw)."""
        levels = self.encoding.levels
        centres = centres[gaps.slots]
        variances = variances[gaps.slots]
        embeddings = levels.embeddings[gaps.levels, : gaps.slots.shape[1]]
        frequencies = levels.frequencies[gaps.levels][..., None]
        # Before its row is seen an embedding has unit variance, and a row cannot add to that.
        precisions = 1 / np.minimum(variances, 1.0)
        evidence = embeddings @ (centres * precisions) - 0.5 * embeddings**2 @ (precisions - 1)
        evidence, columns = np.log(frequencies) + evidence, self.level_cells[1][gaps.cells]
        by_draw = (np.moveaxis(each, -1, 0) for each in (centres, evidence))
        return np.moveaxis(level_probabilities(levels, columns, *by_draw), 0, -1)

    def _level_shares(self, packs: Lineup, terms: Terms) -> LevelShares:
        if not len(self.level_places):
            return []
        distinct = np.unique(packs.chosen, return_index=True)[1]
        centres, deviations = (
            each.reshape(-1, packs.chosen.size)[:, distinct]
            for each in (terms.centres, terms.deviations)
        )
        found = []
        for gaps in self._level_gaps:
            shares = self._shares(gaps, centres, deviations**2).mean(axis=2)
            for column, own in self._by_column(self.level_cells[1][gaps.cells]):
                found.append((column, self.level_places[gaps.cells[own]], shares[own]))
        return found

    def _latent_draws(
        self, packs: Lineup, n_repeats: int, turn: int, rng: np.random.Generator, common: bool
    ) -> tuple[Floats, Integers]:
        (rows, dimensions), lead = self.batch.gap_cells, (n_repeats, len(packs.chosen), WIDTH)
        score_noise, gap_noise, level_noise = self._noise(lead, packs, rng, common)
        centres, deviations = np.empty((2, *lead, len(rows)))
        places = rows * self.batch.rows.shape[1] + dimensions
        offsets, slopes = self._linked
        for (pack, lane), factors, scores in self._conditioned(packs):
            loadings, means = factors.loadings.T.astype(float), factors.mean[dimensions]
            deviations[:, pack, lane] = slopes * self._own_noise(factors)
            for repeat, i in np.ndindex(n_repeats, len(pack)):
                draw = (repeat, pack[i], lane[i])
                drawn = scores.centres + (score_noise[draw][:, None] @ scores.roots)[:, 0]
                centres[draw] = offsets + slopes * ((drawn @ loadings).take(places) + means)

        n_draws = int(np.prod(lead))
        centres, deviations = (each.reshape(n_draws, -1) for each in (centres, deviations))
        codes = np.zeros(level_noise.shape, dtype=np.intp)
        for gaps in self._level_gaps if codes.size else ():
            below = self._shares(gaps, centres.T, deviations.T**2).cumsum(axis=1)[:, :-1]
            codes[:, gaps.cells] = (ndtr(level_noise[:, None, gaps.cells]) > below.T).sum(axis=1)

        centres, deviations = (
            each.take(self.cells.slots, axis=1) for each in (centres, deviations)
        )
        fills = centres + deviations * gap_noise
        if len(own := np.flatnonzero(np.isfinite(self.cells.bounds).any(axis=1))):
            low, high = self.cells.bounds[own].T
            fills[:, own] = truncated_quantiles(
                centres[:, own],
                deviations[:, own],
                low,
                high,
                ndtr(gap_noise[:, own]),
            )
        return fills, codes

    def _noise(
        self, lead: tuple[int, int, int], packs: Lineup, rng: np.random.Generator, common: bool
    ) -> tuple[Floats, Floats, Floats]:
        """Return normal scores: (*lead, row, factor), (draw, number) and (draw, missing level)."""
        n_draws, n_factors = int(np.prod(lead)), packs.stored.loadings.shape[2]
        shape = (*lead, len(self.batch), n_factors)
        rows = (self.cells.rows, self.level_cells[0])
        if not common:
            numbers, levels = (rng.standard_normal((n_draws, len(each))) for each in rows)
            return rng.standard_normal(shape), numbers, levels
        # After the factors' scores, a row's numbers take every other one and its levels the rest.
        numbers, levels = (
            n_factors + 2 * (np.arange(len(each)) - np.searchsorted(each, each)) + offset
            for offset, each in enumerate(rows)
        )
        n_scores = 1 + max(numbers.max(initial=n_factors), levels.max(initial=0))
        scores = stratified_scores(n_scores, n_draws, rng).T
        shared = np.broadcast_to(scores[:, :n_factors].reshape(*lead, 1, n_factors), shape)
        return shared, scores[:, numbers], scores[:, levels]
