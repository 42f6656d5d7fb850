"""The factor model of wide tables: exact conditionals, calibration, and the imputer on top."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.impute import KNNImputer

from skbayes_latent import BayesianImputer
from skbayes_latent.models.columns.encoding import describe_columns, indicator_encoding
from skbayes_latent.models.gaussian.factors import Factors
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive, gaps_of
from skbayes_latent.models.table.model import TableModel
from tests.support import conditional, hide, nrmse


def factor_table(n_rows, n_columns, seed=0, n_factors=4):
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(n_rows, n_factors)) @ rng.normal(size=(n_factors, n_columns))
    return common + rng.uniform(0.5, 2, n_columns) * rng.normal(size=common.shape)


def fitted(X, **arguments):
    imputer = BayesianImputer(random_state=0, **arguments).fit(X)
    assert "loadings" in imputer.posterior_
    return imputer


@pytest.fixture(scope="module")
def known():
    """A model of one draw, its mean and covariance in the table's units, and rows with gaps."""
    rng, flags = np.random.default_rng(0), np.zeros(9, dtype=bool)
    encoding = indicator_encoding(describe_columns(rng.normal(size=(50, 9)), flags), flags)
    draws = Factors(
        rng.normal(size=(1, 9)), rng.normal(size=(1, 9, 3)), rng.uniform(0.2, 1, (1, 9))
    )
    (mean, loadings, noise), units = draws.at(0), encoding.scales.units
    covariance = (loadings @ loadings.T + np.diag(noise)) * np.outer(units, units)
    rows = rng.normal(size=(3, 9))
    rows[0, [1, 4]] = rows[1, 2:] = rows[2, ::2] = np.nan
    model = Predictive(TableModel(encoding, draws, draws))
    return model, encoding.scales.origins + units * mean, covariance, rows


def test_means_intervals_and_densities_match_the_covariance_form(known):
    model, mean, covariance, rows = known
    exact = [conditional(mean, covariance, row) for row in rows]
    centres = np.concatenate([each[0] for each in exact])
    deviations = np.sqrt(np.concatenate([np.diag(each[1]) for each in exact]))
    assert_allclose(model.means(Query(rows)), centres)
    ends = stats.norm.ppf([[0.05], [0.95]], centres, deviations)
    assert_allclose(model.intervals(Query(rows), (0.05, 0.95)), ends, atol=1e-3)
    densities = [
        stats.multivariate_normal.logpdf(row[seen], mean[seen], covariance[np.ix_(seen, seen)])
        for row, seen in zip(rows, ~np.isnan(rows), strict=True)
    ]
    assert_allclose(model.log_densities(Query(rows)), densities, rtol=1e-6)


