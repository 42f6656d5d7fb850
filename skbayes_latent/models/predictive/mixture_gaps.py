"""A block's gaps under a mixture of dense Gaussians, by the kernels that work in lanes."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.predictive import conditioning, drawing
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.conditioning import Terms
from skbayes_latent.models.predictive.gaps import Gaps, LevelShares, stratified_scores
from skbayes_latent.models.simd.lanes import WIDTH, lane_empty, lane_zeros, pack, taken
from skbayes_latent.models.table.mixture import Mixture
from skbayes_latent.models.table.model import TableModel
from skbayes_latent.models.table.products import Products

N_CANDIDATES = 8
"""A row with bounds or products is drawn this often, and one draw is picked by its weight."""


class MixtureGaps(Gaps[Mixture]):
    def __init__(
        self,
        model: TableModel,
        query: Query,
        *,
        scoring: bool = False,
        products: Sequence[Products] = (),
    ) -> None:
        """`products` are those of each lane of one pack, if its `draws` are to follow them."""
        super().__init__(model, query, scoring=scoring)
        self.products, self._last_sides = products, ((0, 0), np.zeros(0))

    def sides(self, n_packs: int, turn: int | None) -> Floats:
        """Return minus the rows' cluster levels: draws from `turn` on, or without it the mean."""
        clusters, groups = self.model.clusters, self.query.groups
        if clusters is None or groups is None:
            return lane_zeros(n_packs, len(self.batch), 0)
        draws = ((turn or 0) + np.arange(n_packs * WIDTH)[:, None]) % clusters.n_draws
        levels = clusters.levels(self.query.values, groups, None if turn is None else draws)
        return pack(-np.broadcast_to(levels, (len(draws), *levels.shape[1:])))

    def _sides(self, n_packs: int, turn: int) -> Floats:
        """A chain asks for the same ones at every step."""
        if self._last_sides[0] != (n_packs, turn):
            self._last_sides = (n_packs, turn), self.sides(n_packs, turn)
        return self._last_sides[1]

    def _terms(self, packs: Mixture, turn: int | None) -> tuple[Terms, Floats]:
        sides = self.sides(len(packs.constants), turn)
        return conditioning.condition_rows(self.batch, packs, sides, self.sharpness)

    def _level_shares(self, packs: Mixture, terms: Terms) -> LevelShares:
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

    @cached_property
    def _bounds(self) -> Floats:
        bounds = np.tile([-np.inf, np.inf], (self.batch.n_gaps, 1))
        bounds[self.cells.slots] = self.cells.bounds
        return bounds

    def _drawn(
        self, packs: Mixture, n_repeats: int, turn: int, rng: np.random.Generator, common: bool
    ) -> drawing.Drawn:
        batch, encoding = self.batch, self.encoding
        n_packs, n_columns = len(packs.constants), batch.codes.shape[1]
        lead = (n_packs, n_repeats)
        drawn = drawing.Drawn(
            lane_empty(*lead, batch.n_gaps),
            lane_empty(*lead, len(batch)),
            lane_zeros(*lead, len(batch), n_columns),
            lane_empty(*lead, len(batch)),
        )
        sides = self._sides(n_packs, turn)
        guesses = []
        if self.products and self.query.offsets is not None:
            sides = np.pad(sides, [(0, 0), (0, 0), (encoding.n_dimensions, 0), (0, 0)])
            for walker, own in enumerate(self.products):
                side, assumed = sides[0, ..., walker], self.query.offsets[:, walker].copy()
                guesses.append((np.nan_to_num(batch.rows) - side, assumed))
                side[:, own.responses] += assumed
        drawing.draw_cells(
            batch.bundle, sides, packs, encoding.levels, self.sharpness,
            self._bounds, self._noise(lead, rng, common), drawn,
        )  # fmt: skip
        for walker, (rows, assumed) in enumerate(guesses):
            self._weigh(walker, rows, assumed, packs, drawn)
        return drawn

    def propose(
        self, packs: Mixture, turn: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats, Integers]:
        values, labels, levels, _ = (each[0, 0] for each in self._drawn(packs, 1, turn, rng, False))
        codes = levels[self.level_cells].T.astype(np.intp)
        return values.T, labels.T, taken(values.T, self.cells.slots), codes

    def _latent_draws(
        self, packs: Mixture, n_repeats: int, turn: int, rng: np.random.Generator, common: bool
    ) -> tuple[Floats, Integers]:
        batch, cells, n_packs = self.batch, self.cells, len(packs.constants)
        n_candidates = N_CANDIDATES if self.products or np.isfinite(cells.bounds).any() else 1
        drawn = self._drawn(packs, n_repeats * n_candidates, turn, rng, common)
        latent = drawn.values[:, :, cells.slots]
        codes = drawn.levels[:, :, self.level_cells[0], self.level_cells[1]]
        if n_candidates > 1:
            scores = drawn.log_masses + rng.gumbel(size=drawn.log_masses.shape)
            scores = scores.reshape(n_packs, n_candidates, n_repeats, len(batch), WIDTH)
            best = scores.argmax(axis=1) * n_repeats + np.arange(n_repeats)[:, None, None]
            latent = np.take_along_axis(latent, best[:, :, cells.rows], axis=1)
            codes = np.take_along_axis(codes, best[:, :, self.level_cells[0]], axis=1)

        n_draws = n_repeats * n_packs * WIDTH
        latent, codes = (a.transpose(1, 0, 3, 2).reshape(n_draws, -1) for a in (latent, codes))
        return latent, codes.astype(np.intp)

    def _weigh(
        self, walker: int, rows: Floats, assumed: Floats, packs: Mixture, drawn: drawing.Drawn
    ) -> None:
        """Weigh one lane's candidates, which were drawn at its products' `assumed` offsets."""
        own, batch, cells = self.products[walker], self.batch, self.cells
        is_free = np.zeros(batch.rows.shape, dtype=bool)
        is_free.put(batch.gap_places[cells.slots[np.isinf(cells.bounds).all(axis=1)]], True)
        is_free, known = is_free[:, own.responses].copy(), np.zeros_like(rows)
        mixture = Mixture(*(field[0, ..., walker].copy() for field in packs))
        known[:, own.responses] = is_free * assumed
        known = known.take(batch.gap_places)
        for values, labels, log_masses in zip(
            *(each[0, ..., walker] for each in (drawn.values, drawn.labels, drawn.log_masses)),
            strict=True,
        ):
            rows.put(batch.gap_places, values - known)
            log_masses += own.weigh(
                rows, assumed, is_free, labels.astype(np.intp), mixture, are_net=True
            )[0]
            values[:] = rows.take(batch.gap_places)

    def _noise(
        self, lead: tuple[int, int], rng: np.random.Generator, common: bool
    ) -> drawing.Noise:
        batch, missing = self.batch, self.batch.codes < 0
        n_saved = missing @ (np.diff(self.encoding.levels.dimension_starts) - 1)
        counts = 1 + batch.gap_counts - n_saved  # A level takes one, however wide its embedding.
        if not common:
            scores = lane_empty(*lead, counts.sum())
            rng.standard_normal(out=scores)
            return drawing.Noise(scores, np.cumsum(counts) - counts)
        scores = stratified_scores(counts.max(), math.prod(lead) * WIDTH, rng)
        scores = scores.reshape(-1, *lead, WIDTH).transpose(1, 2, 0, 3)
        return drawing.Noise(scores.copy(), np.zeros(len(batch), dtype=np.intp))
