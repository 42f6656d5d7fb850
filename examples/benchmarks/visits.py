"""Trials with a row a visit, in which people leave by how they have fared: bias, coverage and time.

python examples/benchmarks/visits.py [coverage | time] [--replicates N] [--only NAME ...]
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from skbayes_latent import (
    BayesianImputer,
    BayesianMissingClassifier,
    BayesianMissingRegressor,
    pool,
)

EFFECT = -0.5
"""What the drug adds to the slope."""


def _long(outcomes, times):
    people = np.arange(len(outcomes)).repeat(len(times))
    table = {"id": people, "drug": people % 2, "time": np.tile(times, len(outcomes))}
    return pd.DataFrame(table | {"y": outcomes.ravel()})


def _leaving(rng, outcomes, log_odds):
    """Hide every visit from the one at which a person leaves. `log_odds` reads those before."""
    for visit in range(2, outcomes.shape[1]):
        chances = expit(np.nan_to_num(log_odds(outcomes[:, :visit])))
        outcomes[rng.random(len(outcomes)) < chances, visit:] = np.nan
    return outcomes


def own_slopes(rng, n_people=150, yes_no=False):
    """People differ in their slopes, which are flat on average without the drug."""
    times, slopes = np.arange(5.0), EFFECT * (np.arange(n_people) % 2)
    lines = rng.normal(0, 1.5, (n_people, 1)) + rng.normal(slopes, 0.8)[:, None] * times
    if yes_no:
        outcomes = 1.0 * (lines + rng.logistic(size=lines.shape) > 0)
        return _long(_leaving(rng, outcomes, lambda seen: 1.5 * seen[:, -1] - 2.3), times)
    outcomes = lines + rng.normal(size=lines.shape)
    return _long(_leaving(rng, outcomes, lambda seen: seen[:, -1] - seen[:, 0] - 1.5), times)


def trial(rng, n_people=200, times=(0, 2, 8, 12)):
    """Scores that fan out, and forget their past. Return the table in long and in wide form."""
    visit = np.arange(len(times))
    covariance = np.outer(1 + visit / 3, 1 + visit / 3) * 0.75 ** np.abs(visit[:, None] - visit)
    outcomes = rng.multivariate_normal(0 * visit, covariance, n_people)
    outcomes += EFFECT * np.outer(np.arange(n_people) % 2, visit)
    long = _long(_leaving(rng, outcomes, lambda seen: seen[:, -1] - 0.8), times)
    return long, widened(long)


def widened(long):
    outcomes = long["y"].to_numpy().reshape(long["id"].nunique(), -1)
    return pd.DataFrame(outcomes).add_prefix("y").assign(drug=np.arange(len(outcomes)) % 2)


def last_visit(tables):
    """Pool the last score's regression on the drug and the first score, with an intercept."""
    fits = []
    for table in tables:
        design = np.c_[table[["drug", "y0"]], np.ones(len(table))]
        coef, (squares,), *_ = np.linalg.lstsq(design, table.iloc[:, -2])
        fits.append((coef, np.diag(np.linalg.inv(design.T @ design)) * squares / (len(table) - 3)))
    return pool(*zip(*fits, strict=True))


def fitted(rng, yes_no=False, **options):
    table = own_slopes(rng, 200 if yes_no else 150, yes_no)
    kind = BayesianMissingClassifier if yes_no else BayesianMissingRegressor
    model = kind(formula="drug * time", groups="id", random_state=rng, **options)
    row = model.fit(table.drop(columns="y"), table["y"]).summary().loc["drug:time"]
    return row[["mean", "lower", "upper"]].to_numpy()


def imputed(rng):
    long, _ = trial(rng)
    tables = BayesianImputer(groups="id", random_state=rng).fit(long).sample_imputations(long, 16)
    return last_visit(map(widened, tables)).iloc[0][["estimate", "lower", "upper"]].to_numpy() / 3


SHORT = {"n_walkers": 8, "n_draws": 50}
STUDIES = {
    "slopes": partial(fitted, slopes=["time"], **SHORT),
    "groups alone": partial(fitted, **SHORT),
    "yes/no": partial(fitted, yes_no=True, slopes=["time"], **SHORT),
    "imputed": imputed,
}


def coverage(name, n_replicates):
    runs = np.random.default_rng(0).spawn(n_replicates)
    estimates, lower, upper = np.array([STUDIES[name](rng) for rng in runs], dtype=float).T
    error, covered = estimates.std() / np.sqrt(n_replicates), (lower <= EFFECT) & (upper >= EFFECT)
    print(
        f"{name}: bias {estimates.mean() - EFFECT:.3f} ({error:.3f}), covers {covered.mean():.3f}"
    )


def times(n_people):
    """Seconds of a fit on five visits and three further columns, with 20% gaps."""
    rng = np.random.default_rng(0)
    table = own_slopes(rng, n_people)
    for name in "abc":
        table[name] = np.where(rng.random(len(table)) < 0.2, np.nan, rng.normal(size=len(table)))
    X, y, seconds = table.drop(columns="y"), table["y"], {}
    fits = {
        "imputer": (BayesianImputer(), table.drop(columns="id")),
        "groups": (BayesianImputer(groups="id"), table),
        "regressor": (BayesianMissingRegressor(), X.drop(columns="id"), y),
        "with groups": (BayesianMissingRegressor(groups="id"), X, y),
        "and slopes": (BayesianMissingRegressor(groups="id", slopes=["time"]), X, y),
    }
    for name, (model, *data) in fits.items():
        start = time.perf_counter()
        model.set_params(random_state=0).fit(*data)
        seconds[name] = round(time.perf_counter() - start, 1)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["coverage", "time"])
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--only", nargs="+", default=list(STUDIES))
    parser.add_argument("--people", nargs="+", type=int, default=[200, 2000])
    arguments = parser.parse_args()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in arguments.only if "coverage" in arguments.parts else ():
            coverage(name, arguments.replicates)
        if "time" in arguments.parts:
            times(30)  # Loads the kernels.
            for count in arguments.people:
                print(f"{count:,} people:", times(count), flush=True)
