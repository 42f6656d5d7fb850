"""A whole fit beside CmdStan's NUTS, at 1,000 x 10 with 20% gaps: speed, and agreement.

    python examples/benchmarks/against_stan.py [regressor | classifier | formula | slopes]

Speed is the smallest bulk ESS a second, over the intercept, the coefficients and the noise. Both
sides count their warm-up, run on one core, and leave out compilation. Needs CmdStan, which
`conda install -c conda-forge cmdstan` provides.
"""

import argparse
import logging
import shutil
import tempfile
import time
from pathlib import Path

import cmdstanpy
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import expit
from threadpoolctl import threadpool_limits

from skbayes_latent import BayesianMissingClassifier, BayesianMissingRegressor

N_ROWS, N_COLUMNS, SHARE = 1000, 10, 0.2
GROUPS = np.arange(N_ROWS) // 10
R2, LOG_ODDS_SD, INTERACTION = 0.9, 1.5, 0.3
PARAMETERS = ("intercept", "coef", "noise")


def simulate(case, seed=0):
    """The columns have unit scale, which suits Stan's priors and its starting values."""
    rng, places = np.random.default_rng(seed), np.arange(N_COLUMNS)
    covariance = 0.5 ** np.abs(places[:, None] - places)
    X, coef = rng.multivariate_normal(0 * places, covariance, N_ROWS), rng.normal(size=N_COLUMNS)
    signal = X @ coef / np.sqrt(coef @ covariance @ coef)
    if case == "classifier":
        y = (rng.random(N_ROWS) < expit(LOG_ODDS_SD * signal)).astype(int)
    else:
        y = signal + np.sqrt(1 / R2 - 1) * rng.normal(size=N_ROWS)
        y += (case == "formula") * INTERACTION * X[:, 0] * X[:, 1]
    gappy = np.where(rng.random(X.shape) < SHARE, np.nan, X)
    if case != "slopes":
        return gappy, y
    intercepts, slopes = rng.normal(0, 0.5, (2, GROUPS[-1] + 1))[:, GROUPS]
    return np.c_[X[:, 0], gappy[:, 1:], GROUPS], y + intercepts + slopes * X[:, 0]


def by_pattern(X, y):
    rows = np.column_stack([X, y])
    patterns, which = np.unique(np.isnan(rows), axis=0, return_inverse=True)
    parts = [np.nan_to_num(rows[which == number]) for number in range(len(patterns))]
    roots = np.zeros((len(parts), rows.shape[1], rows.shape[1]))
    for root, part in zip(roots, parts, strict=True):
        _, sizes, directions = np.linalg.svd(part - part.mean(axis=0), full_matrices=False)
        root[:, : len(sizes)] = directions.T * sizes
    counts, n_seen = np.bincount(which), (~patterns).sum(axis=1)
    return {
        "p": X.shape[1],
        "n_patterns": len(parts),
        "n_rows": counts,
        "n_seen": n_seen,
        "order": np.argsort(patterns, axis=1, kind="stable") + 1,
        "centre": [part.mean(axis=0) for part in parts],
        "rank": np.minimum(counts - 1, n_seen),
        "scatter_root": roots,
    }


def by_cell(X, y):
    cells = X.ravel(order="F")
    gaps = np.flatnonzero(np.isnan(cells)) + 1
    sizes = {"n": len(X), "p": X.shape[1], "n_gaps": len(gaps)}
    return sizes | {"cells": np.nan_to_num(cells), "gaps": gaps, "y": y}


def by_group(X, y):
    return by_cell(X[:, :-1], y) | {"n_groups": GROUPS[-1] + 1, "group": GROUPS + 1}


# name: (our estimator, Stan's file, its data)
CASES = {
    "regressor": (BayesianMissingRegressor(), "marginal.stan", by_pattern),
    "classifier": (BayesianMissingClassifier(), "logistic.stan", by_cell),
    "formula": (BayesianMissingRegressor(formula=". + x0:x1"), "interaction.stan", by_cell),
    "slopes": (BayesianMissingRegressor(groups=-1, slopes=[0]), "slopes.stan", by_group),
}


def run_stan(file, data, n_warmup, n_draws):
    """Return the seconds of one chain, and its draws shaped (chain, draw, parameter)."""
    with tempfile.TemporaryDirectory() as folder:
        source = shutil.copy(Path(__file__).with_name(file), folder)
        model = cmdstanpy.CmdStanModel(stan_file=source, stanc_options={"O1": True})
        start = time.perf_counter()
        fit = model.sample(
            data, chains=1, iter_warmup=n_warmup, iter_sampling=n_draws, inits=0.1, seed=0,
            show_progress=False,
        )  # fmt: skip
        seconds, draws = time.perf_counter() - start, fit.stan_variables()
    columns = [draws[name] for name in PARAMETERS if name in draws]
    return seconds, np.column_stack(columns)[None]


def run_ours(estimator, X, y, n_repeats=5):
    seconds = []
    for _ in range(n_repeats + 1):  # The first warms the compiler.
        start = time.perf_counter()
        posterior = estimator.set_params(random_state=0).fit(X, y).posterior_
        seconds.append(time.perf_counter() - start)
    names = [name for name in ("intercept", "coef", "noise_std") if name in posterior]
    return np.median(seconds[1:]), np.dstack([posterior[name] for name in names])


def describe(draws):
    """Return each parameter's ESS, and its mean and sd beside their Monte Carlo errors."""
    by_parameter = np.moveaxis(draws, -1, 0)
    table = {"ess": array_stats.ess(by_parameter)}
    for name, values in (("mean", draws.mean(axis=(0, 1))), ("sd", draws.std(axis=(0, 1)))):
        table |= {name: values, f"{name} error": array_stats.mcse(by_parameter, method=name)}
    return pd.DataFrame(table)


def compare(case, n_warmup, n_draws):
    (estimator, file, prepare), (X, y) = CASES[case], simulate(case)
    runs = {
        "ours": run_ours(estimator, X, y),
        file: run_stan(file, prepare(X, y), n_warmup, n_draws),
    }
    ours, stan = (describe(draws) for _, draws in runs.values())
    speeds = pd.DataFrame({"seconds": {name: seconds for name, (seconds, _) in runs.items()}})
    speeds["ESS"] = [ours["ess"].min(), stan["ess"].min()]
    speeds["ESS/s"] = speeds["ESS"] / speeds["seconds"]
    speeds["times Stan"] = speeds["ESS/s"] / speeds["ESS/s"][file]
    print(f"\n{case}", speeds.round(2).to_string(), sep="\n")
    table = {}
    for name in ("mean", "sd"):
        error = np.hypot(ours[f"{name} error"], stan[f"{name} error"])
        table |= {f"our {name}": ours[name], f"Stan's {name}": stan[name]}
        table[f"z of {name}s"] = (ours[name] - stan[name]) / error
    print("The intercept, the coefficients and any noise; z is in Monte Carlo errors")
    print(pd.DataFrame(table).round(4).to_string(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--warmup", type=int, default=500, help="Stan's")
    parser.add_argument("--draws", type=int, default=1000, help="Stan's")
    arguments = parser.parse_args()
    logging.getLogger("cmdstanpy").disabled = True
    with threadpool_limits(1):
        for name in arguments.cases:
            compare(name, arguments.warmup, arguments.draws)
