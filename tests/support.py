"""Tables with known answers, and comparisons in Monte Carlo errors."""

import warnings

import numpy as np
import pandas as pd
from numpy.testing import assert_array_less
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning

from skbayes_latent import BayesianImputer, BayesianMissingClassifier, BayesianMissingRegressor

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


def fit_or_warn(model, *data):
    """Fit where a run may fall short. It must warn if and only if it does."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(*data)
    assert bool(caught) != model.converged_
    return model


def outcome_for(X):
    """Return a y that follows the order of X's first numbers, however the table is stored."""
    cells = pd.DataFrame(np.array(X.filled(np.nan) if np.ma.isMA(X) else X, dtype=object))
    signal, noise = np.random.default_rng(5).normal(size=(2, len(cells)))
    for _, column in cells.items():
        ranks = pd.to_numeric(column.astype(str), errors="coerce").rank().to_numpy()
        if (seen := ~np.isnan(ranks)).any():
            signal[seen] = ndtri(ranks[seen] / (seen.sum() + 1))
            break
    return signal + noise


def fit_regressor(X, y=None, **options):
    y = outcome_for(X) if y is None else y
    return BayesianMissingRegressor(**{"random_state": 0, **options}).fit(X, y)


def fit_classifier(X, y=None, **options):
    y = outcome_for(X) > 0 if y is None else y
    return BayesianMissingClassifier(**{"random_state": 0, **options}).fit(X, y)


def assert_agrees(summary, estimates, errors, slack=0.0):
    """Means and sds are within four Monte Carlo errors, plus `slack` sds, of an outside fit's."""
    allowed = (4 / np.sqrt(summary["ess"].to_numpy()) + slack) * np.asarray(errors)
    assert_array_less(np.abs(summary["mean"].to_numpy() - np.asarray(estimates)), allowed)
    assert_array_less(np.abs(summary["sd"].to_numpy() - np.asarray(errors)), allowed)


def z_scores(first, second):
    """Differences of two summaries' means and sds, in Monte Carlo errors."""
    error = np.sqrt(1 / first["ess"] + 1 / second["ess"]) * first["sd"]
    # An sd's error is the smaller for a normal, but these posteriors have heavier tails.
    return np.abs([(first[name] - second[name]) / error for name in ("mean", "sd")])
