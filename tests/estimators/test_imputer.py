import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pooled import correlated, pooled_coverage
from scipy import stats
from sklearn.datasets import load_wine
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.model_selection import GridSearchCV
from support import (
    COVARIANCE,
    MEAN,
    SCALES,
    conditional,
    fit_imputer,
    hide,
    mixed_frame,
    normal_table,
    nrmse,
)

from skbayes_latent import BayesianImputer


def curve(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, n_rows)
    return np.column_stack([x, 100 * (np.sin(2 * x) + 0.2 * rng.normal(size=n_rows))])


def test_one_component_finds_the_true_conditionals_when_gaps_depend_on_other_columns():
    X = normal_table(8000)
    X[X[:, 0] + np.random.default_rng(1).normal(size=8000) > 1, 1] = np.nan
    model, new = fit_imputer(X, n_components=1), hide(normal_table(40, seed=2), 0.4)
    filled, (lower, upper) = model.transform(new), model.imputation_interval(new)
    for i, row in enumerate(new):
        mean, covariance = conditional(MEAN, COVARIANCE, row)
        deviation, gaps = np.sqrt(np.diag(covariance)), np.isnan(row)
        # Four standard errors of a regression on 6,000 rows, at a leverage of ten.
        assert np.all(np.abs(filled[i, gaps] - mean) < 4 * np.sqrt(10 / 6000) * deviation)
        assert_allclose((upper - lower)[i, gaps], 2 * 1.96 * deviation, rtol=0.08)


@pytest.mark.parametrize("n_rows", [600, 20_000])
def test_the_mixture_follows_a_curve_with_honest_intervals(n_rows):
    model, new = fit_imputer(hide(curve(n_rows))), curve(1000, seed=3)
    asked = new * [1, np.nan]
    lower, upper = model.imputation_interval(asked, 0.9)
    assert np.std(model.transform(asked)[:, 1] - 100 * np.sin(2 * new[:, 0])) < 10
    assert 0.86 < np.mean(((lower < new) & (new < upper))[:, 1]) < 0.96


@pytest.mark.filterwarnings("ignore:.*Early stopping")
def test_beats_iterative_imputer_on_a_real_table():
    full = load_wine().data
    X = hide(full)
    peer = IterativeImputer().fit_transform(X)
    assert nrmse(fit_imputer(X).transform(X), full, X) < 0.97 * nrmse(peer, full, X)


def test_a_row_with_a_typo_is_not_filled_absurdly():
    rng = np.random.default_rng(0)
    width, depth = rng.lognormal(1.7, 0.2, 1500), rng.normal(60, 1.5, 1500)
    X = hide(np.column_stack([width, width * depth / 100, depth]))
    X[0] = 8.0, 1.4, np.nan
    assert 50 < fit_imputer(X).transform(X)[0, 2] < 65


def test_auto_takes_one_component_unless_the_table_supports_more():
    assert fit_imputer(hide(normal_table(15))).n_components_ == 1
    # So few cells can favour a mixture by chance.
    sizes = [fit_imputer(hide(normal_table(100, seed=seed))).n_components_ for seed in range(10)]
    assert sizes.count(1) >= 7
    assert fit_imputer(hide(normal_table(6000))).n_components_ == 1
    assert fit_imputer(hide(curve(6000))).n_components_ > 10


def test_score_is_a_density_that_grid_search_can_tune():
    model = fit_imputer(normal_table(4000), n_components=1)
    new = normal_table(300, seed=1)
    exact = stats.multivariate_normal.logpdf(new, MEAN, COVARIANCE).mean()
    assert model.score(new) == pytest.approx(exact, abs=0.05)

    skewed = fit_imputer(np.random.default_rng(0).gamma(3, 50, size=(300, 1)))
    grid = np.linspace(-300, 1500, 600)
    assert np.trapezoid(np.exp([skewed.score([[x]]) for x in grid]), grid) == pytest.approx(
        1, abs=0.02
    )

    search = GridSearchCV(BayesianImputer(random_state=0), {"n_components": [1, 8]}, cv=2)
    assert search.fit(hide(curve(300))).best_params_ == {"n_components": 8}