@pytest.mark.parametrize("route", ["draws", "common", "proposer"])
def test_draws_match_the_covariance_form(known, route):
    (model, mean, covariance, rows), n_draws = known, 4000
    query = Query(rows)
    if route == "proposer":
        gaps, rng = gaps_of(model.model, query), np.random.default_rng(0)
        gaps.keep_scores()
        proposals = (gaps.propose(model.packs, 0, rng)[2:] for _ in range(n_draws // 8))
        draws = np.vstack([gaps.decoded(*each, gaps.limits) for each in proposals])
    else:
        draws = (
            model.draws(query, n_draws, 0)
            if route == "draws"
            else model.common_draws(query, n_draws)
        )
    for index, row in enumerate(rows):
        centre, spread = conditional(mean, covariance, row)
        own = draws[:, np.nonzero(np.isnan(rows))[0] == index]
        white = np.linalg.solve(np.linalg.cholesky(spread), (own - centre).T)
        identity = np.eye(len(white))
        assert np.abs(white.mean(axis=1)).max() < 4 / np.sqrt(n_draws)
        assert np.all(np.abs(np.cov(white) - identity) < 4 * np.sqrt((1 + identity) / n_draws))


def test_common_draws_depend_on_their_row_alone(known):
    model, _, _, rows = known
    alone = [model.common_draws(Query(row[None]), 16) for row in rows]
    assert_allclose(np.hstack(alone), model.common_draws(Query(rows), 16))


@pytest.fixture(scope="module")
def wide():
    truth = factor_table(120, 500)
    X = hide(truth)
    return truth, X, fitted(X[:80])


@pytest.mark.parametrize("rows", [slice(80), slice(80, None)], ids=["fitted", "new"])
def test_intervals_cover(wide, rows):
    truth, X, imputer = wide
    lower, upper = imputer.imputation_interval(X[rows], level=0.8)
    covered = ((lower <= truth[rows]) & (truth[rows] <= upper))[np.isnan(X[rows])]
    assert abs(covered.mean() - 0.8) < 4 * np.sqrt(0.8 * 0.2 / len(covered))


def test_pooled_column_means_cover(wide):
    _, X, imputer = wide
    tables = np.array(imputer.sample_imputations(X[:80], 16))
    means = tables.mean(axis=1)
    # Against the means before cells were hidden, only the variance between completions counts.
    errors = (means.mean(axis=0) - wide[0][:80].mean(axis=0)) / means.std(axis=0, ddof=1)
    covered = np.abs(errors) < stats.t.ppf(0.95, 15) * np.sqrt(1 + 1 / 16)
    assert abs(covered.mean() - 0.9) < 4 * np.sqrt(0.9 * 0.1 / len(covered))


def test_fills_beat_neighbours(wide):
    truth, X, imputer = wide
    neighbours = KNNImputer().fit(X[:80]).transform(X)
    assert imputer.converged_
    assert nrmse(imputer.transform(X), truth, X) < 0.9 * nrmse(neighbours, truth, X)


def test_noise_is_filled_as_well_as_by_the_mean():
    truth = np.random.default_rng(0).normal(size=(60, 500))
    X = hide(truth)
    by_mean = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    assert nrmse(fitted(X).transform(X), truth, X) < 1.01 * nrmse(by_mean, truth, X)


def test_a_row_is_filled_alone_and_after_pickling(wide):
    _, X, imputer = wide
    X = np.vstack([X, np.full(500, np.nan)])
    filled = imputer.transform(X)
    assert np.isfinite(filled).all()
    for row in (0, 100, 120):
        assert_array_equal(imputer.transform(X[[row]]), filled[[row]])
    assert_array_equal(pickle.loads(pickle.dumps(imputer)).transform(X), filled)


def test_walkers_and_draws_shape_the_posterior_whatever_the_jobs():
    X = hide(factor_table(30, 450))
    one, two = (fitted(X, n_walkers=3, n_draws=2, n_jobs=n).posterior_ for n in (1, 2))
    assert one["loadings"].shape[:3] == one["mean"].shape == one["noise"].shape == (3, 2, 450)
    assert_array_equal(one["loadings"], two["loadings"])


def test_a_typo_leaves_the_other_fills(wide):
    truth, X, imputer = wide
    spoiled = X[:80].copy()
    spoiled[np.flatnonzero(~np.isnan(spoiled[:, 0]))[0], 0] = 1e9
    before = nrmse(imputer.transform(X[:80]), truth[:80], spoiled)
    assert nrmse(fitted(spoiled).transform(spoiled), truth[:80], spoiled) < 1.01 * before


def test_bounds_truncate():
    X = hide(factor_table(30, 450))
    low, high = np.nanmin(X, axis=0), np.nanmax(X, axis=0)
    imputer = fitted(X, min_value=low, max_value=high)
    drawn = imputer.sample_imputations(X, 2)
    for table in (imputer.transform(X), *imputer.imputation_interval(X), *drawn):
        assert np.all((low <= table) & (table <= high))
    assert np.mean((drawn[0] == high)[np.isnan(X)]) < 0.001


def test_every_kind_of_column_is_predicted_and_valid():
    numbers = factor_table(200, 450, n_factors=2)
    signal = np.linalg.svd(numbers, full_matrices=False)[0][:, 0] * np.sqrt(200)
    truth = pd.DataFrame(numbers).add_prefix("x")
    truth = truth.assign(
        kind=np.array(["ant", "bee", "cow"])[np.digitize(signal, [-0.5, 0.5])],
        many=pd.qcut(signal, 12, labels=list("abcdefghijkl")).astype(str),
        grade=pd.cut(signal, [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"]),
        large=pd.array(signal > 0, dtype="boolean"),
        count=np.round(np.exp(1 + signal)),
        constant=3.0,
    )
    X = hide(truth)
    imputer = fitted(X)
    drawn, (lower, upper) = imputer.sample_imputations(X, 1)[0], imputer.imputation_interval(X)
    for table in (imputer.transform(X), drawn):
        assert table.notna().all(axis=None)
        for name, least in {"kind": 0.5, "grade": 0.6, "large": 0.8, "constant": 1}.items():
            assert (table[name] == truth[name])[X[name].isna()].mean() >= least
        assert set(table["many"]) <= set(truth["many"])
    assert (drawn["count"] % 1 == 0).all()
    assert (drawn["count"] >= 0).all()
    assert (lower["grade"] <= upper["grade"]).all()


@pytest.mark.parametrize("arguments", [{"groups": 0}, {"n_components": 2}, {"max_value": 0.0}])
def test_what_needs_a_full_covariance_is_refused(arguments):
    X = hide(factor_table(12, 2100))
    X[:, 0] = np.arange(12) // 3
    with pytest.raises(ValueError, match="cannot take groups"):
        BayesianImputer(**arguments).fit(X)


def test_a_relation_that_the_factors_miss_is_kept():
    truth, rng = factor_table(200, 450), np.random.default_rng(2)
    truth[:, :10] = rng.normal(size=(200, 10))
    truth[:, -10:] = truth[:, :10] + 0.3 * rng.normal(size=(200, 10))
    X = hide(truth)
    imputer, has_partner = fitted(X), np.isnan(X[:, -10:]) & ~np.isnan(X[:, :10])
    errors = (imputer.transform(X) - truth)[:, -10:][has_partner]
    assert errors.std() < 0.45  # The best is 0.3, and factors alone leave 1.
    lower, upper = imputer.imputation_interval(X, level=0.8)
    covered = ((lower <= truth) & (truth <= upper))[:, -10:][has_partner]
    assert covered.mean() > 0.8 - 4 * np.sqrt(0.8 * 0.2 / len(covered))
    drawn = imputer.sample_imputations(X, 1)[0]
    assert np.corrcoef(drawn[:, -10:][has_partner], truth[:, :10][has_partner])[0, 1] > 0.85


@pytest.mark.parametrize("kind", ["flags", "counts"])
def test_draws_keep_the_mean_of_piled_columns(kind):
    rng, numbers = np.random.default_rng(0), factor_table(100, 450)
    X = hide(1.0 * (numbers > 4 if kind == "flags" else rng.poisson(np.exp(0.3 * numbers - 1))))
    gaps, imputer = np.isnan(X), fitted(X)
    truth = 1.0 * (numbers > 4) if kind == "flags" else np.exp(0.3 * numbers - 1)
    errors = (imputer.sample_imputations(X, 1)[0] - truth)[gaps]
    assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(len(errors))
