"""Fills and draws under hard patterns of gaps, and in hard kinds of column."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_digits
from support import conditional, fit_imputer, fit_or_warn, hide, nrmse

from skbayes_latent import BayesianImputer


def factor_table(n_rows, n_columns, seed):
    """Return rows with two factors in unequal units, and their covariance. Their mean is zero."""
    rng = np.random.default_rng(seed)
    loadings, units = rng.normal(size=(n_columns, 2)), np.geomspace(0.01, 100, n_columns)
    covariance = (loadings @ loadings.T + 0.6 * np.eye(n_columns)) * np.outer(units, units)
    return rng.normal(size=(n_rows, n_columns)) @ np.linalg.cholesky(covariance).T, covariance


def completions(table, n_imputations=8, **options):
    return fit_imputer(table, **options).sample_imputations(table, n_imputations)


def over_column_means(full, gappy, model=None):
    means = np.broadcast_to(np.nanmean(gappy, axis=0), full.shape)
    return nrmse((model or fit_imputer(gappy)).transform(gappy), full, gappy) / nrmse(
        means, full, gappy
    )


@pytest.mark.parametrize("pattern", ["four forms", "dropout", "one nearly empty column"])
def test_patterns_cost_little_against_the_true_model(pattern):
    (full, covariance), rng = factor_table(800, 12, seed=3), np.random.default_rng(4)
    hidden = {
        "four forms": rng.integers(4, size=(800, 1)) == np.arange(12) // 3,
        "dropout": np.arange(12) >= rng.integers(2, 13, size=(800, 1)),
        "one nearly empty column": (np.arange(800)[:, None] >= 70) & (np.arange(12) == 5),
    }[pattern]
    gappy, best = np.where(hidden, np.nan, full), full.copy()
    for row, target in zip(gappy, best, strict=True):
        target[np.isnan(row)] = conditional(np.zeros(12), covariance, row)[0]
    model = fit_imputer(gappy)
    assert model.converged_
    # Least squares on 70 rows and 11 predictors would cost 10%.
    assert nrmse(model.transform(gappy), full, gappy) < 1.15 * nrmse(best, full, gappy)
    lower, upper = model.imputation_interval(gappy, 0.8)
    assert 0.7 < np.mean(((lower < full) & (full < upper))[hidden]) < 0.9


@pytest.mark.parametrize(("n_rows", "n_columns", "share"), [(120, 12, 0.88), (400, 30, 0.93)])
def test_a_mostly_empty_table_falls_back_to_column_means(n_rows, n_columns, share):
    full = factor_table(n_rows, n_columns, seed=n_rows)[0]
    gappy = hide(full, share)
    assert over_column_means(full, gappy, fit_or_warn(BayesianImputer(random_state=0), gappy)) < 1.1


def test_nearly_constant_pixels_stay_near_their_range():
    pixels = load_digits().data[:1200, [1, 7, 8, 9, 15, 16, 17, 23, 25, 33, 40, 47, 48, 49, 55]]
    gappy = hide(pixels, 0.25, seed=6)
    filled = fit_imputer(gappy).transform(gappy)
    assert filled.min() >= 0
    assert filled.max() <= 1.25 * pixels.max()


@pytest.mark.parametrize(("sign", "correlation", "seed"), [(-1, 0.9, 1), (1, 0.7, 2)])
def test_a_column_lost_in_one_tail_of_another_is_extrapolated(sign, correlation, seed):
    n_rows, noise = 1500, np.sqrt(1 - correlation**2)
    x, z = np.random.default_rng(seed).normal(size=(2, n_rows))
    hidden = sign * x > 0.7
    gappy = np.c_[5 * x, np.where(hidden, np.nan, 200 * (correlation * x + noise * z))]
    model = fit_imputer(gappy)
    error = model.transform(gappy)[hidden, 1] / 200 - correlation * x[hidden]
    leverage = 1 + (x[hidden].mean() - x[~hidden].mean()) ** 2 / x[~hidden].var()
    assert abs(error.mean()) < 4 * noise * np.sqrt(leverage / np.sum(~hidden))
    lower, upper = model.imputation_interval(gappy, 0.9)
    widths = (upper - lower)[hidden, 1][np.argsort(sign * x[hidden])] / 200
    assert widths[:50].mean() == pytest.approx(3.29 * noise, rel=0.2)
    assert widths[-50:].mean() > 1.2 * widths[:50].mean()


@pytest.mark.parametrize("cut", [0.3, 1.3])
def test_mostly_zero_amounts_keep_their_total_and_their_zeros(cut):
    rng = np.random.default_rng(7)
    need = 0.7 * rng.normal(size=(4000, 1)) + 0.7 * rng.normal(size=(4000, 4))
    full = (need > cut) * rng.gamma(2, 50, need.shape) * np.exp(0.5 * need)
    gappy = hide(full, 0.3)
    hidden, model = np.isnan(gappy), fit_imputer(gappy)
    draws = np.array(model.sample_imputations(gappy, 8))[:, hidden]
    for errors in (
        model.transform(gappy)[hidden] - full[hidden],
        draws.mean(axis=0) - full[hidden],
        np.mean(draws == 0, axis=0) - (full[hidden] == 0),
    ):
        # The observed cells' own noise adds 0.3 / 0.7 of this variance.
        assert abs(errors.mean()) < 4 * stats.sem(errors) / np.sqrt(0.7)
    assert draws.min() == 0


def test_draws_leave_a_large_pile_as_often_as_cells_do():
    rng = np.random.default_rng(8)
    need = 0.8 * rng.normal(size=(12_000, 1)) + 0.6 * rng.normal(size=(12_000, 6))
    gappy = hide((need > 1.1) * rng.lognormal(4 + need), 0.25)
    hidden, model = np.isnan(gappy), fit_imputer(gappy, n_components=32)
    drawn = np.mean(np.array(model.sample_imputations(gappy, 16))[:, hidden] > 0)
    share = np.mean(gappy[~hidden] > 0)
    assert abs(drawn - share) < 4 * np.sqrt(share * (1 - share) / hidden.sum())


@pytest.mark.parametrize("times", [4, 25])
def test_a_real_large_value_is_followed(times):
    rng = np.random.default_rng(8)
    turnover = rng.lognormal(6, 0.8, 700)
    model = fit_imputer(np.c_[turnover, 0.3 * turnover * rng.lognormal(0, 0.1, 700)])
    row, right = np.array([[times * turnover.max(), np.nan]]), 0.3 * times * turnover.max()
    lower, upper = (end[0, 1] for end in model.imputation_interval(row))
    assert right / 2 < model.transform(row)[0, 1] < 2 * right
    assert right / 10 < lower < right < upper < 10 * right


@pytest.mark.parametrize("share", [0.2, 0.45])
def test_drawn_counts_add_up_to_their_total(share):
    rng = np.random.default_rng(9)
    parts = rng.poisson(rng.gamma(4, 1, (300, 1)) * [0.2, 1, 2, 0.6])
    draws = np.array(completions(hide(np.c_[parts, parts.sum(axis=1)], share)))
    assert_array_equal(draws[..., :-1].sum(axis=2), draws[..., -1])
    assert_array_equal(draws, np.abs(draws.round()))


def test_a_sum_holds_where_a_skewed_part_is_lost_with_it():
    rng = np.random.default_rng(10)
    price, tip = rng.uniform(10, 90, 350).round(2), rng.exponential(3, 350).round(2)
    tip[rng.random(350) < 0.35] = np.nan
    total, price, tip = np.vstack(completions(np.c_[price + tip, price, tip])).T
    assert_allclose(total, price + tip, atol=1e-6)
    assert tip.min() >= 0


@pytest.mark.parametrize("as_text", [False, True])
def test_a_skipped_question_is_zero_exactly_when_it_is_skipped(as_text):
    rng = np.random.default_rng(11)
    age = rng.normal(45, 12, 700)
    smokes = rng.random(700) < stats.norm.cdf((35 - age) / 25)
    answer = np.where(smokes, "yes", "no") if as_text else 1.0 * smokes
    full = pd.DataFrame(
        {"age": age, "smokes": answer, "daily": smokes * (3 + rng.poisson(12, 700))}
    )
    gappy = hide(full, 0.2)
    drawn = pd.concat(each[gappy.iloc[:, 1:].isna().any(axis=1)] for each in completions(gappy))
    assert np.mean(drawn["smokes"].isin(["yes", 1]) != (drawn["daily"] > 0)) < 0.02


@pytest.mark.parametrize(("n_levels", "agreement"), [(15, 0.7), (60, 0.85)])
def test_two_columns_of_many_levels_agree_as_often_in_draws(n_levels, agreement):
    rng = np.random.default_rng(n_levels)
    born, elsewhere = rng.integers(n_levels, size=(2, 2000))
    lives = np.where(rng.random(2000) < agreement, born, elsewhere)
    hidden = rng.random(2000) < 0.25
    gappy = pd.DataFrame({"born": born, "lives": np.where(hidden, np.nan, lives)}).astype(
        "category"
    )
    agree = np.mean([each["lives"].to_numpy() == born for each in completions(gappy)], axis=0)
    error = np.sqrt(agreement * (1 - agreement) / hidden.sum())
    assert abs(agree[hidden].mean() - np.mean(lives == born)) < 4 * error


def test_an_ordered_grade_never_seen_at_one_end_follows_its_trend():
    rng = np.random.default_rng(12)
    years = rng.uniform(0, 30, 600)
    rank = pd.cut(years + rng.normal(0, 2, 600), [-99, 6, 10, 15, 99], labels=list("dcba"))
    full = pd.DataFrame({"years": years, "pay": rng.lognormal(3 + 0.04 * years, 0.1), "rank": rank})
    gappy = full.assign(rank=full["rank"].mask((years > 19) | (rng.random(600) < 0.3)))
    assert np.mean([each["rank"][years > 23] <= "c" for each in completions(gappy)]) < 0.02


def test_an_ordered_category_keeps_an_effect_that_goes_against_its_order():
    rng = np.random.default_rng(16)
    codes, X = rng.integers(5, size=600), rng.normal(size=(600, 12))
    X[:, 0] += np.array([2, 0, -1, 0, 2])[codes]
    full = pd.DataFrame(X).add_prefix("x")
    full["grade"] = pd.Categorical.from_codes(codes, list("abcde"), ordered=True)

    def contrast(table):
        return table.groupby("grade")["x0"].mean() @ [0.5, 0, -1, 0, 0.5]

    drawn = [contrast(each) for each in completions(full.mask(rng.random(full.shape) < 0.3))]
    assert abs(np.mean(drawn) - contrast(full)) < 0.45  # Read as a number, it loses half.


def test_sample_posterior_is_fresh_at_each_call_and_repeats_with_its_seed():
    full = factor_table(150, 3, seed=13)[0]
    row, runs = full[:1] * [1, 1, np.nan], []
    for _ in range(2):
        model = fit_imputer(full, sample_posterior=True)
        runs.append([model.transform(row)[0, 2] for _ in range(30)])
    assert len(set(runs[0])) == 30
    assert runs[0] == runs[1]


def test_a_mostly_zero_part_of_a_total_keeps_its_zeros():
    rng = np.random.default_rng(14)
    parts = (rng.random((1500, 3)) < 0.3) * rng.gamma(2, 50, (1500, 3))
    gappy, hidden = np.c_[parts, parts.sum(axis=1)], rng.random(1500) < 0.3
    gappy[hidden, 2:] = np.nan
    zeros = np.mean(np.array(completions(gappy))[:, hidden, 2] < 1e-6)
    assert abs(zeros - 0.7) < 4 * np.sqrt(0.7 * 0.3 / hidden.sum())


def test_an_ordered_category_that_a_number_determines_is_still_one_of_its_levels():
    codes = np.random.default_rng(15).integers(4, size=200)
    degree = pd.Categorical.from_codes(codes, ["none", "school", "college", "doctor"], ordered=True)
    full = pd.DataFrame({"degree": degree, "years": 8.0 + 4 * codes})
    new = full[:3].assign(years=[0.0, 15, 40]).mask(np.tile([True, False], (3, 1)))
    model = fit_imputer(hide(full))
    for table in (model.transform(new), *model.sample_imputations(new, 2)):
        assert list(table["degree"]) == ["none", "college", "doctor"]
