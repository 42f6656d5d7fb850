"""The imputer's two emcee moves: one Gaussian, and the mixture."""

import math

import numpy as np
from scipy.special import chdtri

from skbayes_latent._typing import Draws, Floats, Integers
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.sampling.driver import Sweep, sample
from skbayes_latent.models.simd.lanes import WIDTH, lane_zeros
from skbayes_latent.models.table import mixture_parameters
from skbayes_latent.models.table.imputation_plan import (
    N_OUTLIER_COMPONENTS,
    imputation_plan,
    warmup_stages,
)
from skbayes_latent.models.table.mixture import Mixture, as_mixture, count_rows, draw_rows
from skbayes_latent.models.table.products import pick_products, starting_weights

OUTLIER_ROWS = 0.05
"""What an outlier component counts beside its own rows. More would blur the draws of clean data."""
OUTLIER_SHARE = 0.002
"""The most rows that start as outliers."""
JITTER = 0.1
"""The standard deviation given to a tied value, in gaps to its nearest neighbour."""


def fit_imputation(
    batch: Batch,
    levels: Levels,
    n_components: int,
    *,
    n_walkers: int | None,
    n_draws: int | None,
    seed: int,
    n_jobs: int | None,
    verbose: bool,
) -> tuple[Draws, Draws | None]:
    """Sample the model, and return the fields of `Mixture` shaped (walker, draw, ...).

    For one component, also return its posterior mean. That gives the fills of endless draws,
    where the noise of a few would outweigh the signal of a wide table.
    """
    stages = warmup_stages(batch, n_components)
    plan = imputation_plan(batch, levels, n_components, n_walkers, n_draws)
    model = (
        GaussianSweep(batch, levels, stages)
        if n_components == 1
        else MixtureSweep(batch, levels, stages, n_components)
    )
    draws = sample(model, plan, seed=seed, n_jobs=n_jobs, verbose=verbose).draws
    if n_components > 1:
        return draws, None
    moments, prior = (draws.pop(name).mean(axis=(0, 1)) for name in ("moments", "prior"))
    mean, precision = one_gaussian.expected_gaussian(moments, *prior)
    return draws, as_mixture(mean[None], precision[None], levels)._asdict()


class _StagedSweep(Sweep):
    """A move for eight walkers that warms up on growing subsets of the rows."""

    def __init__(self, batch: Batch, levels: Levels, stages: list[tuple[int, int]]) -> None:
        self.batch, self.levels, self.stages = batch, levels, stages
        self.size = batch.rows.shape[1]

    def _lay_out(self, rng: np.random.Generator) -> list[Batch]:
        """Queue the warm-up's batches, and return those that start a Gaussian off before it."""
        self.waiting = [
            subset
            for n_rows, n_sweeps in self.stages
            for subset in [self.batch.subset(n_rows, rng)] * n_sweeps
        ]
        fullest = self.batch.fullest(rng)
        # A wide table has no rows much fuller than the rest.
        is_fuller = 2 * len(fullest) < len(self.batch) or not fullest.n_gaps
        return [fullest] * 8 if is_fuller else self.waiting[:1]

    def _next_batch(self) -> Batch:
        return self.waiting.pop(0) if self.waiting else self.batch


class GaussianSweep(_StagedSweep):
    """The classical normal model: see `one_gaussian`."""

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        return one_gaussian.settle(self._lay_out(rng), rng, self.batch.n_gaps).T

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        self.moments = one_gaussian.advance(positions.T, self._next_batch(), rng)

    def record(self, positions: Floats) -> Draws:
        mean, precision = one_gaussian.parameters_of(positions, self.size)
        completed = {"moments": np.moveaxis(self.moments, -1, 0), "prior": positions[:, :2]}
        return as_mixture(mean, precision, self.levels)._asdict() | completed