def test_a_typo_in_a_skewed_column_does_not_carry_its_row_away():
    full = np.exp(normal_table(300) / SCALES - MEAN / SCALES)
    imputer = BayesianImputer(random_state=0).fit(hide(full))
    rows = np.array([[value, np.nan, 1.0, 1.0] for value in (np.nan, 1e6)])
    for results in (imputer.transform(rows), imputer.imputation_interval(rows)[1]):
        assert results[1, 0] == 1e6
        assert results[1, 1] == pytest.approx(results[0, 1])
    assert max(each[1, 1] for each in imputer.sample_imputations(rows)) < 10 * full[:, 1].max()
    assert imputer.score(rows[1:]) < imputer.score(rows[:1]) - 100


@pytest.mark.parametrize("analysis", ["linear", "interaction"])
def test_pooled_intervals_cover(analysis):
    covered = pooled_coverage(analysis, 40, n_imputations=8)
    ours = covered.drop(columns=covered.filter(like="complete").columns).mean(axis=1)
    assert 0.95 - 3 * ours.sem() < ours.mean() < 1
    assert covered["intercept, complete"].mean() < 0.5


def test_y_is_ignored():
    X = hide(normal_table(60))
    with_y = BayesianImputer(random_state=0).fit_transform(X, np.arange(60))
    assert_array_equal(with_y, fit_imputer(X).transform(X))


@pytest.mark.parametrize("keep", [False, True])
def test_empty_columns_and_indicators_are_as_in_scikit_learn(keep):
    frame = pd.DataFrame(hide(normal_table(100)), columns=list("abcd")).assign(b=np.nan, d=1.0)
    options = {"add_indicator": True, "keep_empty_features": keep}
    ours = BayesianImputer(**options, min_value=[-np.inf, -np.inf, -0.995, -np.inf])
    peer = SimpleImputer(**options)
    if keep:
        filled, expected = ours.fit_transform(frame), peer.fit_transform(frame)
        assert (filled[:, 1] == 0).all()
    else:
        with pytest.warns(UserWarning, match="without any observed values.*'b'"):
            filled, expected = ours.fit_transform(frame), peer.fit_transform(frame)
    assert list(ours.get_feature_names_out()) == list(peer.get_feature_names_out())
    assert_array_equal(filled[:, -3:], expected[:, -3:])
    assert filled[frame["c"].isna(), 1 + keep].min() > -0.995
    assert ours.transform(frame.fillna(0.0)).shape == filled.shape


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_indicators_beside_levels(convert):
    frame = hide(mixed_frame())
    model = fit_imputer(convert(frame), add_indicator=True)
    filled = model.transform(convert(frame))
    assert list(filled.columns) == list(model.get_feature_names_out())
    assert_array_equal(filled["missingindicator_kind"], frame["kind"].isna())


def test_a_marker_in_an_integer_array():
    X = hide(normal_table(100)[:, [1, 3]].round() + 100)
    marked = np.nan_to_num(X).astype(int)
    filled = fit_imputer(marked, missing_values=0).transform(marked)
    assert_array_equal(filled, fit_imputer(X).transform(X))
    assert (filled % 1 != 0).any()


def test_a_text_marker():
    frame = hide(mixed_frame())[["size", "kind"]]
    marked = frame.astype(object).fillna("?")
    filled = fit_imputer(marked, missing_values="?").transform(marked)
    assert_array_equal(filled, fit_imputer(frame).transform(frame))


@pytest.mark.parametrize("n_components", [1, "auto"])
def test_bounds_truncate_rather_than_pile(n_components):
    X = hide(normal_table(300))
    gaps = np.isnan(X[:, 0])
    bounds = {"min_value": [0.5, None, None, None], "max_value": [2, np.inf, np.inf, np.inf]}
    model = fit_imputer(X, n_components=n_components, **bounds)
    results = [model.transform(X), *model.imputation_interval(X), *model.sample_imputations(X)]
    fills = np.array(results)[:, gaps, 0]
    assert fills.min() > 0.5
    assert fills.max() < 2
    assert_array_equal(results[0][~gaps, 0], X[~gaps, 0])


