"""Do the intervals mean what they say? Simulations in which the truth is known.

    python examples/benchmarks/calibration.py [ranks | regressor | derived]

The tests run small versions of the first two. The imputer's are in pooled.py.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from pooled import (
    complete_cases,
    correlated,
    covers,
    hide_by_outcome,
    simulate_analysis,
    true_values,
    with_product,
)
from scipy import stats
from scipy.special import expit
from skbayes_latent.models.regression.outcome import Options
from skbayes_latent.models.regression.regression import RegressionSweep
from threadpoolctl import threadpool_limits

from skbayes_latent import BayesianMissingRegressor
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.sampling.driver import Plan, sample

COEF, INTERCEPT = np.array([1.0, -0.05, 20.0, 0.0]), 3.0
UNITS = np.array([1.0, 10.0, 0.05, 2.0])


def rank_p_values(n_data_sets, move=RegressionSweep, seed=0):
    """Simulation-based calibration: draw parameters from the prior, and rank them among draws.

    The intercept and the noise have invariant priors, so any fixed value serves for them. Returns
    a chi-squared p-value for uniform ranks of each coefficient, the intercept and the noise.
    """
    rng, (n_rows, size) = np.random.default_rng(seed), (40, 3)
    options = Options(True, True, True, np.zeros(size + 1))
    plan, ranks = Plan(n_walkers=7, n_warmup=60, n_draws=1, width=8), []
    for _ in range(n_data_sets):
        freedom = size * (1 + np.exp(rng.logistic()))
        covariance = stats.invwishart.rvs(freedom, freedom * np.eye(size), random_state=rng)
        X = rng.multivariate_normal(np.zeros(size), covariance, n_rows, check_valid="ignore")
        r2 = rng.beta(0.5, 0.5)
        coef = rng.normal(size=size) * np.sqrt(r2 / (1 - r2) / size)
        y = X @ coef + rng.normal(size=n_rows)
        X[rng.random(X.shape) < 0.3 * expit(stats.zscore(y))[:, None] + 0.1] = np.nan
        batch = Batch(np.column_stack([X, y]), np.zeros((n_rows, 0), dtype=np.intp))
        run = sample(move(batch, options, plan), plan, seed=int(rng.integers(2**31)))
        ranks.append((run.draws["line"][:, 0] < [*coef, 0.0, 1.0]).sum(axis=0))
    counts = [np.bincount(each, minlength=8) for each in np.transpose(ranks)]
    return stats.chisquare(counts, axis=1).pvalue


def regressor_coverage(n_data_sets, seed=0, **options):
    """Return the coverage of 95% intervals: one row a data set."""
    rng, truth, rows = np.random.default_rng(seed), [INTERCEPT, *COEF], []
    for _ in range(n_data_sets):
        X = correlated(rng, 400, 4) * UNITS + [0, 50, 1, -3]
        y = INTERCEPT + X @ COEF + rng.normal(size=400)
        train, new = hide_by_outcome(rng, X[:200], y[:200]), X[200:]
        # A new row's y is unknown, so its gaps cannot be allowed to depend on it.
        new[rng.random(new.shape) < 0.3] = np.nan
        incomplete = np.isnan(new).any(axis=1)
        model = BayesianMissingRegressor(random_state=rng, **options).fit(train, y[:200])
        table = model.summary().iloc[:-1]
        ours = covers(table["lower"], table["upper"], truth)
        predictions = covers(*model.predict_interval(new[incomplete]), y[200:][incomplete])
        rows.append([*ours, predictions.mean(), *complete_cases(train, y[:200], truth)])
    names = ["intercept", "x0", "x1", "x2", "x3"]
    return pd.DataFrame(rows, columns=[*names, "predictions", *(f"{n}, complete" for n in names)])


def derived_coverage(n_data_sets, by_outcome, seed=0):
    """Hand the regressor a product as if it were one more predictor."""
    rng, truth, rows = np.random.default_rng(seed), true_values("interaction", 3), []
    for _ in range(n_data_sets):
        X, y = simulate_analysis(rng, "interaction", truth, by_outcome)
        with warnings.catch_warnings(record=True, action="always") as caught:
            table = BayesianMissingRegressor(random_state=rng).fit(with_product(X), y).summary()
        ours = covers(table["lower"].iloc[:-1], table["upper"].iloc[:-1], truth)
        warned = any("product" in str(each.message) for each in caught)
        rows.append([*ours, table["mean"].iloc[-2], warned])
    return pd.DataFrame(rows, columns=[*truth.index, "estimate", "warned"])


def show(title, table):
    print(title, table.mean().round(3).to_dict(), flush=True)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["ranks", "regressor", "derived"]
    with threadpool_limits(1):
        if "ranks" in parts:
            print("p-values of uniform ranks", rank_p_values(2000).round(3))
        if "regressor" in parts:
            show("regressor", regressor_coverage(1000))
        for by_outcome in (True, False):
            gaps = "gaps depend on y" if by_outcome else "gaps at random"
            if "derived" in parts:
                show(f"derived, {gaps}", derived_coverage(300, by_outcome))
