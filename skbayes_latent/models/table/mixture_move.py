"""The table's move for a mixture: a Gibbs sweep over the rows, and then over the parameters."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Draws, Floats, Integers
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.conjugate import VARIANCE_FLOOR
from skbayes_latent.models.gaussian.pilot import Pilot
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table import starts
from skbayes_latent.models.table.censoring import Censored
from skbayes_latent.models.table.components import Overall, draw_means, draw_precisions
from skbayes_latent.models.table.embedded import EMBEDDING_FLOOR, SharedGaussian, level_corrections
from skbayes_latent.models.table.mixture import Mixture, count_rows, draw_rows
from skbayes_latent.models.table.products import Products, pick_products, starting_weights
from skbayes_latent.models.table.warmup import TableMove

CONCENTRATION = 10.0
"""The weights' Dirichlet prior. It keeps components many and local."""
LEAST_EXCESS = 2.0
"""Components on a pile ask for a prior so loose that the others' variances would have no bound."""
OUTLIER_CONCENTRATION = 0.2
"""That of an outlier component. More would blur the draws of clean data."""


@dataclass(frozen=True)
class Setting:
    """What is fixed before the mixture is sampled."""

    n_components: int
    levels: Levels
    first: int
    """The first dimension in which components differ: see `embedded`."""
    pilot: Pilot
    censored: Censored
    product_scores: Floats
    ridge: float
    """Noise that each row counts as having, which shrinks a short table's correlations."""


