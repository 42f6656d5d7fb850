"""Rows in clusters: pupils in schools, visits of patients.

    row = level of its cluster + Normal(mean, within),   level ~ Normal(overall, between)

This two-level Gaussian is sampled first. Its draws of the levels then join each row as further
dimensions, so the table model learns what a level says of a row, and integrates out the level of a
new cluster like any gap. A *trait* is a column that is constant within clusters.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skbayes_latent._typing import Booleans, Draws, Floats, Integers
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import Batch, summer
from skbayes_latent.models.gaussian.pilot import effort
from skbayes_latent.models.sampling.driver import Plan, Sampling, sample
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.sampling.warmup import Settling
from skbayes_latent.models.simd.lanes import WIDTH, lane_zeros

N_WARMUP, THIN = 16, 3
STORED_NUMBERS, MOST_PACKS = 2_000_000, 5
"""The draws of the levels fill this many packs of eight, within 8 MB of float32 if they can."""
FEWEST_PAIRS = 10
"""A trait must agree in this many pairs of rows that share a cluster."""
MOST_LEVELS = 24
"""The dimensions that get a level: those with most of their variance between clusters."""
SELDOM_SHARE = 0.3
"""A cluster that shows a dimension in at most this share of its rows needs `_SeldomShown`."""


class Traits(NamedTuple):
    columns: Integers
    values: Floats
    """(cluster, trait): NaN where no row shows it"""


class Clusters(NamedTuple):
    levels: Floats
    """(draw, cluster, level), standardised"""
    dimensions: Integers
    """(level): the dimension whose level it is"""
    traits: Traits


def cluster_values(cells: Floats, groups: Integers, n_groups: int) -> Floats:
    """Return an observed value of each cluster in each column, or NaN."""
    values = np.full((n_groups, cells.shape[1]), np.nan)
    rows, columns = np.nonzero(~np.isnan(cells))
    values[groups[rows], columns] = cells[rows, columns]
    return values


def share_traits(table: Floats, groups: Integers) -> tuple[Floats, Traits]:
    """Find the traits, and share them within each cluster."""
    values, seen = cluster_values(table, groups, int(groups.max()) + 1), ~np.isnan(table)
    agrees = ((table == values[groups]) | ~seen).all(axis=0)
    n_pairs = seen.sum(axis=0) - (~np.isnan(values)).sum(axis=0)
    # A column that hardly varies would agree by chance.
    filled = np.sort(values, axis=0)
    middle = np.take_along_axis(filled, (~np.isnan(values)).sum(axis=0)[None] // 2 % len(values), 0)
    differing = (seen & (table != middle)).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    columns = np.flatnonzero(agrees & (4 * n_pairs * differing >= FEWEST_PAIRS))
    shared = table.copy()
    shared[:, columns] = values[groups][:, columns]
    return shared, Traits(columns, values[:, columns])


def fit_clusters(
    encoding: Encoding,
    batch: Batch,
    groups: Integers,
    traits: Traits,
    rng: np.random.Generator,
) -> tuple[Clusters, Batch, bool]:
    """Return the clusters, the batch with a draw of its cluster's level after each row, and
    whether those draws had settled."""
    n_groups = int(groups.max()) + 1
    owners = encoding.owners
    is_trait = np.isin(owners, traits.columns)
    varying, own = np.flatnonzero(~is_trait), groups[batch.places]
    n_packs = STORED_NUMBERS // max(1, WIDTH * n_groups * len(varying))
    move = _LevelMove(
        Batch.of(batch.rows[:, varying]),
        own,
        cluster_values(batch.rows[:, is_trait], own, n_groups),
    )
    plan = Plan(WIDTH, 1, int(np.clip(n_packs, 1, MOST_PACKS)), thin=THIN)
    result = sample(move, plan, Sampling(None).reseeded(rng))
    levels = np.concatenate(result.draws["levels"].swapaxes(0, 1))
    deviations = levels.std(axis=(0, 1))
    kept = np.sort(np.argsort(-deviations)[:MOST_LEVELS])
    levels = ((levels - levels.mean(axis=(0, 1))) / (deviations + 1e-9))[..., kept].astype(
        np.float32
    )
    drawn = levels[rng.integers(len(levels), size=len(batch)), own]
    extended = Batch(np.hstack([batch.rows, drawn]), batch.codes, batch.places)
    return Clusters(levels, varying[kept], traits), extended, result.models[0].settled


class _LevelMove(Settling):
    """A cluster's traits and its level are one Gaussian. Arrays here lead with the walker."""

    def __init__(self, rows: Batch, groups: Integers, trait_values: Floats) -> None:
        self.rows, self.groups, self.trait_values = rows, groups[rows.places], trait_values
        (n_groups, self.n_traits), size = trait_values.shape, rows.rows.shape[1]
        self.sizes = np.bincount(self.groups, minlength=n_groups)
        members = summer(self.groups, n_groups).tocsr()
        self.observed_sums = members @ np.nan_to_num(rows.rows)
        self.gap_sums = summer(
            self.groups[rows.gap_cells[0]] * size + rows.gap_cells[1], n_groups * size
        )
        self.seldom = _SeldomShown(rows, self.groups, members)
        self.layout = Layout(cluster=(n_groups, self.n_traits + size))

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        positions, size = self.layout.zeros(n_walkers), self.rows.rows.shape[1]
        levels = self.observed_sums / (self.seldom.counts + 1)
        self.layout.split(positions).cluster[:] = np.c_[np.nan_to_num(self.trait_values), levels]
        self.within, self.between = map(one_gaussian.new_gaussian, (size, self.n_traits + size))
        for gaussian in (self.within, self.between):
            gaussian.excess[:] = gaussian.scale[:] = 1.0
            gaussian.precision[:] = 2 * np.eye(len(gaussian.mean))[..., None]
        self.entries = lane_zeros(self.rows.n_gaps)
        self.begin(N_WARMUP * effort(self.rows), len(self.sizes) ** -0.5)
        return positions

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        cluster, within, between = self.layout.split(positions).cluster, self.within, self.between
        levels, entries = cluster[..., self.n_traits :], self.entries
        means = np.ascontiguousarray(np.moveaxis(levels, 0, -1))
        moments = one_gaussian.complete(
            self.rows, means, within.precision, entries, rng, self.groups
        )
        sums = self.observed_sums + (self.gap_sums @ entries).T.reshape(levels.shape)
        _draw_levels(cluster, sums, self.sizes, within, between, rng)
        _draw_traits(cluster, np.isnan(self.trait_values), between, rng)

        cross = levels.mT @ (sums - 0.5 * self.sizes[:, None] * levels)
        moments[1:, 1:] -= (cross + cross.mT).T
        moments[1:, 0] = 0.0
        terms = np.insert(cluster, 0, 1.0, axis=2)
        for gaussian, own in (
            (within, moments),
            (between, np.ascontiguousarray((terms.mT @ terms).T)),
        ):
            limit = one_gaussian.most_excess(len(gaussian.mean), own[0, 0, 0])
            one_gaussian.update_gaussian(gaussian, own, limit, rng)
        self.seldom.shift_levels(cluster, entries, within, between, rng)

    def summarise(self, positions: Floats) -> Floats:
        cluster = self.layout.split(positions).cluster
        return np.c_[cluster.mean(axis=1), cluster.std(axis=1)]

    def record(self, positions: Floats) -> Draws:
        return {"levels": self.layout.split(positions).cluster[..., self.n_traits :]}