def test_a_bound_keeps_a_real_pile_and_whole_numbers():
    rng = np.random.default_rng(0)
    X = hide(np.column_stack([np.maximum(rng.normal(size=500), 0), rng.poisson(20, 500)]))
    draws = np.array(fit_imputer(X, min_value=[0, 18.5]).sample_imputations(X))
    assert np.mean(draws[:, np.isnan(X[:, 0]), 0] < 0.01) > 0.35
    counts = draws[:, np.isnan(X[:, 1]), 1]
    assert counts.min() == 19
    assert (counts % 1 == 0).all()


def test_bounds_hold_for_constant_and_empty_columns():
    X = np.array([[1.0, 3.0, np.nan], [2.0, np.nan, np.nan], [4.0, 3.0, np.nan]])
    assert_array_equal(
        fit_imputer(X, min_value=5, keep_empty_features=True).transform(X)[1], [2, 5, 5]
    )


def test_sample_posterior_draws_afresh_for_each_row_and_seed():
    X = hide(normal_table(100))
    model = fit_imputer(X, sample_posterior=True, n_components=1)
    assert not np.array_equal(
        model.transform(X), fit_imputer(X, sample_posterior=True, random_state=1).transform(X)
    )
    streamed = [model.transform([[0.002 * i, np.nan, np.nan, np.nan]])[0, 1] for i in range(60)]
    assert np.std(streamed) == pytest.approx(60, rel=0.35)


@pytest.mark.parametrize("declared", [["kind"], [1], [False, True], "kind"])
def test_categorical_features(declared):
    frame = mixed_frame()[["size", "kind"]]
    codes = frame["kind"].map({"ant": 10, "bee": 20, "cow": 70}).astype("Int64")
    gappy = hide(frame.assign(kind=codes))
    filled = fit_imputer(gappy, categorical_features=declared).transform(gappy)
    assert filled["kind"].dtype == "Int64"
    assert (filled["kind"] == codes)[gappy["kind"].isna() & gappy["size"].notna()].mean() > 0.9


def test_levels_in_arrays():
    gappy = hide(mixed_frame()[["size", "kind"]])
    assert_array_equal(
        fit_imputer(gappy.to_numpy()).transform(gappy.to_numpy()),
        fit_imputer(gappy).transform(gappy),
    )
    coded = gappy.assign(kind=gappy["kind"].map({"ant": 0.5, "bee": 2, "cow": 7})).to_numpy(float)
    filled = fit_imputer(coded, categorical_features=[1]).transform(coded)
    assert filled.dtype == float
    assert set(filled[:, 1]) == {0.5, 2, 7}


def test_a_table_of_levels_alone():
    rng = np.random.default_rng(0)
    kind = rng.integers(4, size=(400, 1))
    full = pd.DataFrame(np.where(rng.random((400, 5)) < 0.9, kind, rng.integers(4, size=(400, 5))))
    gappy = hide(full.astype("category"))
    filled = fit_imputer(gappy).transform(gappy)
    assert (filled.to_numpy() == full.to_numpy())[gappy.isna()].mean() > 0.85


def test_posterior_and_pickle_size():
    X = hide(np.exp(correlated(np.random.default_rng(0), 1000, 20)) ** 0.7)
    model = fit_imputer(X, n_components=24)
    assert len(pickle.dumps(model)) < 10e6
    posterior = fit_imputer(X[:100, :3], n_components=4, n_walkers=3, n_draws=5).posterior_
    assert posterior["precisions"].shape == (3, 5, 4 + 2, 3, 3)
    assert_allclose(posterior["weights"].sum(axis=-1), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "n_components"),
        ({"n_components": "many"}, "n_components"),
        ({"min_value": [0, 1]}, "one for each of the 4 columns"),
        ({"min_value": 1, "max_value": 0}, "below max_value"),
        ({"categorical_features": ["nope"]}, "'nope', which is no column"),
        ({"categorical_features": [True]}, "1 flags"),
        ({"missing_values": [0, 1]}, "one value"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit_imputer(normal_table(20), **options)
