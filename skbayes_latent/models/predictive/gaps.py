"""One block of new rows, encoded, and what packs of draws say of its gaps.

Every answer has one entry a gap of the block's table, in row-major order.
"""

import math

import numpy as np
from scipy.special import logsumexp, ndtri

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.predictive import conditioning, drawing, marginals
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.conditioning import Terms
from skbayes_latent.models.simd.lanes import WIDTH, lane_empty, lane_zeros, pack
from skbayes_latent.models.table.mixture import Mixture
from skbayes_latent.models.table.model import TableModel

N_CANDIDATES = 16
"""A row with bounds is drawn this often, cell by cell, and one draw is picked by its weight."""
MARGIN = 1.0
"""How far draws and intervals may leave the fitted range, on the model's scale. Means may not."""


class Gaps:
    def __init__(self, model: TableModel, query: Query, *, scoring: bool = False) -> None:
        self.model, self.query, self.encoding = model, query, model.encoding
        encoding, table, scales = model.encoding, query.values, model.encoding.scales
        self.batch = self._with_clusters(
            encoding.encode(table, "scoring" if scoring else "filling")
        )
        self.missing = np.isnan(table)
        places = np.cumsum(self.missing, dtype=np.intp).reshape(table.shape) - 1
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
        self.number_places = places[rows, encoding.numeric[columns]]
        self.level_cells = np.nonzero(self.missing[:, encoding.discrete])
        self.level_places = places[:, encoding.discrete][self.level_cells]

        self.sharpness = np.ones(self.batch.rows.shape[1])
        self.sharpness[encoding.levels.n_dimensions : encoding.n_dimensions] = scales.sharpness

    def _with_clusters(self, batch: Batch) -> Batch:
        """Append a placeholder for the levels of each row's cluster: gaps, if it is new."""
        clusters, groups = self.model.clusters, self.query.groups
        if clusters is None or groups is None:
            return batch
        _, n_groups, n_levels = clusters.levels.shape
        marks = np.tile(np.where(groups < n_groups, 0.0, np.nan)[:, None], n_levels)
        return Batch(np.hstack([batch.rows, marks]), batch.codes, batch.places)

    def _limits(self, margin: float) -> Floats:
        encoding, cells = self.encoding, self.cells
        latent = self.batch.rows[:, encoding.levels.n_dimensions : encoding.n_dimensions]
        limits = encoding.scales.within_reach(
            latent, cells.rows, cells.columns, self.limits, margin
        )
        return np.where(np.isfinite(cells.bounds).any(axis=1, keepdims=True), self.limits, limits)

    def _sides(self, n_packs: int, turn: int | None) -> Floats:
        """Return draws of the rows' cluster levels from `turn` on, or their mean if it is None."""
        clusters, groups = self.model.clusters, self.query.groups
        if clusters is None or groups is None:
            return lane_zeros(n_packs, len(self.batch), 0)
        levels = clusters.levels[:, np.minimum(groups, clusters.levels.shape[1] - 1)]
        levels = levels.mean(axis=0, keepdims=True) if turn is None else levels
        return pack(levels[((turn or 0) + np.arange(n_packs * WIDTH)) % len(levels)])

    def _terms(self, packs: Mixture, turn: int | None) -> tuple[Terms, Floats]:
        (n_packs, n_components, _), n_rows = packs.constants.shape, len(self.batch)
        n_terms, n_gaps = n_packs * n_components, self.batch.n_gaps
        terms = Terms(
            np.zeros(n_rows, dtype=np.intp),
            np.empty((n_rows, n_terms), dtype=np.intp),
            lane_empty(n_rows, n_terms),
            lane_empty(n_gaps, n_terms),
            lane_empty(n_gaps, n_terms),
        )
        densities, sides = lane_empty(n_rows, n_packs), self._sides(n_packs, turn)
        softening = 1 - self.sharpness**2
        conditioning.condition(self.batch.bundle, sides, packs, softening, terms, densities)
        return terms, densities

    def _level_shares(self, packs: Mixture, terms: Terms) -> list[tuple[int, Integers, Floats]]:
        """Return each category column with gaps: its number, their places, and their levels' shares."""
        (rows, columns), levels = self.level_cells, self.encoding.levels
        if not len(rows):
            return []
        sums, spans = np.zeros((len(self.batch), len(levels.values))), levels.spans()
        conditioning.predict_levels(self.batch.bundle, packs, levels, terms, sums)
        found = []
        for column in np.unique(columns):
            shares = sums[rows[columns == column], spans[column][0]] + 1e-300
            places = self.level_places[columns == column]
            found.append((column, places, shares / shares.sum(axis=1, keepdims=True)))
        return found

    def means(self, packs: Mixture, effects: dict[int, Floats] | None) -> Floats:
        """Return means and likeliest levels; or, given levels' `effects` by column, their mean."""
        encoding, cells, scales = self.encoding, self.cells, self.encoding.scales
        terms, out = self._terms(packs, None)[0], np.empty((1, self.n_gaps))
        # A truncated distribution is within its bounds already; clipping its nodes would bias it.
        limits = self._limits(0.0)
        clips = scales.standardise(limits.T, cells.columns).T
        clips = np.where(np.isfinite(cells.bounds), [-np.inf, np.inf], clips)
        means = marginals.means(terms, cells, scales.back, clips.copy(), self.model.radii)
        means = scales.origins[cells.columns] + scales.units[cells.columns] * means
        out[0, self.number_places] = np.clip(means, *limits.T)
        self._restore(out, rounded=False)

        choices = [
            (
                encoding.discrete[c],
                places,
                shares,
                encoding.levels.values[encoding.levels.spans()[c][0]],
            )
            for c, places, shares in self._level_shares(packs, terms)
        ]
        choices += [self._grade_shares(terms, c) for c in np.flatnonzero(encoding.graded)]
        for column, places, shares, values in choices:
            if effects is None or column not in effects:
                out[0, places] = values[shares.argmax(axis=1)]
            else:
                out[0, places] = shares @ effects[column][values.astype(np.intp)]
        return out

    def _grade_shares(self, terms: Terms, column: int) -> tuple[int, Integers, Floats, Floats]:
        scales, own = self.encoding.scales, self.cells.columns == column
        values = np.arange(scales.limits[column, 0], scales.limits[column, 1] + 1)
        columns = np.full(len(values) - 1, column)
        cuts = scales.back.reach(scales.standardise(values[1:] - 0.5, columns), columns)
        cells = marginals.Cells(*(field[own] for field in self.cells))
        below = marginals.masses_below(terms, cells, np.append(cuts, 1e6))
        shares = np.diff(below, prepend=0.0) / below[:, -1:]
        return self.encoding.numeric[column], self.number_places[own], shares, values

    def intervals(self, packs: Mixture, probabilities: Floats) -> Floats:
        """Return a lower and an upper quantile; NaN for unordered levels."""
        encoding, columns = self.encoding, self.cells.columns
        terms, out = self._terms(packs, 0)[0], np.full((2, self.n_gaps), np.nan)
        latent = marginals.quantiles(terms, self.cells, probabilities, ndtri(probabilities))
        values = encoding.scales.backward(latent, columns)
        out[:, self.number_places] = encoding.scales.rounded(
            values, columns, self._limits(MARGIN), interval=True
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
        self, packs: Mixture, n_repeats: int, turn: int, rng: np.random.Generator, *, common: bool
    ) -> Floats:
        """Return draws shaped (repeat * pack * lane, gap). Cluster levels start at draw `turn`.

        With `common` noise, each row gets the same stratified scores, and so the same answer
        whatever other rows are with it.
        """
        batch, encoding, cells = self.batch, self.encoding, self.cells
        n_packs, n_columns = len(packs.constants), batch.codes.shape[1]
        n_candidates = N_CANDIDATES if np.isfinite(cells.bounds).any() else 1
        lead = (n_packs, n_repeats * n_candidates)
        bounds = np.tile([-np.inf, np.inf], (batch.n_gaps, 1))
        bounds[cells.slots] = cells.bounds
        drawn = drawing.Drawn(
            lane_empty(*lead, batch.n_gaps),
            lane_zeros(*lead, len(batch), n_columns),
            lane_empty(*lead, len(batch)),
        )
        drawing.draw_cells(
            batch.bundle, self._sides(n_packs, turn), packs, encoding.levels, self.sharpness,
            bounds, self._noise(lead, rng, common), drawn,
        )  # fmt: skip
        latent = drawn.values[:, :, cells.slots]
        codes = drawn.levels[:, :, *self.level_cells]
        if n_candidates > 1:
            scores = drawn.log_masses + rng.gumbel(size=drawn.log_masses.shape)
            best = scores.reshape(n_packs, n_candidates, n_repeats, len(batch), WIDTH).argmax(
                axis=1
            )
            best = best * n_repeats + np.arange(n_repeats)[:, None, None]
            latent = np.take_along_axis(latent, best[:, :, cells.rows], axis=1)
            codes = np.take_along_axis(codes, best[:, :, self.level_cells[0]], axis=1)

        n_draws = n_repeats * n_packs * WIDTH
        latent, codes = (a.transpose(1, 0, 3, 2).reshape(n_draws, -1) for a in (latent, codes))
        out, scales, levels = np.empty((n_draws, self.n_gaps)), encoding.scales, encoding.levels
        values = scales.backward(latent, cells.columns)
        out[:, self.number_places] = scales.rounded(values, cells.columns, self._limits(MARGIN))
        codes = codes.astype(np.intp) + levels.level_starts[self.level_cells[1]]
        out[:, self.level_places] = levels.values[codes]
        self._restore(out, rounded=True)
        return out

    def _noise(
        self, lead: tuple[int, int], rng: np.random.Generator, common: bool
    ) -> drawing.Noise:
        batch, n_extra = self.batch, 1 + self.batch.codes.shape[1]
        if not common:
            scores = lane_empty(*lead, batch.n_gaps + n_extra * len(batch))
            rng.standard_normal(out=scores)
            return drawing.Noise(scores, batch.slots + n_extra * np.arange(len(batch)))
        n_draws = math.prod(lead) * WIDTH
        strata = ndtri((np.arange(n_draws) + 0.5) / n_draws)
        strata = np.tile(strata / strata.std(), (n_extra + batch.bundle.most_gaps, 1))
        scores = rng.permuted(strata, axis=1).reshape(-1, *lead, WIDTH).transpose(1, 2, 0, 3)
        return drawing.Noise(scores.copy(), np.zeros(len(batch), dtype=np.intp))

    def _restore(self, fills: Floats, *, rounded: bool) -> Integers:
        """Put fills back on the exact relations, in place. Return the places that they determine."""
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
        return places[determined[where]]

    def log_densities(self, packs: Mixture) -> Floats:
        """Return the log density of each row's observed cells, in the table's units."""
        densities = self._terms(packs, 0)[1].reshape(len(self.batch), -1)
        numbers = self.query.values[:, self.encoding.numeric].astype(float)
        slopes = self.encoding.scales.log_slope(numbers) - 0.5 * math.log(2 * math.pi)
        jacobians = np.where(np.isnan(numbers), 0.0, slopes).sum(axis=1)
        return logsumexp(densities, axis=1) - math.log(densities.shape[1]) + jacobians
