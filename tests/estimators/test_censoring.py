"""Gaps that are known to lie beyond a limit."""

import numpy as np
import pandas as pd
import pytest
from pooled import censored_study
from scipy import stats
from studies import assert_sound
from support import fit_imputer


def assay(n_rows, seed):
    """Return a table, and the mean of each row's `score`, whose noise has a deviation of 30."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n_rows)
    return pd.DataFrame({"x": x / 100, "score": 40 * x + 30 * rng.normal(size=n_rows)}), 40 * x


def assert_spread_as(drawn, true):
    """Compare with the hidden values. An extrapolated fit doubles their own standard errors."""
    assert abs(drawn.mean() - true.mean()) < 4 * 2 * stats.sem(true)
    assert abs(drawn.std() / true.std() - 1) < 4 * 2 / np.sqrt(2 * len(true))


@pytest.mark.parametrize(("share", "n_rows"), [(0.2, 300), (0.45, 400)])
def test_a_predictor_below_a_detection_limit(share, n_rows):
    assert_sound(censored_study(share, n_rows), 6)


@pytest.mark.parametrize("n_components", [1, "auto"])
def test_values_above_a_ceiling(n_components):
    full = assay(1200, seed=1)[0]
    hidden = full["score"] > 25
    gappy = full.assign(score=full["score"].mask(hidden))
    model = fit_imputer(gappy, min_value={"score": 25}, n_components=n_components)
    drawn = np.array([each["score"][hidden] for each in model.sample_imputations(gappy, 16)])
    assert drawn.min() > 25
    assert_spread_as(drawn, full["score"][hidden])
    lower, upper = (end["score"][hidden] for end in model.imputation_interval(gappy, 0.8))
    assert 0.7 < full["score"][hidden].between(lower, upper).mean() < 0.9


def test_a_skewed_concentration_below_its_limit():
    full = assay(800, seed=2)[0].eval("score = exp(score / 40)")
    hidden = full["score"] < 0.4
    gappy = full.assign(score=full["score"].mask(hidden))
    model = fit_imputer(gappy, min_value={"score": 0}, max_value={"score": 0.4})
    drawn = np.array([each["score"][hidden] for each in model.sample_imputations(gappy, 16)])
    assert 0 < drawn.min() < drawn.max() < 0.4
    assert_spread_as(np.log(drawn), np.log(full["score"][hidden]))


def test_a_limit_that_differs_by_row():
    full, centres = assay(1000, seed=3)
    full["limit"] = np.random.default_rng(3).choice([-50.0, -20.0, 5.0], 1000)
    hidden = full["score"] < full["limit"]
    gappy = full.assign(score=full["score"].mask(hidden))
    model = fit_imputer(gappy, max_value={"score": "limit"})
    drawn = np.array([each["score"] for each in model.sample_imputations(gappy, 16)])[:, hidden]
    assert np.all(drawn < full["limit"][hidden].to_numpy())
    assert_spread_as(drawn, full["score"][hidden])
    best = stats.truncnorm.mean(-np.inf, (full["limit"] - centres) / 30, centres, 30)
    errors = [
        np.std((each - full["score"])[hidden]) for each in (model.transform(gappy)[:, 1], best)
    ]
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.parametrize("limit", [60, 100])
def test_a_bound_far_in_the_tail_is_met_from_either_side(limit):
    full = assay(400, seed=4)[0]
    row, fills = pd.DataFrame({"x": [0.0], "score": [np.nan]}), []
    for sign, name in [(1, "min_value"), (-1, "max_value")]:
        model = fit_imputer(
            sign * full, n_components=1, n_walkers=64, **{name: {"score": sign * 3 * limit}}
        )
        drawn = [each["score"][0] for each in model.sample_imputations(row, 64)]
        fills.append(sign * np.array([model.transform(row)[0, 1], np.mean(drawn)]) - 3 * limit)
    # So far out, the excess is about exponential with a mean of variance / distance.
    assert np.all((np.array(fills) / (300 / limit) > 0.3) & (np.array(fills) / (300 / limit) < 3))


def test_a_series_of_bounds_is_matched_by_name():
    gappy = assay(150, seed=5)[0]
    gappy.loc[::4, "x"] = np.nan
    bounds = pd.Series({"score": 500.0, "x": 0.1})
    assert (
        np.abs(fit_imputer(gappy, max_value=bounds, min_value=-bounds).transform(gappy)[:, 0]).max()
        < 0.1
    )


def test_a_column_that_is_mostly_censored():
    full = assay(1500, seed=6)[0].eval("score = score - 200")
    hidden = full["score"] < -170
    gappy = full.assign(score=full["score"].mask(hidden))
    drawn = fit_imputer(gappy, max_value={"score": -170}).sample_imputations(gappy, 16)
    assert_spread_as(np.array([each["score"][hidden] for each in drawn]), full["score"][hidden])


def test_rows_in_which_every_cell_is_censored_count():
    full = assay(1000, seed=7)[0]
    hidden = full < [-0.003, -15]
    model = fit_imputer(full.mask(hidden), max_value=[-0.003, -15])
    drawn = np.array([each["score"] for each in model.sample_imputations(full.mask(hidden), 16)])
    assert_spread_as(drawn[:, hidden["score"]], full["score"][hidden["score"]])


def test_amounts_below_a_detection_limit_keep_their_logarithm():
    rng = np.random.default_rng(9)
    full = rng.gamma(2, size=(1000, 1)) + rng.normal(size=(1000, 2)) * [0, 1]
    gappy = np.where(full < [1.5, -np.inf], np.nan, full)
    model = fit_imputer(gappy, min_value=[0, -np.inf], max_value=[1.5, np.inf])
    assert np.array(model.sample_imputations(gappy, 40))[..., 0].min() > 0


def test_counts_too_small_to_report():
    rng = np.random.default_rng(8)
    size = rng.normal(size=2000)
    cases = rng.poisson(np.exp(2 + 0.4 * size))
    gappy = np.c_[size, np.where(cases < 5, np.nan, cases)]
    model = fit_imputer(gappy, min_value=[-np.inf, 0], max_value=[np.inf, 4])
    drawn = np.array(model.sample_imputations(gappy, 16))[:, cases < 5, 1]
    assert set(drawn.ravel()) <= set(range(5))
    assert_spread_as(drawn, cases[cases < 5])
