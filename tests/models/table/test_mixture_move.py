"""The mixture's move leaves its posterior invariant, given the overall Gaussian."""

from functools import partial

import numpy as np
import pytest
from invariance import (
    OVERALL_EXCESS,
    drifts,
    encoded,
    held_gaussian_move,
    normal_rows,
    squared_distances,
    wishart,
)

from skbayes_latent.models.columns.levels import full_embedding
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.table import blocks, components
from skbayes_latent.models.table.components import N_OUTLIER_COMPONENTS, Overall

N_WALKERS = 2
DEVIATIONS = np.array([10.0, 300.0, 40.0])
"""Of the numbers. Beside them the floor under a variance is nothing."""


@pytest.fixture(autouse=True)
def held(monkeypatch):
    monkeypatch.setattr(one_gaussian, "update_gaussian", lambda *arguments: None)


class Problem:
    """A fixed overall Gaussian and, with `counts`, one fixed category column before the numbers."""

    def __init__(self, n_components, n_rows, counts=None):
        self.n_components, self.n_rows, self.counts = n_components, n_rows, counts
        self.embedded = np.zeros((n_rows, 0))
        if counts is not None:
            self.embedded = full_embedding(np.array(counts)).repeat(counts, axis=0)
        self.first = first = self.embedded.shape[1]
        self.size = first + len(DEVIATIONS)
        root = np.eye(self.size) + 0.6 * np.tri(self.size, k=-1)
        root[:first] = np.eye(self.size)[:first]
        root[first:] *= DEVIATIONS[:, None]
        self.mean, self.covariance = np.r_[np.zeros(first), DEVIATIONS / 2], root @ root.T
        self.precision = np.linalg.inv(self.covariance)
        overall = Overall(self.mean[None], self.precision[None], first)
        self.outliers = components.split_overall(overall, first)[1][0]
        # Outliers are made common, so that a fault in their share of a block would show.
        self.concentrations = np.repeat(
            [1.5, 0.3 * n_components], [n_components, N_OUTLIER_COMPONENTS]
        )

    def prior_draw(self, rng):
        size, first, count = self.size, self.first, self.n_components
        least, freedom = one_gaussian.LEAST_EXCESS, size + OVERALL_EXCESS
        chance = rng.uniform(least / (size + least), 1)
        excess = size * chance / (1 - chance)
        scale = (size + excess) * wishart(freedom, self.covariance / freedom, rng)
        precisions = wishart(size + excess, np.linalg.inv(scale), rng, (count,))
        precisions = np.r_[precisions, self.outliers]
        slopes = np.linalg.solve(precisions[:, first:, first:], precisions[:, first:, :first])
        precisions[:, :first, :first] = np.eye(first) + precisions[:, :first, first:] @ slopes
        means = np.tile(self.mean, (len(precisions), 1))
        means[:count] = self.numbers_given_levels(means[:count], self.mean, self.precision, rng)
        weights = rng.dirichlet(self.concentrations)
        return {
            "component_excess": excess,
            "component_scale": scale,
            "constants": np.log(weights) + 0.5 * np.linalg.slogdet(precisions)[1],
            "means": means,
            "precisions": precisions,
            "labels": rng.choice(len(weights), self.n_rows, p=weights),
        }

    def numbers_given_levels(self, rows, means, precisions, rng):
        first = self.first
        own = precisions[..., first:, first:]
        pull = precisions[..., first:, :first] @ (rows - means)[:, :first, None]
        centres = means[..., first:] - np.linalg.solve(own, pull)[..., 0]
        return np.c_[rows[:, :first], normal_rows(centres, own, rng)]

    def quantities(self, parts, rows):
        count, numbers = self.n_components, slice(self.first, None)
        chosen = np.arange(N_WALKERS)[:, None], parts.labels.astype(int)
        weights = np.exp(parts.constants - 0.5 * np.linalg.slogdet(parts.precisions)[1])
        own, offsets = parts.precisions[chosen], rows - parts.means[chosen]
        gradients = np.vecdot(own[..., numbers, :], offsets[..., None, :])
        distances = squared_distances(gradients, np.linalg.inv(own[..., numbers, numbers]))
        learned = parts.precisions[:, :count, numbers, numbers]
        found = {
            "excess": parts.component_excess[:, 0].copy(),
            "precisions": np.linalg.slogdet(learned)[1].mean(axis=1),
            "their variety": np.linalg.slogdet(learned)[1].std(axis=1),
            "slopes": (parts.precisions[:, 0, -1, 0] / parts.precisions[:, 0, -1, -1]) ** 2,
            "means": squared_distances(parts.means[:, :count] - self.mean, self.precision).sum(1),
            "weights": (weights**2).sum(axis=1),
            "rows' weights": weights[chosen].mean(axis=1),
            "outliers": (parts.labels >= count).mean(axis=1),
            "residuals": distances.mean(axis=1),
            "last column": rows[..., -1].std(axis=1),
            "last column's mean": rows[..., -1].mean(axis=1),
        }
        if not self.first:
            level = parts.component_scale / (self.size + parts.component_excess[..., None])
            found["scale"] = np.linalg.slogdet(level)[1]
            found["scale's trace"] = np.sum(level * self.precision, axis=(1, 2))
        return found

    def replicate(self, rng, n_sweeps=3, limit=-np.inf):
        """Cells of the last column below `limit` are censored."""
        truth = self.prior_draw(rng)
        labels, start = truth["labels"], np.c_[self.embedded, np.zeros((self.n_rows, 3))]
        rows = self.numbers_given_levels(
            start, truth["means"][labels], truth["precisions"][labels], rng
        )
        hidden = (rng.random(rows.shape) < 0.3) & (np.arange(self.size) >= self.first)
        is_below = (rows[:, -1:] < limit) & ~hidden[:, -1:]
        bounds = np.where(is_below, [-np.inf, limit], [-np.inf, np.inf]) if is_below.any() else None
        hidden[:, -1:] |= is_below

        table = encoded(np.where(hidden, np.nan, rows), self.counts, bounds)
        move, positions = held_gaussian_move(
            table, self.n_components, self.mean, self.precision, N_WALKERS
        )
        move.concentrations, parts = self.concentrations, move.layout.split(positions)
        for name, value in (truth | {"entries": rows.take(table.batch.gap_places)}).items():
            getattr(parts, name)[:] = value
        before = self.quantities(parts, np.array([rows] * N_WALKERS))
        for _ in range(n_sweeps):
            move.update(positions, rng)
        return before, self.quantities(
            parts, np.array(list(map(table.batch.completed, parts.entries)))
        )


