import emcee
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from support import (
    COVARIANCE,
    MEAN,
    assert_agrees,
    conditional,
    hide,
    mixed_frame,
    normal_table,
    z_scores,
)

from skbayes_latent import BayesianImputer, BayesianMissingRegressor

COEF = np.array([1.0, 0.02, -50.0, 0.0])


def fit(X, y, **options):
    return BayesianMissingRegressor(random_state=0, **options).fit(X, y)


def linear(n_rows, seed=0, noise=0.5):
    X = normal_table(n_rows, seed)
    return X, 3 + X @ COEF + noise * np.random.default_rng(seed + 9).normal(size=n_rows)


def test_predictions_integrate_the_gaps_out():
    X, y = linear(6000)
    model, new = fit(hide(X), y), hide(normal_table(30, seed=3), 0.4)
    mean, deviation = model.predict(new, return_std=True)
    lower, upper = model.predict_interval(new)
    for i, row in enumerate(new):
        gaps, (centre, covariance) = np.isnan(row), conditional(MEAN, COVARIANCE, row)
        exact = np.sqrt(0.25 + COEF[gaps] @ covariance @ COEF[gaps])
        expected = 3 + np.nansum(row * COEF) + centre @ COEF[gaps]
        assert abs(mean[i] - expected) < 4 * np.sqrt(10 / 3000) * exact
        assert_allclose([deviation[i], (upper[i] - lower[i]) / 3.92], exact, rtol=0.06)
    assert_allclose(model.predict(new), mean)
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)


def test_y_narrows_the_cells_only_when_passed():
    X, y = linear(300, noise=0.1)
    X[:50, 1] = np.nan
    model = fit(X, y)
    (low, high), (low_y, high_y) = model.imputation_interval(X), model.imputation_interval(X, y=y)
    assert np.all((high_y - low_y)[:50, 1] < 0.3 * (high - low)[:50, 1])
    assert_allclose(model.imputation_interval(X, y=np.full(300, np.nan))[0], low, rtol=1e-4)
    assert_array_equal(
        BayesianMissingRegressor(random_state=0).fit_transform(X, y), model.transform(X)
    )


@pytest.mark.parametrize("first", [None, BayesianMissingRegressor, BayesianImputer])
def test_a_y_of_noise_never_leaks(first):
    rng = np.random.default_rng(0)
    X, y = hide(rng.normal(size=(200, 5)), 0.5), rng.normal(size=200)
    model = BayesianMissingRegressor(random_state=0)
    if first:
        model = make_pipeline(first(random_state=0), Ridge())
        assert model.fit(X, y).score(X, y) < 0.1
    assert cross_val_score(model, X, y, cv=4).mean() <= 0


def test_rows_without_y_inform_the_predictors():
    X, y = linear(400)
    y[40:] = np.nan
    X[40:, 0] += 1.0
    model = fit(X, y)
    assert model.transform(np.full((1, 4), np.nan))[0, 0] == pytest.approx(X[:, 0].mean(), abs=0.02)
    assert np.all(np.abs(model.coef_ - COEF) < 4 * model.summary()["sd"].iloc[1:-1])
    assert model.score(X, y) == model.score(X[:40], y[:40])


@pytest.mark.parametrize("prior", ["auto", "ridge", "flat"])
@pytest.mark.parametrize("share", [0, 0.2])
def test_an_exact_line_and_a_constant(prior, share):
    X, y = linear(100, noise=0)
    exact, level = (
        fit(hide(X, share), y, prior=prior),
        fit(hide(X, share), np.full(100, 7.0), prior=prior),
    )
    assert_allclose(exact.predict(X), y, atol=1e-4)
    assert exact.noise_std_ < 1e-4
    assert_allclose(level.predict(hide(X)), 7, atol=1e-4)


@pytest.mark.parametrize("formula", [None, "x0 * x1"])
def test_an_exact_relation_among_skewed_columns_with_gaps(formula):
    X = np.random.default_rng(0).lognormal(size=(100, 2))
    y = X @ [2, 1] + (X.prod(axis=1) if formula else 0)
    assert_allclose(fit(hide(X), y, formula=formula).predict(X), y, atol=1e-3)


