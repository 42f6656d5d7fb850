"""One block of new rows, encoded, and what packs of draws say of its gaps.

Every answer has one entry a gap of the block's table, in row-major order.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp, ndtri

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.encoding import Purpose
from skbayes_latent.models.columns.support import NO_SUPPORT
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.predictive import marginals
from skbayes_latent.models.predictive.blocks import Query, gap_numbers
from skbayes_latent.models.predictive.conditioning import Terms
from skbayes_latent.models.table.model import TableModel

SURE = 32
"""A mean passes the observed range only with a trend that is half this many times its doubt."""

type LevelShares = list[tuple[int, Integers, Floats]]
"""Each category column with gaps: its number, their places, and their levels' shares."""


def stratified_scores(n_scores: int, n_draws: int, rng: np.random.Generator) -> Floats:
    """Return normal scores shaped (score, draw). Asking for more leaves the first as they are."""
    strata = ndtri((np.arange(n_draws) + 0.5) / n_draws)
    scores = rng.permuted(np.tile(strata / strata.std(), (n_scores, 1)), axis=1)
    # Chance correlations among them would distort the variance of a sum of gaps.
    own = scores[: n_draws // 2]
    own[:] = solve_triangular(np.linalg.cholesky(own @ own.T / n_draws), own, lower=True)
    return scores


class Gaps[Packs](ABC):
    """A subclass conditions and draws on the model's scale. The way there and back is here."""

    PURPOSE: ClassVar[Purpose] = "filling"

    def __init__(self, model: TableModel, query: Query, *, scoring: bool = False) -> None:
        self.model, self.query, self.encoding = model, query, model.encoding
        encoding, table, scales = model.encoding, query.values, model.encoding.scales
        self.batch = self._with_clusters(
            encoding.encode(table, "scoring" if scoring else self.PURPOSE)
        )
        self.missing = np.isnan(table)
        places = gap_numbers(self.missing)
        self.n_gaps = int(places[-1, -1]) + 1

        # A typo is a gap to the model but not to the table, as is the level of a new cluster.
        rows, dimensions = self.batch.gap_cells
        columns = dimensions - encoding.levels.n_dimensions
        slots = np.flatnonzero((columns >= 0) & (columns < len(encoding.numeric)))
        slots = slots[self.missing[rows[slots], encoding.numeric[columns[slots]]]]
        rows, columns = rows[slots], columns[slots]
        self.limits, bounds = scales.limits[columns], scales.bounds[columns]
        if query.bounds is not None:
            given = query.bounds[rows, encoding.numeric[columns]]
            self.limits, bounds = scales.tightened(given, columns)
        self.cells = marginals.Cells(slots, rows, columns, np.ascontiguousarray(bounds))
        latent = self.batch.rows[:, encoding.levels.n_dimensions : encoding.n_dimensions]
        self.trends, self.doubts, self.fades = (NO_SUPPORT if scoring else model.support).measure(
            latent, rows, columns
        )
        self.doubts[np.isfinite(bounds).any(axis=1)] = 0.0
        self.number_places = places[rows, encoding.numeric[columns]]
        self.level_cells = np.nonzero(self.missing[:, encoding.discrete])
        self.level_places = places[:, encoding.discrete][self.level_cells]

        self.sharpness = np.ones(self.batch.rows.shape[1])
        self.sharpness[encoding.levels.n_dimensions : encoding.n_dimensions] = scales.sharpness

    def _with_clusters(self, batch: Batch) -> Batch:
        """Append a placeholder for each row's level: gaps, if a cluster of it is unknown."""
        clusters, groups = self.model.clusters, self.query.groups
        if clusters is None or groups is None:
            return batch
        marks = np.where(clusters.are_known(groups), 0.0, np.nan)[:, None]
        marks = marks.repeat(len(clusters.effects.shifted), axis=1)
        return Batch(np.hstack([batch.rows, marks]), batch.codes, batch.places)

    def limits_within(self, margin: float) -> Floats:
        """Return each cell's limits: see `Scales.within_reach`."""
        cells, sure = self.cells, np.maximum(2 * self.trends - SURE * self.doubts, 0)
        beyond = sure + margin * (self.trends + 2 * self.doubts)
        limits = self.encoding.scales.within_reach(cells.columns, self.limits, beyond, margin)
        return np.where(np.isfinite(cells.bounds).any(axis=1, keepdims=True), self.limits, limits)

    def _clips(self, limits: Floats) -> Floats:
        """Return where each cell's standardised values are clipped before they are averaged."""
        clips = self.encoding.scales.standardise(limits.T, self.cells.columns).T
        # A truncated distribution is within its bounds already; clipping its nodes would bias it.
        return np.where(np.isfinite(self.cells.bounds), [-np.inf, np.inf], clips)

    @staticmethod
    def _by_column(columns: Integers) -> list[tuple[int, Integers]]:
        """Return each column that occurs, and where."""
        order = np.argsort(columns, kind="stable")
        distinct, starts = np.unique(columns[order], return_index=True)
        return list(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))

    @abstractmethod
    def _terms(self, packs: Packs, turn: int | None) -> tuple[Terms, Floats]:
        """Return the gaps' distributions, and log densities shaped (row, pack, lane)."""

    @abstractmethod
    def _level_shares(self, packs: Packs, terms: Terms) -> LevelShares: ...

    @abstractmethod
    def _latent_draws(
        self, packs: Packs, n_repeats: int, turn: int, rng: np.random.Generator, common: bool
    ) -> tuple[Floats, Integers]:
        """Return the `cells` on the model's scale and the `level_cells`' levels, each by draw."""

    def means(self, packs: Packs, effects: dict[int, Floats] | None) -> Floats:
        """Return means and likeliest levels; or, given levels' `effects` by column, their mean."""
        encoding, cells, scales = self.encoding, self.cells, self.encoding.scales
        terms, out = self._terms(packs, None)[0], np.empty((1, self.n_gaps))
        limits = self.limits_within(0.0)
        means = marginals.means(
            terms, cells, scales.back, self._clips(limits).copy(), self.model.radii
        )
        means *= 1 - self.fades
        means = scales.origins[cells.columns] + scales.units[cells.columns] * means
        out[0, self.number_places] = np.clip(means, *limits.T)
        self._restore(out, rounded=False)

        spans, graded = encoding.levels.spans(), np.flatnonzero(encoding.graded[cells.columns])
        choices = [
            (encoding.discrete[c], places, shares, encoding.levels.values[spans[c][0]])
            for c, places, shares in self._level_shares(packs, terms)
        ]
        choices += [
            self._grade_shares(terms, c, graded[own])
            for c, own in self._by_column(cells.columns[graded])
        ]
        for column, places, shares, values in choices:
            if effects is None or column not in effects:
                out[0, places] = values[shares.argmax(axis=1)]
            else:
                out[0, places] = shares @ effects[column][values.astype(np.intp)]
        return out

    def _grade_shares(
        self, terms: Terms, column: int, own: Integers
    ) -> tuple[int, Integers, Floats, Floats]:
        scales = self.encoding.scales
        values = np.arange(scales.limits[column, 0], scales.limits[column, 1] + 1)
        columns = np.full(len(values) - 1, column)
        cuts = scales.back.reach(scales.standardise(values[1:] - 0.5, columns), columns)
        cells = marginals.Cells._make(field[own] for field in self.cells)
        below = marginals.masses_below(terms, cells, np.append(cuts, 1e6))
        shares = np.diff(below, prepend=0.0) / below[:, -1:]
        return self.encoding.numeric[column], self.number_places[own], shares, values

    def intervals(self, packs: Packs, probabilities: Floats) -> Floats:
        """Return a lower and an upper quantile; NaN for unordered levels."""
        encoding, columns = self.encoding, self.cells.columns
        terms, out = self._terms(packs, 0)[0], np.full((2, self.n_gaps), np.nan)
        for cell in np.flatnonzero(self.doubts):
            own = terms.deviations[self.cells.slots[cell], : terms.counts[self.cells.rows[cell]]]
            np.hypot(own, self.doubts[cell], out=own)
        latent = marginals.quantiles(terms, self.cells, probabilities, ndtri(probabilities))
        values = encoding.scales.backward(latent, columns)
        out[:, self.number_places] = encoding.scales.rounded(
            values, columns, self.limits_within(1.0), interval=True
        )
        if len(encoding.relations.offsets):
            middle = out.mean(axis=0, keepdims=True)
            determined = self._restore(middle, rounded=False)
            out[:, determined] = middle[:, determined]
        for column, places, shares in self._level_shares(packs, terms):
            if encoding.ordered[column]:
                reached = (shares.cumsum(axis=1)[:, :-1] < probabilities[:, None, None]).sum(axis=2)
                out[:, places] = encoding.levels.values[
                    encoding.levels.level_starts[column] + reached
                ]
        return out

    def draws(
        self, packs: Packs, n_repeats: int, turn: int, rng: np.random.Generator, *, common: bool
    ) -> Floats:
        """Return draws shaped (repeat * pack * lane, gap). Cluster levels start at draw `turn`.

        With `common` noise, each row gets the same stratified scores, and so the same answer
        whatever other rows are with it.
        """
        latent, codes = self._latent_draws(packs, n_repeats, turn, rng, common)
        return self.decoded(latent, codes, self.limits_within(1.0))

    def propose(
        self, packs: Packs, turn: int, rng: np.random.Generator
    ) -> tuple[Floats | None, Floats | None, Floats, Integers]:
        """Draw under one pack. Return all latent gaps and the rows' components, if the model has
        such, and then what `decoded` takes."""
        return None, None, *self._latent_draws(packs, 1, turn, rng, False)

    def decoded(self, latent: Floats, codes: Integers, limits: Floats) -> Floats:
        """Return the fills that draws on the model's scale give."""
        encoding, cells = self.encoding, self.cells
        scales, levels = encoding.scales, encoding.levels
        out = np.empty((len(latent), self.n_gaps), order="F")
        values = scales.backward(latent, cells.columns)
        out[:, self.number_places] = scales.rounded(values, cells.columns, limits)
        codes = codes + levels.level_starts[self.level_cells[1]]
        out[:, self.level_places] = levels.values[codes]
        self._restore(out, rounded=True)
        return out

    def _restore(self, fills: Floats, *, rounded: bool) -> Integers:
        """Put fills back on the exact relations, in place. Return the places they determine."""
        encoding, cells = self.encoding, self.cells
        own = encoding.relations.involved[cells.columns]
        if not own.any():
            return np.zeros(0, dtype=np.intp)
        places, where = self.number_places[own], (cells.rows[own], cells.columns[own])
        rows = np.tile(self.query.values[:, encoding.numeric].astype(float), (len(fills), 1, 1))
        gaps = np.isnan(rows).reshape(-1, rows.shape[2])
        rows[:, *where] = fills[:, places]
        determined = encoding.relations.restore(
            rows.reshape(gaps.shape), gaps, encoding.scales, rounded=rounded
        )
        fills[:, places] = rows[:, *where]
        graded = encoding.graded[cells.columns]  # No relation can make a level that is none.
        codes = self.number_places[graded]
        fills[:, codes] = np.clip(fills[:, codes].round(), *self.limits[graded].T)
        return places[determined[where]]

    def log_densities(self, packs: Packs) -> Floats:
        """Return the log density of each row's observed cells, in the table's units."""
        densities = self._terms(packs, 0)[1].reshape(len(self.batch), -1)
        numbers = self.query.values[:, self.encoding.numeric].astype(float)
        slopes = self.encoding.scales.log_slope(numbers) - 0.5 * math.log(2 * math.pi)
        jacobians = np.where(np.isnan(numbers), 0.0, slopes).sum(axis=1)
        return logsumexp(densities, axis=1) - math.log(densities.shape[1]) + jacobians