class _SeldomShown:
    """The dimensions that a cluster seldom or never shows.

    There the level and the drawn gaps hold each other in place, the more so the larger the cluster.
    So the level is drawn once more with the gaps' residuals fixed, which leaves only the observed
    cells to hold it. The gaps must then be drawn again.
    """

    def __init__(self, rows: Batch, groups: Integers, members: sparse.csr_array) -> None:
        seen = ~np.isnan(rows.rows)
        self.counts = members @ seen
        self.is_seldom = self.counts <= SELDOM_SHARE * members.sum(axis=1)[:, None]
        shown = seen & self.is_seldom[groups]
        is_needed = shown.any(axis=1)
        self.batch, self.groups = rows.take(np.flatnonzero(is_needed)), groups[is_needed]
        self.shown, self.slots = shown[is_needed], np.flatnonzero(is_needed[rows.gap_cells[0]])

    def shift_levels(
        self,
        cluster: Floats,
        entries: Floats,
        within: one_gaussian.Gaussian,
        between: one_gaussian.Gaussian,
        rng: np.random.Generator,
    ) -> None:
        n_traits = cluster.shape[2] - self.counts.shape[1]
        precision, prior, mean = within.precision.T, between.precision.T, between.mean.T[:, None]
        residuals = np.array([self.batch.completed(each) for each in entries[self.slots].T])
        residuals -= cluster[:, self.groups, n_traits:]
        for dimension in np.flatnonzero(self.is_seldom.any(axis=0)):
            own, shown = np.flatnonzero(self.is_seldom[:, dimension]), self.shown[:, dimension]
            place, owners = n_traits + dimension, np.searchsorted(own, self.groups[shown])
            pulls = np.vecdot(residuals[:, shown], precision[:, None, dimension])
            linear = (summer(owners, len(own)) @ pulls.T).T
            linear -= np.vecdot(cluster[:, own] - mean, prior[:, None, place])
            weight = self.counts[own, dimension] * precision[:, dimension, dimension, None]
            weight += prior[:, place, place, None]
            shifts = (linear + np.sqrt(weight) * rng.standard_normal(weight.shape)) / weight
            cluster[:, own, place] += shifts
            residuals[:, shown, dimension] -= shifts[:, owners]


def _draw_levels(
    cluster: Floats,
    sums: Floats,
    sizes: Integers,
    within: one_gaussian.Gaussian,
    between: one_gaussian.Gaussian,
    rng: np.random.Generator,
) -> None:
    """Draw the levels in a basis that makes both precisions diagonal, for clusters of any size."""
    n_traits = cluster.shape[2] - sums.shape[2]
    precision, prior, mean = within.precision.T, between.precision.T, between.mean.T[:, None]
    root = np.linalg.inv(np.linalg.cholesky(precision))
    values, vectors = np.linalg.eigh(root @ prior[:, n_traits:, n_traits:] @ root.mT)
    basis = root.mT @ vectors
    linear = sums @ precision + mean @ prior[:, :, n_traits:]
    linear -= cluster[..., :n_traits] @ prior[:, :n_traits, n_traits:]
    deviations = 1 / np.sqrt(sizes[:, None] + np.maximum(values, 1e-9)[:, None])
    scores = deviations * (deviations * (linear @ basis) + rng.standard_normal(linear.shape))
    cluster[..., n_traits:] = scores @ basis.mT


def _draw_traits(
    cluster: Floats, unknown: Booleans, between: one_gaussian.Gaussian, rng: np.random.Generator
) -> None:
    precision, mean = between.precision.T, between.mean.T[:, None]
    for trait in np.flatnonzero(unknown.any(axis=0)):
        own, variance = unknown[:, trait], 1 / precision[:, trait, trait, None]
        gradient = np.vecdot(cluster[:, own] - mean, precision[:, None, trait])
        noise = np.sqrt(variance) * rng.standard_normal(gradient.shape)
        cluster[:, own, trait] += noise - variance * gradient
