"""A block's gaps under a mixture of dense Gaussians, by the kernels that work in lanes."""

import math

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.predictive import conditioning, drawing
from skbayes_latent.models.predictive.conditioning import Terms
from skbayes_latent.models.predictive.gaps import Gaps, LevelShares, stratified_scores
from skbayes_latent.models.simd.lanes import WIDTH, lane_empty, lane_zeros, pack
from skbayes_latent.models.table.mixture import Mixture

N_CANDIDATES = 16
"""A row with bounds is drawn this often, cell by cell, and one draw is picked by its weight."""


class MixtureGaps(Gaps[Mixture]):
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

    def _latent_draws(
        self, packs: Mixture, n_repeats: int, turn: int, rng: np.random.Generator, common: bool
    ) -> tuple[Floats, Integers]:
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
        codes = drawn.levels[:, :, self.level_cells[0], self.level_cells[1]]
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
        return latent, codes.astype(np.intp)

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