@pytest.mark.parametrize(
    ("problem", "options"),
    [
        ((3, 15), {}),
        ((3, 15), {"limit": 0.0}),
        ((blocks.BLOCK_SIZE + 3, 80), {}),
    ],
    ids=["numbers", "censored", "two blocks"],
)
def test_sweeps_leave_the_posterior_invariant(problem, options):
    scores = drifts(partial(Problem(*problem).replicate, **options), 1000)
    assert scores.abs().max() < 4, scores


def test_the_numbers_posterior_is_invariant_given_shared_embeddings():
    """The scale's draw pulls its embeddings' part to their overall variance, which is approximate.

    Nothing later in the same sweep reads the scale, so one sweep is checked.
    """
    scores = drifts(partial(Problem(3, 60, [30, 20, 10]).replicate, n_sweeps=1), 1000)
    assert scores.abs().max() < 4, scores


def test_a_sampler_whose_means_are_too_sure_fails(monkeypatch):
    def narrow(precisions, linear, rng, draw=components.draw_normals):
        return draw(2 * precisions, 2 * linear, rng)

    monkeypatch.setattr(components, "draw_normals", narrow)
    assert drifts(Problem(3, 15).replicate, 200).abs().max() > 4


def test_a_sampler_that_gives_every_block_all_of_the_outliers_fails(monkeypatch):
    def generous(batch, mixture, cut, *rest, draw=blocks.draw_rows):
        constants = mixture.constants.copy()
        constants[-N_OUTLIER_COMPONENTS:] += np.log(len(cut))
        return draw(batch, mixture._replace(constants=constants), cut, *rest)

    monkeypatch.setattr(blocks, "draw_rows", generous)
    assert drifts(Problem(blocks.BLOCK_SIZE + 3, 80).replicate, 50).abs().max() > 4
