import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import hide, normal_table

from skbayes_latent.models.columns.relations import find_relations
from skbayes_latent.models.columns.scales import Scales
from skbayes_latent.models.columns.shapes import Shape


def learned(full, share=0.2):
    gappy = hide(full, share)
    shapes = [Shape.of(cells, False) for cells in gappy.T]
    scales = Scales.straight(shapes)
    covariance = np.cov(scales.standardise(full, scales.every).T) + 1e-4 * np.eye(len(shapes))
    return find_relations(scales.standardise(gappy, scales.every), covariance), scales


def with_sums(n_rows=200):
    """Columns 4 and 5 follow from 0, 1 and 3. Column 2 is in no relation."""
    X = normal_table(n_rows)
    return np.c_[X, X[:, 1] - 20 * X[:, 0] + 7, 1.8 * X[:, 3] + 32]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_relations_are_found_with_only_their_own_columns(dtype):
    relations, scales = learned(with_sums().astype(dtype).astype(float))
    assert [list(np.flatnonzero(each)) for each in relations.slopes] == [[0, 1, 4], [3, 5]]
    new = scales.standardise(with_sums(500), scales.every)
    assert_allclose(new @ relations.slopes.T + relations.offsets, 0, atol=1e-5)


def test_a_close_relation_and_one_that_a_row_breaks_are_not_exact():
    full = with_sums()
    full[:, 4] += 0.05 * np.random.default_rng(0).normal(size=200)
    full[17, 5] += 1
    assert not learned(full, 0)[0].involved.any()


def test_a_table_with_no_more_rows_than_columns_has_none():
    assert not learned(np.random.default_rng(0).normal(size=(8, 12)), 0)[0].involved.any()


def test_restoring_moves_only_gaps_and_reports_those_that_are_determined():
    relations, scales = learned(with_sums())
    full = with_sums(3)
    gaps = np.array([[1, 0, 1, 0, 0, 1], [1, 1, 0, 1, 0, 1], [0, 0, 0, 0, 0, 0]], dtype=bool)
    rows = full + gaps * 0.3 * scales.units
    determined = relations.restore(rows, gaps, scales, rounded=False)
    assert_array_equal(np.argwhere(determined), [[0, 0], [0, 5]])
    assert_array_equal(rows[~gaps], full[~gaps])
    assert_allclose(rows[determined], full[determined])
    assert_allclose(rows[:, 4:], np.c_[rows[:, 1] - 20 * rows[:, 0] + 7, 1.8 * rows[:, 3] + 32])


@pytest.mark.parametrize("totals", [[[1, 1, 1, 1]], [[1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 1]]])
def test_rounded_counts_stay_counts_and_add_up(totals):
    rng = np.random.default_rng(0)
    parts = rng.poisson([0.5, 2, 9, 1], (2000, 4)).astype(float)
    full = np.c_[parts, parts @ np.transpose(totals)]
    (relations, scales), gaps = learned(full), rng.random(full.shape) < 0.5
    rows = np.where(gaps, np.clip(full + rng.normal(0, 2, full.shape), *scales.limits.T), full)
    relations.restore(rows, gaps, scales, rounded=True)
    assert_array_equal(rows, np.abs(rows.round()))
    assert_array_equal(rows[:, 4:], rows[:, :4] @ np.transpose(totals))


def test_a_relation_overrules_a_limit_that_the_observed_cells_break():
    parts = np.random.default_rng(0).gamma(2, size=(100, 2))
    relations, scales = learned(np.c_[parts, parts.sum(axis=1)])
    rows = np.array([[1.0, 5.0, 3.0]])
    relations.restore(rows, np.array([[True, False, False]]), scales, rounded=True)
    assert_allclose(rows, [[-2, 5, 3]])
