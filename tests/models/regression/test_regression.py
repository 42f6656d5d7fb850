"""The moves against exact answers, stock emcee moves and their own priors."""

import calibration
import emcee
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import worked_regression as worked
from scipy import stats
from support import hide, normal_table, z_scores

from skbayes_latent import BayesianMissingRegressor
from skbayes_latent.models.regression import collapsed, fitting, gap_step

PUBLISHED = {"predictor_model": "independent", "prior": "flat"}


def test_the_published_table():
    model = BayesianMissingRegressor(**PUBLISHED, random_state=0).fit(worked.X, worked.Y)
    ours = worked.table_of(model).loc[worked.PUBLISHED.index]
    assert len(ours) == 16
    # RStan's 4,000 draws were worth about 1,500, and its table is rounded to 0.01.
    error = worked.PUBLISHED["sd"] * np.sqrt(1 / 1500 + 1 / 2000)
    for name, factor in {"mean": 1, "sd": 1, "lower": 2.7, "upper": 2.7}.items():
        assert np.all(np.abs(ours[name] - worked.PUBLISHED[name]) < 4 * factor * error + 0.005)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_complete_data_gives_the_exact_t_posterior(fit_intercept):
    X = normal_table(30)
    y = X @ [1, 0.02, 50, 0] + np.random.default_rng(1).normal(size=30)
    model = BayesianMissingRegressor(prior="flat", fit_intercept=fit_intercept, random_state=0)
    ours = model.fit(X, y).summary().iloc[:-1]
    exact = sm.OLS(y, sm.add_constant(X) if fit_intercept else X).fit()
    deviations = exact.bse * np.sqrt(exact.df_resid / (exact.df_resid - 3))
    expected = pd.DataFrame({"mean": exact.params, "sd": deviations, "ess": np.inf}, ours.index)
    assert z_scores(ours, expected).max() < 4


@pytest.mark.parametrize(
    "options",
    [PUBLISHED, {"prior": "ridge"}, PUBLISHED | {"fit_intercept": False, "prior": "ridge"}],
    ids=["independent", "joint", "no intercept"],
)
def test_stock_moves_agree(options):
    X = normal_table(20)[:, :2]
    y = X @ [1, 0.01] + 0.4 * np.random.default_rng(1).normal(size=20)
    X[[0, 1, 2], 0], X[[2, 3], 1], y[4] = np.nan, np.nan, np.nan
    fast, stock = (
        BayesianMissingRegressor(**options, moves=moves, random_state=0).fit(X, y)
        for moves in (None, emcee.moves.DEMove())
    )
    assert z_scores(fast.summary(), stock.summary()).max() < 4


def overconfident(monkeypatch):
    """Take the drawn gaps for their means."""
    monkeypatch.setattr(collapsed, "_centre", lambda *rest: None)


def deaf(monkeypatch):
    """Draw gaps as if y said nothing."""
    fit = gap_step.GapStep._fit
    monkeypatch.setattr(
        gap_step.GapStep, "_fit", lambda *rest: gap_step.RowFit(*(0 * each for each in fit(*rest)))
    )


@pytest.mark.parametrize(
    ("name", "breaks"), [("regressor", overconfident), ("formula", deaf), ("two classes", deaf)]
)
def test_ranks_are_uniform_and_a_broken_move_is_caught(name, breaks, monkeypatch):
    assert calibration.rank_p_values(calibration.RANKED[name], 60).min() > 1e-3
    breaks(monkeypatch)
    assert calibration.rank_p_values(calibration.RANKED[name], 30).min() < 1e-3


@pytest.mark.parametrize("name", ["three classes", "slopes", "nested"])
def test_ranks_are_uniform_for_classes(name):
    assert calibration.rank_p_values(calibration.RANKED[name], 24).min() > 1e-3


@pytest.mark.parametrize("name", calibration.STUDIES)
def test_estimates_are_as_far_from_the_truth_as_their_sds_say(name, monkeypatch):
    monkeypatch.setattr(fitting, "WORK", 1.0)
    table = calibration.replicate(calibration.STUDIES[name], 6)
    scores = table["bias"] / table["sd"]
    assert abs(scores.mean()) < 3.3 / np.sqrt(len(table))
    assert 0.001 < stats.chi2.cdf(scores @ scores, len(table)) < 0.999


def test_intervals_cover_when_gaps_depend_on_y_and_complete_cases_do_not(monkeypatch):
    monkeypatch.setattr(fitting, "WORK", 1.0)
    table = calibration.regressor_coverage(30)
    covered, predictions = table[["intercept", "x0", "x1", "x2", "x3"]], table["predictions"]
    assert abs(covered.mean(axis=None) - 0.95) < 3.5 * np.sqrt(0.95 * 0.05 / covered.size)
    assert abs(predictions.mean() - 0.95) < 3.5 * predictions.sem()
    assert table.filter(like="complete").mean().min() < 0.88


@pytest.mark.parametrize(("r2", "share"), [(0.999, 0.2), (0.99, 0.35)])
def test_mixes_with_little_noise_or_few_complete_rows(r2, share):
    rng = np.random.default_rng(0)
    X = calibration.correlated(rng, 600, 10)
    signal = X @ np.linspace(-1, 2, 10)
    y = signal + signal.std() * np.sqrt(1 / r2 - 1) * rng.normal(size=600)
    model = BayesianMissingRegressor(random_state=0).fit(hide(X, share), y)
    table = model.summary()
    assert table["ess"].min() > 400
    assert model.posterior_["coef"].shape[1] <= 2000
    assert np.all(np.abs(model.coef_ - np.linspace(-1, 2, 10)) < 4 * table["sd"].iloc[1:-1])
