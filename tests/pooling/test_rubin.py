import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from skbayes_latent import pool


def test_the_reference_values():
    row = pool([13, 14, 15, 16, 17], [3, 4, 5, 6, 7]).iloc[0]
    assert_allclose([row["estimate"], row["std_error"] ** 2, row["df"]], [15, 8, 28.444], rtol=2e-5)


# From mice 3.15: r <- pool.scalar(c(1.2, .7, 1.9, 1.1), c(.2, .25, .18, .3), n = df + 1, k = 1),
# then r$t, r$df, r$fmi, r$qbar - qt(.975, r$df) * sqrt(r$t) and 2 * pt(-r$qbar / sqrt(r$t), r$df).
@pytest.mark.parametrize(
    ("df_complete", "expected"),
    [
        (np.inf, [0.543958333, 9.15066409, 0.642931315, -0.439242715, 0.130537855]),
        (200, [0.543958333, 8.25790337, 0.648510424, -0.466558028, 0.134123047]),
        (12, [0.543958333, 2.99182834, 0.715246011, -1.12579746, 0.195558694]),
    ],
)
def test_matches_mice(df_complete, expected):
    row = pool([1.2, 0.7, 1.9, 1.1], [0.2, 0.25, 0.18, 0.3], df_complete).iloc[0]
    ours = [row["std_error"] ** 2, *row[["df", "fraction_missing_info", "lower", "p_value"]]]
    assert_allclose(ours, expected, rtol=1e-7)


def test_variances_are_matched_by_name():
    estimates = [pd.Series({"a": 1.0, "b": 5.0}), pd.Series({"b": 5.0, "a": 1.0})]
    table = pool(estimates, pd.DataFrame({"b": [9.0, 9.0], "a": [4.0, 4.0]}))
    assert table[["estimate", "std_error"]].to_numpy().tolist() == [[1, 2], [5, 3]]


@pytest.mark.parametrize("df_complete", [np.inf, 10])
@pytest.mark.parametrize("estimates", [[0, 0], [1, 1], [1, 2]])
def test_zero_variances_give_no_nan(estimates, df_complete):
    assert not pool(estimates, [0, 0], df_complete).isna().any(axis=None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], [1]), "2 or more"),
        (([1, 2], [1, 1, 1]), "shape"),
        (([1, np.nan], [1, 1]), "imputation 1"),
        (([1, 2], [1, -1]), "variance -1"),
        (([1, 2], [1, 1], 0), "df_complete"),
        (([1, 2],), "their variances"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pool(*arguments)


@pytest.mark.parametrize(
    ("estimates", "variances"),
    [
        ([{"a": 1, "b": 2}] * 2, [{"a": 1, "c": 2}] * 2),
        ([{"a": 1, "b": 2}, {"a": 1, "c": 2}], [[1, 1]] * 2),
        (pl.DataFrame({"a": [1, 1], "b": [2, 2]}), pl.DataFrame({"a": [1, 1], "c": [2, 2]})),
    ],
)
def test_names_that_differ_are_refused(estimates, variances):
    with pytest.raises(ValueError, match=r"only in .*'b'; only in .*'c'"):
        pool(estimates, variances)


def test_what_has_no_names_is_matched_by_position():
    table = pool(pd.DataFrame({"b": [1, 1], "a": [5, 5]}), np.array([[4, 9], [4, 9]]))
    assert table["std_error"].to_dict() == {"b": 2, "a": 3}
    results = pd.DataFrame({"slope": [13, 14, 15, 16, 17], "variance": [3, 4, 5, 6, 7]})
    assert pool(results["slope"], results["variance"]).loc["slope", "estimate"] == 15


def test_ratios_are_pooled_on_the_log_scale():
    arguments = [1.2, 0.7, 1.9, 1.1], [0.2, 0.25, 0.18, 0.3]
    logs, ratios = pool(*arguments, level=0.9), pool(*arguments, level=0.9, exponentiate=True)
    ends = ["estimate", "lower", "upper"]
    assert_allclose(ratios[ends], np.exp(logs[ends]))
    assert_allclose(ratios.drop(columns=ends), logs.drop(columns=ends))
    assert ratios.attrs == {"level": 0.9, "exponentiated": True}
    assert not logs.attrs["exponentiated"]
    assert pool([1, 1], [1e9, 1e9], exponentiate=True).loc[0, "upper"] == np.inf


def test_the_monte_carlo_error_is_the_spread_of_the_estimate_over_sets_of_imputations():
    estimates = np.random.default_rng(0).normal(3, 2, size=(12, 2000))
    table = pool(estimates, np.ones_like(estimates), exponentiate=True)
    ratio = np.sqrt(np.mean(table["mc_error"] ** 2)) / np.log(table["estimate"]).std()
    assert abs(ratio - 1) < 4 / np.sqrt(2 * 2000)
