"""A regression's completion holds all that the rows show, and its Monte Carlo error is true."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from support import fit_classifier, fit_regressor, hide

from skbayes_latent.models.regression import extras, gap_step
from skbayes_latent.models.sampling.warmup import Settling
from skbayes_latent.models.table.move import TableMove


def distance(model, whole, term):
    """Return how far a fit lies from the whole table's, in its own sds."""
    row = model.summary().loc[term]
    return abs(row["mean"] - whole.summary().loc[term, "mean"]) / row["sd"]


@pytest.mark.parametrize(
    ("fit", "prior"), [(fit_regressor, "auto"), (fit_regressor, "flat"), (fit_classifier, "auto")]
)
def test_a_column_outside_the_formula_explains_who_drops_out(fit, prior):
    rng = np.random.default_rng(0)
    arm, early = np.arange(900) % 2, rng.normal(size=900)
    y = early + 0.4 * arm + 0.6 * rng.normal(size=900)
    y = y if fit is fit_regressor else 1.0 * (y > 0)
    gappy = np.where(rng.random(900) < 0.8 * expit(3 * early * (2 * arm - 1)), np.nan, y)
    X, options = pd.DataFrame({"arm": arm, "early": early}), {"formula": "arm", "prior": prior}
    whole = fit(X, y, **options)
    assert distance(fit(X, gappy, **options), whole, "arm") < 2.5
    assert distance(fit(X[["arm"]], gappy, **options), whole, "arm") > 5


def test_one_explains_the_gaps_of_a_predictor():
    rng = np.random.default_rng(1)
    x, other = rng.normal(size=(2, 3000))
    y, proxy = x + 0.7 * other + 0.7 * rng.normal(size=3000), x + 0.7 * other
    X = pd.DataFrame({"x": x, "proxy": proxy})
    gappy = X.assign(x=X["x"].mask((proxy > 0) & (rng.random(3000) < 0.8)))
    whole = fit_regressor(X, y, formula="x")
    assert distance(fit_regressor(gappy, y, formula="x"), whole, "intercept") < 2.5
    assert distance(fit_regressor(gappy[["x"]], y), whole, "intercept") > 3


def test_a_linear_fit_of_a_curved_y_stays_centred_and_does_not_without_extras(monkeypatch):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(3000, 2)) @ [[1, 0.5], [0, 0.87]]
    y = np.exp(0.8 * X[:, 0]) + 0.5 * rng.normal(size=3000)
    gappy = np.where(rng.random(X.shape) < 0.7 * stats.rankdata(y)[:, None] / 3000, np.nan, X)
    whole, model = fit_regressor(X, y), fit_regressor(gappy, y)
    assert max(distance(model, whole, term) for term in ("intercept", "x0", "x1")) < 2.5
    monkeypatch.setattr(extras, "MOST_ADDED", 0)
    model = fit_regressor(gappy, y)
    assert max(distance(model, whole, term) for term in ("intercept", "x0", "x1")) > 2.5


@pytest.mark.parametrize("noise", [0.5, 0.02])
def test_little_normal_noise_does_not_pass_for_heavy_tails(noise):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(400, 2))
    model = fit_regressor(hide(X), X @ [2, 3] + noise * rng.normal(size=400))
    assert model._completer_.shape.is_normal
    assert abs(model.noise_std_ - noise) < 4 * noise / np.sqrt(2 * 250)


def test_the_largest_y_find_the_gaps_of_a_squared_skewed_column():
    rng = np.random.default_rng(3)
    x = rng.lognormal(0, 0.6, 400)
    y = 0.5 * x * x + rng.normal(size=400)
    gappy = np.where(rng.random(400) < 0.6 * stats.rankdata(y) / 400, np.nan, x)
    row = fit_regressor(gappy[:, None], y, formula="x0 + I(x0**2)").summary().iloc[2]
    assert abs(row["mean"] - 0.5) < 3 * row["sd"]


def curved(n_rows):
    rng = np.random.default_rng(4)
    a = rng.uniform(-2, 2, n_rows)
    X = np.c_[
        a, a * a + 0.4 * rng.normal(size=n_rows), np.exp(a / 2) + 0.3 * rng.normal(size=n_rows)
    ]
    return hide(X, 0.3), X.sum(axis=1) + rng.standard_t(4, n_rows)


def test_seeds_differ_as_the_effective_sample_size_says():
    X, y = curved(150)
    models = [
        fit_regressor(X, y, n_walkers=16, n_draws=30, random_state=seed) for seed in range(10)
    ]
    assert models[0]._table_model_.model.draws.means.shape[1] > 1
    means, sds, sizes = np.array([each.summary()[["mean", "sd", "ess"]] for each in models]).T
    ratios = means.var(axis=1, ddof=1) / np.mean(sds**2 / sizes, axis=1)
    assert 0.001 < stats.chi2.cdf(ratios.mean() * 27, 27) < 0.999  # They are worth three or more.


def test_more_walkers_give_the_same_model():
    X, y = curved(150)
    few, many = (fit_regressor(X, y, n_walkers=count) for count in (8, 24))
    np.testing.assert_equal(few._answers_.shape, many._answers_.shape)
    ratio = few.predict(X, return_std=True)[1].mean() / many.predict(X, return_std=True)[1].mean()
    assert abs(ratio - 1) < 0.06


def test_a_complete_table_draws_no_gaps(monkeypatch):
    monkeypatch.delattr(gap_step.GapStep, "__init__")
    X, y = curved(150)
    rows = ~np.isnan(X).any(axis=1)
    assert fit_regressor(X, np.where(rows, y, np.nan)).converged_


def test_a_table_model_that_did_not_settle_counts(monkeypatch):
    def tune(self, positions, step):
        self.settled = False
        return Settling.tune(self, positions, step)

    monkeypatch.setattr(TableMove, "tune", tune)
    with pytest.warns(ConvergenceWarning, match="did not agree"):
        assert not fit_regressor(*curved(40)).converged_