def test_a_frame_with_levels_matches_least_squares():
    frame = mixed_frame()[["size", "kind", "large"]].astype({"large": bool})
    y = frame["size"] + 2 * (frame["kind"] == "cow") + np.random.default_rng(1).normal(size=300)
    ours = fit(frame, y, prior="flat").summary()
    exact = smf.ols("y ~ size + kind + large", frame.assign(y=y)).fit()
    names = {"Intercept": "intercept"} | {n: n.replace("T.", "") for n in exact.params.index[1:]}
    assert list(ours.index) == [
        "intercept",
        "size",
        "kind[bee]",
        "kind[cow]",
        "large[True]",
        "noise_std",
    ]
    errors = (ours["mean"] - exact.params.rename(names)) / ours["sd"] * np.sqrt(ours["ess"])
    assert errors.abs().max() < 4

    gappy = fit(hide(frame), y).summary().iloc[1:-1]
    assert np.all(np.abs(gappy["mean"] - [1, 0, 2, 0]) < 4 * gappy["sd"])


def test_collinear_columns_share_their_effect_or_are_refused():
    X, y = linear(200)
    doubled = hide(np.column_stack([X, X[:, 0]]), 0.1)
    model = fit(doubled, y)
    assert model.coef_[0] + model.coef_[4] == pytest.approx(1, abs=0.25)
    with pytest.raises(ValueError, match="collinear"):
        fit(doubled, y, prior="flat")


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(340, 3))
    X = hide(factors @ rng.normal(size=(3, 60)) + rng.normal(size=(340, 60)), 0.1)
    y = factors[:, 0] + 0.3 * rng.normal(size=340)
    model = fit(X[:40], y[:40])
    lower, upper = model.predict_interval(X[40:])
    assert model.score(X[40:], y[40:]) > 0.7
    assert np.mean((lower < y[40:]) & (y[40:] < upper)) > 0.88
    with pytest.raises(ValueError, match="Use prior='auto'"):
        fit(X[:40], y[:40], prior="flat")


def test_a_column_of_ones_serves_as_the_intercept():
    X, y = linear(100)
    own = fit(np.column_stack([np.full(100, 2.0), hide(X)]), y, fit_intercept=False)
    usual = fit(hide(X), y)
    assert own.intercept_ == 0
    assert_allclose(own.coef_, [usual.intercept_ / 2, *usual.coef_])


def test_an_empty_column_changes_nothing():
    X, y = linear(100)
    with pytest.warns(UserWarning, match=r"coefficient of zero: \[4\]"):
        model = fit(np.column_stack([X, np.full(100, np.nan)]), y)
    assert_allclose(model.coef_, [*fit(X, y).coef_, 0])


def test_a_far_row_is_data_and_is_never_left_out():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(200, 2))
    X[7] *= 300
    y = X @ [2, 1] + rng.normal(size=200)
    model = fit(X, y)
    exact = sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(model.predict(X[7:8]), exact.fittedvalues[7], atol=0.5)
    assert model.score(X, y) > 0.99


