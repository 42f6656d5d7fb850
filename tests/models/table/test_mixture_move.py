"""The mixture's move leaves its posterior invariant."""

from functools import partial

import numpy as np
import pytest
from invariance import drifts, normal_rows, squared_distances, wishart

from skbayes_latent.models.columns.levels import full_embedding, join_levels
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.one_gaussian import new_gaussian
from skbayes_latent.models.gaussian.pilot import Pilot
from skbayes_latent.models.simd.lanes import lane_zeros
from skbayes_latent.models.table import components, mixture_move, starts
from skbayes_latent.models.table.censoring import UNCENSORED, Censored
from skbayes_latent.models.table.embedded import level_corrections
from skbayes_latent.models.table.mixture_move import MixtureMove, Setting

N_WALKERS = 2
DEVIATIONS = np.array([10.0, 300.0, 40.0])
"""Of the numbers. Beside them the floor under a variance is nothing."""


class Problem:
    """A fixed overall Gaussian and, with `counts`, one fixed category column before the numbers."""

    def __init__(self, n_components, n_rows, counts=None):
        self.n_components, self.n_rows = n_components, n_rows
        self.levels = join_levels([], [], [])
        self.codes, self.embedded = np.zeros((n_rows, 0), dtype=np.intp), np.zeros((n_rows, 0))
        if counts is not None:
            embedding = full_embedding(np.array(counts))
            self.levels = join_levels([np.arange(len(counts))], [np.array(counts)], [embedding])
            self.codes = np.repeat(np.arange(len(counts)), counts)[:, None]
            self.embedded = embedding[self.codes[:, 0]]
        self.first = first = self.levels.n_dimensions
        self.size = first + len(DEVIATIONS)
        root = np.eye(self.size) + 0.6 * np.tri(self.size, k=-1)
        root[:first] = np.eye(self.size)[:first]
        root[first:] *= DEVIATIONS[:, None]
        self.mean, self.covariance = np.r_[np.zeros(first), DEVIATIONS / 2], root @ root.T
        self.precision, self.gaussian = np.linalg.inv(self.covariance), new_gaussian(self.size)
        self.gaussian.mean[:] = self.mean[:, None]
        self.gaussian.precision[:] = self.precision[..., None]
        self.template = self.move(np.c_[self.embedded, np.zeros((n_rows, 3))], UNCENSORED)
        self.template.start(N_WALKERS, np.random.default_rng(0))

    def move(self, rows, censored):
        batch = Batch(rows, self.codes, np.arange(self.n_rows))
        pilot = Pilot(batch, self.gaussian, lane_zeros(batch.n_gaps))
        no_products = np.zeros((0, 0, 0))
        setting = Setting(
            self.n_components, self.levels, self.first, pilot, censored, no_products, 0.0
        )
        move = MixtureMove(batch, setting, 1)
        # Outliers are made common, so that a fault in their share of a block would show.
        move.concentrations = np.where(
            np.arange(len(move.concentrations)) < self.n_components, 1.5, 0.3 * self.n_components
        )
        return move

    def prior_draw(self, rng):
        size, first, count, template = self.size, self.first, self.n_components, self.template
        least = mixture_move.LEAST_EXCESS
        chance = rng.uniform(least / (size + least), 1)
        excess = size * chance / (1 - chance)
        scale = (size + excess) * wishart(size, self.covariance / size, rng)
        precisions = wishart(size + excess, np.linalg.inv(scale), rng, (count,))
        means = np.tile(self.mean, (count, 1))
        if first:
            mean, precision = template.shared.draw(template.batch.observed_moments[None], rng)
            means[:, :first] = mean
            slopes = np.linalg.solve(precisions[:, first:, first:], precisions[:, first:, :first])
            precisions[:, :first, :first] = precision + precisions[:, :first, first:] @ slopes
        means = self.numbers_given_levels(means, self.mean, self.precision, rng)
        corrections = np.zeros((count, 0))
        if first:
            corrections = level_corrections(self.levels, first, means[None], precisions[None])[0]
            corrections = np.broadcast_to(corrections, (count, len(self.levels.values)))
        precisions, outliers = np.r_[precisions, template.outliers.precisions], template.outliers
        weights = rng.dirichlet(template.concentrations)
        return {
            "excess": excess,
            "scale": scale,
            "constants": np.log(weights) + 0.5 * np.linalg.slogdet(precisions)[1],
            "means": np.r_[means, outliers.means],
            "precisions": precisions,
            "corrections": np.r_[corrections, outliers.corrections],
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
            "excess": parts.excess[:, 0].copy(),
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
            level = parts.scale / (self.size + parts.excess[..., None])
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
        below = np.flatnonzero((rows[:, -1] < limit) & ~hidden[:, -1])
        bounds = np.tile([-np.inf, limit], (len(below), 1))
        censored = Censored(below, np.full(len(below), self.size - 1), bounds)
        hidden[below, -1] = True

        move = self.move(np.where(hidden, np.nan, rows), censored)
        move.shared, move.products = self.template.shared, []
        positions = move.layout.zeros(N_WALKERS)
        parts = move.layout.split(positions)
        for name, value in (truth | {"censored": rows[below, -1]}).items():
            getattr(parts, name)[:] = value
        before = self.quantities(parts, np.array([rows] * N_WALKERS))
        for _ in range(n_sweeps):
            move.update(positions, rng)
        completed = [
            censored.holding(move.batch, values).completed(entries)
            for values, entries in zip(parts.censored, parts.entries, strict=True)
        ]
        return before, self.quantities(parts, np.array(completed))


@pytest.mark.parametrize(
    ("problem", "options"),
    [
        ((3, 15), {}),
        ((3, 15), {"limit": 0.0}),
        ((starts.BLOCK_SIZE + 3, 80), {}),
    ],
    ids=["numbers", "censored", "two blocks"],
)
def test_sweeps_leave_the_posterior_invariant(problem, options):
    scores = drifts(partial(Problem(*problem).replicate, **options), 1000)
    assert scores.abs().max() < 4, scores


@pytest.mark.parametrize("is_held", [True, False])
def test_the_numbers_posterior_is_invariant_given_shared_embeddings(is_held):
    """Two steps are approximate here, and the test leaves out only what they touch.

    The scale's draw pulls its embeddings' part to their overall variance, but nothing later in the
    same sweep reads the scale. The shared Gaussian's draw ignores the prior of the components'
    means, so that prior is checked only while the shared Gaussian `is_held`.
    """
    problem = Problem(3, 60, [30, 20, 10])
    if is_held:
        held = np.array([[0.2, -0.1]]), np.array([[[1.2, 0.3], [0.3, 0.9]]])
        problem.template.shared.draw = lambda moments, rng: held
    scores = drifts(partial(problem.replicate, n_sweeps=1), 1000)
    assert scores.drop([] if is_held else ["means"]).abs().max() < 4, scores


def test_a_sampler_whose_means_are_too_sure_fails(monkeypatch):
    def narrow(precisions, linear, rng, draw=components.draw_normals):
        return draw(2 * precisions, 2 * linear, rng)

    monkeypatch.setattr(components, "draw_normals", narrow)
    assert drifts(Problem(3, 15).replicate, 200).abs().max() > 4


def test_a_sampler_that_gives_every_block_all_of_the_outliers_fails(monkeypatch):
    def generous(batch, mixture, blocks, *rest, draw=mixture_move.draw_rows):
        constants = mixture.constants.copy()
        constants[-starts.N_OUTLIER_COMPONENTS :] += np.log(len(blocks))
        return draw(batch, mixture._replace(constants=constants), blocks, *rest)

    monkeypatch.setattr(mixture_move, "draw_rows", generous)
    assert drifts(Problem(starts.BLOCK_SIZE + 3, 80).replicate, 50).abs().max() > 4