class MixtureMove(TableMove):
    """A walker's last components are those of `starts.outlier_components`."""

    products: list[Products]

    def __init__(self, whole: Batch, setting: Setting, n_sweeps: float) -> None:
        super().__init__(whole, setting.pilot.batch, n_sweeps)
        self.setting, pilot, levels = setting, setting.pilot, setting.levels
        self.overall = Overall(pilot.mean, pilot.precision, setting.first, LEAST_EXCESS)
        self.noise = np.full(self.size, VARIANCE_FLOOR + setting.ridge)
        self.noise[setting.first : levels.n_dimensions] += EMBEDDING_FLOOR
        self.outliers = starts.outlier_components(pilot, levels, setting.first)
        self.learned = slice(setting.n_components)
        self.concentrations = np.repeat(
            [CONCENTRATION, OUTLIER_CONCENTRATION],
            [setting.n_components, starts.N_OUTLIER_COMPONENTS],
        )
        size, total = self.size, len(self.concentrations)
        self.layout = Layout(
            excess=(1,),
            scale=(size, size),
            constants=(total,),
            means=(total, size),
            precisions=(total, size, size),
            corrections=(total, len(levels.values)),
            labels=(len(whole),),
            entries=(whole.n_gaps,),
            censored=(len(setting.censored),),
        )

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        setting, pilot, size = self.setting, self.setting.pilot, self.size
        positions = self.layout.zeros(n_walkers)
        parts, censored = self.layout.split(positions), setting.censored
        for field, values in zip(_mixture(parts), self.outliers, strict=True):
            field[:, setting.n_components :] = values
        first = setting.first
        self.shared = SharedGaussian(self.batch.observed_moments, first, self.whole.n_paired)
        self.products = pick_products(
            setting.product_scores, setting.levels.n_dimensions, n_walkers, rng
        )
        weights = starting_weights((n_walkers, size), self.products, rng)
        parts.excess[:] = max(size, self.overall.least_excess)
        slopes = np.linalg.solve(pilot.covariance[:first, :first], pilot.covariance[:first, first:])
        for walker, lane in enumerate(rng.permutation(WIDTH)[:n_walkers]):
            rows = pilot.completed(lane)
            parts.censored[walker] = np.clip(
                rows[censored.rows, censored.dimensions], *censored.bounds.T
            )
            batch = self._rows_of(parts, walker)
            parts.entries[walker, : batch.n_gaps] = rows[batch.gap_cells]
            labels, centres = starts.k_means(
                rows[:, first:] - rows[:, :first] @ slopes,
                weights[walker, first:],
                setting.n_components,
                rng,
            )
            centres = np.pad(centres, [(0, 0), (first, 0)])
            residuals = rows - centres[labels]
            # A typo that started in a small component would take it over, and stay.
            labels[starts.farthest(rows, pilot)] = setting.n_components + 1
            parts.labels[walker, : len(rows)], parts.means[walker, self.learned] = labels, centres
            within = residuals.T @ residuals / len(rows)
            parts.scale[walker] = 2 * size * (within + np.diag(self.noise))
        self.draw_parameters(parts, rng)
        return positions

    def move_to(self, batch: Batch, positions: Floats) -> None:
        """Start the new rows in the block of their nearest component."""
        super().move_to(batch, positions)
        parts = self.layout.split(positions)
        for labels, means in zip(parts.labels, parts.means[:, self.learned], strict=True):
            is_cut = len(means) > starts.BLOCK_SIZE
            labels[: len(batch)] = is_cut and starts.nearest(batch.rows, means, np.ones(self.size))

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        parts = self.layout.split(positions)
        for walker in range(len(positions)):
            self._draw_rows(parts, walker, rng)
        self.draw_parameters(parts, rng)

    def _rows_of(self, parts: SimpleNamespace, walker: int) -> Batch:
        return self.setting.censored.holding(self.batch, parts.censored[walker])

    def _labels_of(self, parts: SimpleNamespace, walker: int) -> Integers:
        return parts.labels[walker, : len(self.batch)].astype(np.intp)

    def _draw_rows(self, parts: SimpleNamespace, walker: int, rng: np.random.Generator) -> None:
        """Draw each row's component within its block, then its gaps, then its censored cells."""
        batch, mixture = self._rows_of(parts, walker), _mixture(parts).at(walker)
        learned, outliers = np.split(np.arange(len(mixture.means)), [self.learned.stop])
        blocks = starts.neighbourhoods(mixture.means, learned, rng)
        row_blocks = np.zeros(len(batch), dtype=np.intp)
        if len(blocks) > 1:  # Every block has an equal share of the outlier components.
            places = np.full(len(mixture.means), -1)
            for place, block in enumerate(blocks):
                places[block] = place
            row_blocks = places[self._labels_of(parts, walker)]
            row_blocks[row_blocks < 0] = rng.integers(
                len(blocks), size=np.count_nonzero(row_blocks < 0)
            )
            mixture = mixture._replace(
                constants=mixture.constants - np.log(len(blocks)) * (places < 0)
            )
        blocks = [np.concatenate([block, outliers]) for block in blocks]
        labels = draw_rows(batch, mixture, blocks, row_blocks, parts.entries[walker], rng)
        parts.labels[walker, : len(batch)] = labels
        if len(self.setting.censored):
            completed = batch.completed(parts.entries[walker])
            parts.censored[walker] = self.setting.censored.draw(completed, labels, mixture, rng)

    def draw_parameters(self, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        """Draw the covariances given the means, then the shared part, means and weights."""
        every, first = _mixture(parts), self.overall.first
        all_moments = np.array(
            [
                count_rows(self._rows_of(parts, w), entries, self._labels_of(parts, w), means)
                for w, (entries, means) in enumerate(zip(parts.entries, every.means, strict=True))
            ]
        )
        self.moments = _about_zero(all_moments, every.means)
        moments, means = all_moments[:, self.learned], every.means[:, self.learned]
        counts, sums = moments[..., 0, 0].copy(), moments[..., 0, 1:]

        precisions, heights = self._draw_precisions(parts, moments, counts, rng)
        if first:
            mean, precision = self.shared.draw(self.moments, rng)
            sums[..., :first] += counts[..., None] * (means[..., :first] - mean[:, None])
            means[..., :first] = mean[:, None]
            precisions[..., :first, :first] += precision[:, None]
            heights += 0.5 * np.linalg.slogdet(precision)[1][:, None]
        means[..., first:] = draw_means(precisions, counts, sums, means, self.overall, rng)
        every.precisions[:, self.learned] = precisions
        if len(self.setting.levels.values):
            corrections = level_corrections(self.setting.levels, first, means, precisions)
            every.corrections[:, self.learned] = corrections

        weights = rng.standard_gamma(all_moments[..., 0, 0] + self.concentrations) + 1e-30
        every.constants[:] = np.log(weights / weights.sum(axis=1, keepdims=True))
        every.constants[:, self.learned] += heights
        every.constants[:, self.learned.stop :] += self.outliers.constants

    def _draw_precisions(
        self, parts: SimpleNamespace, moments: Floats, counts: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        scatters, heights = moments[..., 1:, 1:].copy(), np.zeros_like(counts)
        precisions = np.zeros_like(scatters)
        if self.overall.first == self.size:
            return precisions, heights
        sheared = []
        for products in self.products:
            slopes = products.slopes(scatters, counts, parts.means[:, self.learned], parts.scale)
            products.shear(slopes, scatters)
            sheared.append((products, slopes))
        diagonal = np.einsum("wkii->wki", scatters)
        diagonal += self.noise * counts[..., None]
        for w in range(len(counts)):
            draw_precisions(
                scatters[w], counts[w], self.overall, parts.excess[w], parts.scale[w],
                precisions[w], heights[w], rng,
            )  # fmt: skip
        for products, slopes in reversed(sheared):
            products.unshear(slopes, precisions)
        return precisions, heights

    def record(self, positions: Floats) -> Draws:
        return _mixture(self.layout.split(positions))._asdict()


def _mixture(parts: SimpleNamespace) -> Mixture:
    return Mixture(parts.constants, parts.means, parts.precisions, parts.corrections)


def _about_zero(moments: Floats, means: Floats) -> Floats:
    """Add up the moments that components have about their `means`."""
    shifts = np.concatenate([np.zeros_like(moments[..., 0, :1]), means], axis=-1)
    cross = shifts.mT @ (moments[..., 0] + 0.5 * moments[..., 0, :1] * shifts)
    return moments.sum(axis=1) + cross + cross.mT
