"""The move for one component leaves its posterior invariant."""

import numpy as np
from invariance import drifts, encoded, normal_rows, squared_distances, wishart
from support import COVARIANCE, SCALES

from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.table.gaussian_move import GaussianMove, centre_of

N_ROWS, SIZE, LIMIT = 9, 3, 12.0


def quantities(parts, rows):
    """`rows` is shaped (walker, row, dimension)."""
    precision, offsets = parts.precision, rows - parts.mean[:, None]
    return {
        "excess": parts.excess[:, 0].copy(),
        "level": (parts.scale / (SIZE + parts.excess))[:, 0],
        "determinant": np.linalg.slogdet(precision / parts.scale[..., None])[1],
        "correlation": precision[:, 0, 2] ** 2 / (precision[:, 0, 0] * precision[:, 2, 2]),
        "mean's prior": squared_distances(parts.mean, precision),
        "mean's error": squared_distances(offsets.mean(axis=1), precision),
        "residuals": squared_distances(offsets, precision[:, None]).sum(axis=1),
    }


def replicate(rng):
    excess = np.inf
    while excess > LIMIT:
        excess = SIZE * np.exp(rng.logistic())
    scale = (SIZE + excess) * rng.gamma(one_gaussian.LEVEL_SHAPE, 1 / one_gaussian.LEVEL_SHAPE)
    precision = wishart(SIZE + excess, np.eye(SIZE) / scale, rng)
    mean = normal_rows(np.zeros(SIZE), one_gaussian.PRIOR_WEIGHT * precision, rng)
    rows = normal_rows(np.tile(mean, (N_ROWS, 1)), precision, rng)
    hidden = rng.random(rows.shape) < np.where(rows[:, :1] > np.median(rows[:, 0]), 0.6, 0.2)
    batch = Batch.of(np.where(hidden & [False, True, True], np.nan, rows))

    move = GaussianMove(encoded(batch.rows), 1)
    move.batch, move.limit, positions = batch, LIMIT, move.layout.lane_zeros()
    parts = move.layout.split(positions)
    parts.excess[:], parts.scale[:], parts.mean[:], parts.precision[:] = (
        excess,
        scale,
        mean,
        precision,
    )
    before = quantities(parts, rows[None])
    for _ in range(6):
        move.update(positions, rng)
    return before, quantities(parts, np.array([batch.completed(each) for each in parts.entries]))


def test_sweeps_leave_the_posterior_invariant():
    scores = drifts(replicate, 2000)
    assert scores.abs().max() < 4, scores


def test_a_sampler_that_counts_two_rows_twice_fails(monkeypatch):
    def overconfident(gaussian, moments, limit, rng, update=one_gaussian.update_gaussian):
        update(gaussian, moments * (1 + 2 / N_ROWS), limit, rng)

    monkeypatch.setattr(one_gaussian, "update_gaussian", overconfident)
    assert drifts(replicate, 1000).abs().max() > 4


def test_the_centre_of_many_rows_is_their_mean_and_precision():
    n_rows, mean = 10_000, np.array([0.1, -0.2, 0.0, 0.3])
    covariance = COVARIANCE / np.outer(SCALES, SCALES) * np.outer([1, 2, 0.5, 1], [1, 2, 0.5, 1])
    moments = np.outer([1, *mean], [1, *mean]) + np.pad(covariance, (1, 0))
    found, precision = centre_of(n_rows * moments, np.random.default_rng(0))
    np.testing.assert_allclose(found, mean, atol=1e-12)
    # One draw would be off by about a standard error, and the centre averages many.
    assert np.abs(np.linalg.eigvals(precision @ covariance) - 1).max() < np.sqrt(2 / n_rows)
