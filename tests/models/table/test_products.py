"""Products: their evidence, their sampler's invariance, and what they do for inference."""

import numpy as np
import pytest
from invariance import drifts, encoded, held_gaussian_move, normal_rows, squared_distances
from pooled import correlated, hide_by_outcome, pooled_coverage

from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.pilot import run_pilot
from skbayes_latent.models.table import plan, products
from skbayes_latent.models.table.mixture import Mixture
from skbayes_latent.models.table.product_choice import find_evidence, pick_products

N_ROWS, SIZE = 30, 4
ROOT = (np.eye(SIZE) + 0.5 * np.tri(SIZE, k=-1)) * np.array([0.5, 1.0, 0.7, 1.5])[:, None]
MEAN, PRECISION = np.array([0.3, -0.5, 0.0, 1.0]), np.linalg.inv(ROOT @ ROOT.T)


def evidence_of(n_rows, size, strength, seed):
    rng = np.random.default_rng(seed)
    X = correlated(rng, n_rows, size)
    y = 0.3 * X.sum(axis=1) + strength * X[:, 1] * X[:, 4] + rng.normal(size=n_rows)
    table = encoded(np.column_stack([hide_by_outcome(rng, X, y), y / y.std()]))
    return find_evidence(run_pilot(table.batch, rng), table, is_mixture=False)


@pytest.mark.parametrize("seed", range(3))
def test_the_most_evidence_is_for_the_product_and_none_is_found_without_one(seed):
    evidence = evidence_of(1000, 8, 0.5, seed)
    assert np.unravel_index(evidence.argmax(), evidence.shape) == (8, 1, 4)
    assert evidence_of(1000, 8, 0, seed).max() < 7 < evidence.max()


def picked(rng):
    rows = rng.normal(size=(200, SIZE))
    evidence = np.where(np.triu(np.ones((SIZE,) * 3)), 0.0, -np.inf)
    return pick_products(evidence, rows, encoded(rows), SIZE, rng)


@pytest.mark.parametrize("seed", range(5))
def test_the_map_to_net_rows_has_a_jacobian_of_one(seed):
    rng = np.random.default_rng(seed)
    own = picked(rng)
    own.coef[:] = own.allowed * rng.normal(size=own.coef.shape) / 5
    rows = rng.normal(size=SIZE) + 0.05 * np.r_[np.eye(SIZE), -np.eye(SIZE)]
    rows[:, own.responses] -= own.offsets(rows)
    jacobian = (rows[:SIZE] - rows[SIZE:]) / 0.1
    assert np.abs(jacobian - np.eye(SIZE)).max() > 0.1
    assert np.linalg.det(jacobian) == pytest.approx(1, abs=1e-3)


def with_offsets(own, net):
    rows = net.copy()
    for _ in own.responses:  # Each pass settles one more response.
        rows[:, own.responses] = net[:, own.responses] + own.offsets(rows)
    return rows


def test_weights_are_ratios_of_normal_densities():
    rng = np.random.default_rng(0)
    own, rows, assumed = picked(rng), rng.normal(size=(50, SIZE)), rng.normal(size=(50, 3))
    own.coef[:] = own.allowed * rng.normal(size=own.coef.shape) / 10
    mixture = Mixture(np.zeros(1), MEAN[None], PRECISION[None], np.zeros((1, 0)))
    is_free, labels = rng.random((50, 3)) < 0.3, np.zeros(50, dtype=np.intp)
    weights, offsets = own.weigh(rows, assumed, is_free, labels, mixture, are_net=False)
    true, proposed = rows - MEAN, rows - MEAN
    true[:, own.responses] -= own.offsets(rows)
    proposed[:, own.responses] -= np.where(is_free, offsets, assumed)
    expected = squared_distances(proposed, PRECISION) - squared_distances(true, PRECISION)
    np.testing.assert_allclose(weights, expected / 2, atol=1e-3)


def replicate(rng):
    own = picked(np.random.default_rng(1))
    own = own._replace(basis=own.basis / 4)  # The Cauchy's tail would overflow three layers.
    for coef, allowed, response in zip(own.coef, own.allowed, own.responses, strict=True):
        variances = 1 / (PRECISION[response, response] * N_ROWS * rng.chisquare(1, len(coef)))
        coef[:] = allowed * rng.normal(0, np.sqrt(variances))
    rows = with_offsets(own, normal_rows(np.tile(MEAN, (N_ROWS, 1)), PRECISION, rng))
    table = encoded(np.where(rng.random(rows.shape) < 0.3, np.nan, rows))
    move, positions = held_gaussian_move(table, 1, MEAN, PRECISION, 1, SIZE)
    move.waiting, move.reference = [own], np.nan_to_num(table.batch.rows)
    parts = move.layout.split(positions)
    parts.coef[:], parts.entries[:] = own.coef, rows.take(table.batch.gap_places)
    parts.means[:], parts.precisions[:] = MEAN, PRECISION

    def quantities():
        now = own._replace(coef=parts.coef[0])
        net = table.batch.completed(parts.entries[0])
        size = np.abs(net).mean()
        net[:, own.responses] -= now.offsets(net)
        found = {"residuals": squared_distances(net - MEAN, PRECISION).mean(), "rows": size}
        found |= {f"response {i}": np.abs(each).sum() for i, each in enumerate(now.coef)}
        return {name: np.array([value]) for name, value in found.items()}

    before = quantities()
    for _ in range(4):
        move.update(positions, rng)
    return before, quantities()


@pytest.fixture
def held(monkeypatch):
    monkeypatch.setattr(one_gaussian, "update_gaussian", lambda *arguments: None)


def test_sweeps_leave_the_posterior_invariant(held):
    scores = drifts(replicate, 600)
    assert scores.abs().max() < 4, scores


def test_a_sampler_that_accepts_every_proposal_fails(held, monkeypatch):
    def blind(*arguments, weigh=products._weigh):
        return 0 * weigh(*arguments)

    monkeypatch.setattr(products, "_weigh", blind)
    with np.errstate(all="ignore"):  # Such a sampler can run away.
        assert drifts(replicate, 300).abs().max() > 4


def test_interactions_among_many_predictors_are_covered_and_are_not_without_products(monkeypatch):
    def covered(n_data_sets):
        return pooled_coverage("two interactions", n_data_sets, n_predictors=10, n_imputations=8)[
            ["x0 x1", "x4 x5"]
        ]

    assert covered(15).mean(axis=None) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 30)
    monkeypatch.setattr(plan, "count_factors", lambda batch: 0)
    assert covered(5).mean(axis=None) < 0.4
