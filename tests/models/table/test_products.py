"""The mixture's product term: its score test, its algebra, and what it does for inference."""

import numpy as np
import pytest
from pooled import correlated, hide_by_outcome, pooled_coverage

from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.pilot import run_pilot
from skbayes_latent.models.table.products import Products, product_scores


def scores_of(n_rows, size, strength, seed):
    rng = np.random.default_rng(seed)
    X = correlated(rng, n_rows, size)
    y = 0.3 * X.sum(axis=1) + strength * X[:, 1] * X[:, 4] + rng.normal(size=n_rows)
    rows = np.column_stack([hide_by_outcome(rng, X, y), y / y.std()])
    return product_scores(run_pilot(Batch.of(rows), 12, rng))


@pytest.mark.parametrize(("n_rows", "size"), [(400, 8), (6000, 30)])
def test_scores_are_standard_normal_without_a_product(n_rows, size):
    scores = np.array([scores_of(n_rows, size, 0, seed) for seed in range(160 // size)])
    spreads = [np.sqrt(np.mean(each[each != 0] ** 2)) for each in scores]
    assert 0.85 < np.mean(spreads) < 1.1


@pytest.mark.parametrize("seed", range(3))
def test_the_highest_score_is_the_product(seed):
    scores = np.abs(scores_of(1000, 8, 0.5, seed))
    assert np.unravel_index(scores.argmax(), scores.shape) == (8, 1, 4)


def test_the_shear_is_the_linear_map_that_it_reports():
    rng = np.random.default_rng(0)
    products = Products(
        np.array([0, 1, 2, 3, 0, 1, 2, 3]),
        np.array([[1, 0, 0, 0, 2, 2, 3, 1], [2, 3, 1, 2, 2, 3, 3, 1]]).T,
    )
    groups = rng.normal(size=(3, 30, 4)) * [1, 3, 0.2, 1] + rng.normal(size=(3, 1, 4))
    means, centred = groups.mean(axis=1), groups - groups.mean(axis=1, keepdims=True)
    scatters = np.tile(centred.mT @ centred, (8, 1, 1, 1))
    slopes = products.slopes(
        scatters, np.full((8, 3), 30.0), np.tile(means, (8, 1, 1)), np.tile(np.eye(4), (8, 1, 1))
    )
    products.shear(slopes, scatters)
    for walker, k in np.ndindex(8, 3):
        assert set(np.flatnonzero(slopes[walker, k])) == set(products.pair[walker])
        rows = centred[k].copy()
        rows[:, products.response[walker]] -= rows @ slopes[walker, k]
        np.testing.assert_allclose(scatters[walker, k], rows.T @ rows, atol=1e-9)

    precisions = np.linalg.inv(scatters)
    products.unshear(slopes, precisions)
    np.testing.assert_allclose(precisions, [np.linalg.inv(centred.mT @ centred)] * 8)


def test_interactions_among_many_predictors_are_covered_and_one_gaussian_misses_them():
    mixture, gaussian = (
        pooled_coverage("two interactions", n, n_predictors=10, n_components=k)[["x0 x1", "x4 x5"]]
        for n, k in [(20, "auto"), (10, 1)]
    )
    assert mixture.mean(axis=None) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / mixture.size)
    assert gaussian.mean(axis=None) < 0.4
