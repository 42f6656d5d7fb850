"""Tables with known answers, and comparisons in Monte Carlo errors."""

import numpy as np
import pandas as pd

from skbayes_latent import BayesianImputer, BayesianMissingRegressor

SCALES = np.array([1.0, 100.0, 0.01, 5.0])
MEAN = np.array([0.0, 500.0, -1.0, 20.0])
COVARIANCE = 0.8 ** np.abs(np.subtract.outer(range(4), range(4))) * np.outer(SCALES, SCALES)


def normal_table(n_rows, seed=0):
    return np.random.default_rng(seed).multivariate_normal(MEAN, COVARIANCE, n_rows)


def hide(X, share=0.2, seed=1):
    mask = np.random.default_rng(seed).random(X.shape) < share
    return X.mask(mask) if isinstance(X, pd.DataFrame) else np.where(mask, np.nan, X)


def conditional(mean, covariance, row):
    """The gaps' mean and covariance, by the covariance form that the package never uses."""
    gaps = np.isnan(row)
    slopes = np.linalg.solve(covariance[np.ix_(~gaps, ~gaps)], covariance[np.ix_(~gaps, gaps)]).T
    rest = covariance[np.ix_(gaps, gaps)] - slopes @ covariance[np.ix_(~gaps, gaps)]
    return mean[gaps] + slopes @ (row - mean)[~gaps], rest


def nrmse(filled, truth, gappy):
    truth = np.asarray(truth, dtype=float)
    errors = (np.asarray(filled, dtype=float) - truth) / truth.std(axis=0)
    return np.sqrt(np.mean(errors[np.isnan(np.asarray(gappy, dtype=float))] ** 2))


def mixed_frame(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=n_rows)
    size = np.array([0.0, 8.0, 4.0])[kind] + rng.normal(size=n_rows)
    return pd.DataFrame(
        {
            "size": size,
            "weight": np.exp(0.2 * size + 0.2 * rng.normal(size=n_rows)),
            "kind": np.array(["ant", "bee", "cow"])[kind],
            "grade": pd.cut(size, [-99, 2, 6, 99], labels=["low", "mid", "high"]),
            "large": pd.array(size > 6, dtype="boolean"),
            "count": pd.array(rng.poisson(1 + kind), dtype="Int64"),
        },
        index=np.arange(n_rows)[::-1] * 2,
    )


def fit_imputer(X, **options):
    return BayesianImputer(**{"random_state": 0, **options}).fit(X)


def fit_regressor(X, **options):
    """Fit on a y of noise, for tests of what the regressor does with X."""
    y = np.random.default_rng(5).normal(size=len(X))
    return BayesianMissingRegressor(**{"random_state": 0, **options}).fit(X, y)


def z_scores(first, second):
    """Differences of two summaries' means and sds, in Monte Carlo errors."""
    error = np.sqrt(1 / first["ess"] + 1 / second["ess"]) * first["sd"]
    # An sd's error is the smaller for a normal, but these posteriors have heavier tails.
    return np.abs([(first[name] - second[name]) / error for name in ("mean", "sd")])