class MixtureSweep(_StagedSweep):
    """The mixture: see `mixture`, `mixture_parameters` and `products`.

    A walker holds the shared prior, the fields of `Mixture`, and the missing entries. Its last two
    components are fixed and broad. Without them, a row far from the rest would follow the slopes
    of whichever small component lay nearest, and a row with a typo would be filled absurdly.
    """

    def __init__(
        self, batch: Batch, levels: Levels, stages: list[tuple[int, int]], n_components: int
    ) -> None:
        super().__init__(batch, levels, stages)
        self.n_components, self.first_numeric = n_components, int(levels.dimension_starts[-1])
        size, total = self.size, n_components + N_OUTLIER_COMPONENTS
        self.shapes = [(1,), (size, size), (total,), (total, size), (total, size, size)]
        self.shapes += [(total, len(levels.values)), (batch.n_gaps,)]

    def _split(self, position: Floats) -> tuple[Floats, Floats, Mixture, Floats]:
        parts = np.split(position, np.cumsum([math.prod(shape) for shape in self.shapes[:-1]]))
        excess, scale, *fields, entries = (
            part.reshape(*shape, WIDTH) for part, shape in zip(parts, self.shapes, strict=True)
        )
        return excess, scale, Mixture(*fields), entries

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        position = lane_zeros(sum(map(math.prod, self.shapes)))
        excess, scale, mixture, entries = self._split(position)
        gaussian = one_gaussian.settle(self._lay_out(rng) + self.waiting[:1] * 8, rng)
        batch, size = self.waiting[0], self.size
        entries[: batch.n_gaps] = one_gaussian.entries_of(gaussian, batch)
        # Wide tables need the shrinkage that the one Gaussian learned; long ones do not.
        self.ridge = gaussian[1].mean() / len(batch) * min(1.0, 8 * size / len(batch)) ** 3
        means, precisions = one_gaussian.parameters_of(gaussian.T, size)
        self._set_outlier_components(mixture, means, precisions)

        self.products = pick_products(batch, gaussian, self.first_numeric, rng)
        weights = starting_weights(size, self.products, rng)

        labels = np.empty((len(batch), WIDTH), dtype=np.intp)
        excess[0] = max(size, 1)
        for walker in range(WIDTH):
            rows = batch.completed(entries[:, walker])
            labels[:, walker], residuals = _k_means(
                rows, weights[:, walker], self.n_components, rng
            )
            # A typo that started in a small component would take it over, and stay.
            labels[_farthest(rows, means[walker], precisions[walker]), walker] = (
                self.n_components + 1
            )
            within = residuals.T @ residuals / len(rows) + (self.ridge + 1e-6) * np.eye(size)
            scale[..., walker] = 2 * size * within
        self._draw_parameters(position, batch, labels, rng)
        return position.T

    def _set_outlier_components(self, mixture: Mixture, mean: Floats, precision: Floats) -> None:
        """One stretches the overall Gaussian, for far rows; one blurs it, for inconsistent rows."""
        first, identity = self.first_numeric, np.eye(self.size)
        covariance = np.linalg.inv(precision)
        blur = np.where(precision < 1e4, identity / 2, 0.0)  # Exact relations stay exact.
        for k, broad in enumerate([4 * covariance, covariance + blur], self.n_components):
            broad[:, :first], broad[:, :, :first] = identity[:first], identity[:, :first]
            component = as_mixture(mean, np.linalg.inv(broad), self.levels)
            for field, values in zip(mixture, component, strict=True):
                field[k] = np.moveaxis(values[:, 0], 0, -1)
        self.outlier_heights = mixture.constants[self.n_components :].copy()

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        batch = self._next_batch()
        *_, mixture, entries = self._split(positions.T)
        labels = np.empty((len(batch), WIDTH), dtype=np.intp)
        draw_rows(batch.rows, batch.codes, batch.most_gaps, mixture, entries, labels, rng)
        self._draw_parameters(positions.T, batch, labels, rng)

    def _draw_parameters(
        self, position: Floats, batch: Batch, labels: Integers, rng: np.random.Generator
    ) -> None:
        excess, scale, mixture, entries = self._split(position)
        size, total, learned = self.size, len(mixture.means), self.n_components
        moments, tallies = lane_zeros(total, size + 1, size + 1), np.zeros_like(mixture.corrections)
        count_rows(batch.rows, batch.codes, entries, labels, moments, tallies)

        constants, means, precisions, corrections = (field[:learned] for field in mixture)
        roots, offsets = lane_zeros(learned, size, size), lane_zeros(learned, size)
        shears = [(each, each.shear(moments[:learned], scale)) for each in self.products]
        mixture_parameters.draw_components(
            moments, self.first_numeric, self.ridge, excess, scale, constants, roots, offsets, rng
        )
        if len(self.levels.values):
            mixture_parameters.draw_levels(tallies, self.levels, roots, offsets, corrections, rng)
        mixture_parameters.assemble(roots, offsets, constants, means, precisions)
        for products, slopes in reversed(shears):
            products.unshear(slopes, means, precisions)
        outlier_weights = (moments[learned:, 0, 0] + OUTLIER_ROWS) / (len(batch) + 1)
        mixture.constants[learned:] = self.outlier_heights + np.log(outlier_weights)
        constants += np.log1p(-outlier_weights.sum(axis=0))

    def record(self, positions: Floats) -> Draws:
        mixture = self._split(positions.T)[2]
        return {name: np.moveaxis(field, -1, 0) for name, field in mixture._asdict().items()}


def _farthest(rows: Floats, mean: Floats, precision: Floats) -> Integers:
    """Return the few rows, if any, that lie farther out than a normal sample ever would."""
    distances = np.vecdot((rows - mean) @ precision, rows - mean)
    few = np.argsort(distances)[-math.ceil(OUTLIER_SHARE * len(rows)) :]
    return few[distances[few] > chdtri(max(1, len(mean)), 1e-12)]


def _k_means(
    rows: Floats, weights: Floats, n_clusters: int, rng: np.random.Generator
) -> tuple[Integers, Floats]:
    """Return labels and residuals after two rounds of k-means with weighted columns."""
    centres = rows[rng.integers(len(rows), size=n_clusters)]
    if not rows.shape[1]:
        return rng.integers(n_clusters, size=len(rows)), rows
    for _ in range(2):
        labels = np.argmax(rows @ (centres * weights).T - 0.5 * centres**2 @ weights, axis=1)
        members = np.eye(n_clusters)[labels].T
        sizes = members.sum(axis=1, keepdims=True)
        centres = np.where(sizes > 0, members @ rows / np.maximum(sizes, 1), centres)
    return labels, rows - centres[labels]


def jitter_ties(batch: Batch, dimensions: Integers, rng: np.random.Generator) -> Batch:
    """Spread much-repeated values a little, so that no component collapses onto one.

    The rows change in place, which outdates the moments that `batch` has cached: use the result.
    """
    for dimension in dimensions:
        cells = batch.rows[:, dimension]
        seen = np.flatnonzero(~np.isnan(cells))
        distinct, counts = np.unique(cells[seen], return_counts=True)
        tied = counts >= max(2, len(seen) / 500)
        if len(distinct) < 2 or not tied.any():
            continue
        gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
        spreads, atoms = JITTER * np.minimum(gaps[:-1], gaps[1:])[tied], distinct[tied]
        nearest = np.searchsorted(atoms[:-1], cells[seen])
        on_atom = atoms[nearest] == cells[seen]
        cells[seen[on_atom]] += spreads[nearest[on_atom]] * rng.normal(size=on_atom.sum())
    return Batch(batch.rows, batch.codes)