NOISES = {
    "normal": lambda x, rng: rng.normal(size=len(x)),
    "heavy": lambda x, rng: rng.standard_t(3, len(x)),
    "skewed": lambda x, rng: rng.exponential(size=len(x)),
    "uneven": lambda x, rng: np.exp(0.7 * x) * rng.normal(size=len(x)),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("formula", [None, "."], ids=["plain", "formula"])
def test_auto_agrees_with_least_squares_and_its_sandwich(noise, formula):
    X, line = linear(600, noise=0)
    y = line + NOISES[noise](X[:, 0], np.random.default_rng(2))
    exact = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC3")
    model = fit(X, y, formula=formula)
    assert_agrees(model.summary().iloc[:-1], exact.params, exact.bse)
    assert abs(model.noise_std_ - exact.scale**0.5) < 0.3 * model.posterior_["noise_std"].std()


def test_prediction_intervals_follow_uneven_noise():
    X, line = linear(3000, noise=0)
    y = line + NOISES["uneven"](X[:, 0], np.random.default_rng(2))
    lower, upper = fit(X[:1000], y[:1000]).predict_interval(X[1000:], 0.9)
    covered, large = (lower < y[1000:]) & (y[1000:] < upper), X[1000:, 0] > 0
    for half in (covered[large], covered[~large]):
        assert abs(half.mean() - 0.9) < 4 * np.sqrt(0.09 / len(half) + 0.09 / 500)


def towns():
    """One town of 2 rows and one of 60 lie equally far above four others."""
    rng = np.random.default_rng(0)
    town = np.repeat(list("abcdef"), [60, 60, 60, 60, 60, 2])
    noise = pd.Series(rng.normal(size=len(town)))
    x = rng.normal(size=len(town))
    y = np.isin(town, ["e", "f"]) + 0.3 * x + noise - noise.groupby(town).transform("mean")
    return pd.DataFrame({"town": town, "x": x}), y


def test_two_rows_a_term_give_least_squares_for_rare_levels_too():
    X, y = towns()
    table, exact = fit(X, y).summary(), smf.ols("y ~ town + x", X.assign(y=y)).fit()
    errors = (table["mean"][:-1] - exact.params.to_numpy()) / table["sd"] * np.sqrt(table["ess"])
    assert errors.abs().max() < 4


@pytest.mark.parametrize(("n_rows", "shrinks"), [(41, False), (39, True)])
def test_below_two_rows_a_term_it_shrinks_and_says_so(n_rows, shrinks):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20))
    y = X.sum(axis=1) / 5 + rng.normal(size=n_rows)
    model, exact = fit(X, y), sm.OLS(y, sm.add_constant(X)).fit().params[1:]
    table, share = model.summary(), model.coef_ @ exact / (exact @ exact)
    assert ("shrunk" in table) == shrinks
    assert share < 0.8 if shrinks else abs(share - 1) < 0.04
    if shrinks:
        assert list(table.index[table["shrunk"]]) == list(model.coef_names_)


@pytest.mark.parametrize("share", [0, 0.2])
def test_no_answer_depends_on_the_reference_level_or_the_order_of_columns(share):
    X, y = towns()
    X["x"] = hide(X["x"].to_numpy(), share)
    other = X[["x", "town"]].astype({"town": pd.CategoricalDtype(list("fedcba"))})
    first, second = (fit(each, y).summary() for each in (X, other))
    second.loc["town[a]", "mean"] *= -1
    same = ["x", "noise_std"]
    assert (
        z_scores(
            first.loc[[*same, "town[f]"]].set_axis(range(3)),
            second.loc[[*same, "town[a]"]].set_axis(range(3)),
        ).max()
        < 4
    )


@pytest.mark.parametrize("derive", [lambda a, b: a * b, lambda a, b: 3 * (a - 1) ** 2 + 5])
def test_a_product_column_with_gaps_is_not_silent(derive):
    X, y = linear(200)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "made": derive(X[:, 0], X[:, 1]).round(3)})
    fit(frame, y)  # Without gaps it is just a predictor.
    with pytest.warns(UserWarning, match="'made' is tied to the product of 'a'"):
        fit(hide(frame), y)


def test_short_runs_warn_and_stock_moves_refuse_large_tables():
    X, y = linear(200)
    with pytest.warns(ConvergenceWarning, match="Refit with n_draws"):
        assert fit(X, y, n_walkers=3, n_draws=20).posterior_["coef"].shape == (3, 20, 4)
    with pytest.raises(ValueError, match="stock moves cannot sample"):
        fit(hide(X), y, moves=emcee.moves.StretchMove())


def test_summary_and_arviz_agree():
    import arviz

    X, y = linear(100)
    model = fit(pd.DataFrame(hide(X), columns=list("abcd")), y, n_walkers=8)
    table, data = model.summary(0.8), model.to_arviz()
    assert list(table) == ["mean", "sd", "lower", "upper", "ess", "r_hat"]
    assert_allclose(data.posterior["coef"].sel(feature="c").mean(), table.loc["c", "mean"])
    assert_allclose(arviz.ess(data)["coef"], table["ess"].iloc[1:-1], rtol=0.02)
    assert np.mean(model.posterior_["noise_std"] < table["lower"].iloc[-1]) == pytest.approx(
        0.1, abs=1e-3
    )


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.arange(19.0), "20 rows, but y has 19"),
        (np.full(20, np.nan), "3 known values"),
        ([np.inf] * 20, "infinity"),
        (["yes", "no"] * 10, "'yes' is not one"),
        (np.ones((20, 2)), "1d array"),
    ],
)
def test_a_bad_y_is_named(y, message):
    with pytest.raises(ValueError, match=message):
        fit(normal_table(20), y)
