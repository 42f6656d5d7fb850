"""Smallest bulk ESS per second of the regressor's whole fit, beside CmdStan's NUTS.

    python examples/benchmarks/against_stan.py [case ...]

Needs CmdStan, which `conda install -c conda-forge cmdstan` provides. On the last case, 10000x30,
it needs more than twenty minutes; our result is printed first.
"""

import logging
import shutil
import sys
import tempfile
import time
from pathlib import Path

import cmdstanpy
import emcee
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from tables import simulate_regression
from threadpoolctl import threadpool_limits

from skbayes_latent import BayesianMissingRegressor

sys.path.append(str(Path(__file__).parents[1]))
import worked_regression

EXAMPLE = worked_regression.X.to_numpy(), worked_regression.Y.to_numpy()
PUBLISHED = {"predictor_model": "independent", "prior": "flat"}
# name: (data, our arguments, Stan's chains, its warm-up and its draws)
CASES = {
    "30x2-independent": (EXAMPLE, PUBLISHED, 4, 1000, 1000),
    "30x2": (EXAMPLE, {}, 4, 1000, 1000),
    "1000x10": (simulate_regression(1000, 10, 0.9), {}, 2, 500, 1000),
    "1000x10-r2-0.99": (simulate_regression(1000, 10, 0.99), {}, 2, 500, 500),
    "10000x30": (simulate_regression(10_000, 30, 0.9), {}, 1, 100, 100),
}


def run_stan(model, X, y, options, n_chains, n_warmup, n_draws):
    """Return seconds, and draws of (intercept, coefficients, noise) in the data's units."""
    origins, units = np.nanmean(X, axis=0), np.nanstd(X, axis=0, ddof=1)
    rows, columns = np.nonzero(np.isnan(X))
    data = {
        "n": len(X),
        "p": X.shape[1],
        "n_gaps": len(rows),
        "observed": np.nan_to_num((X - origins) / units),
        "gap_row": rows + 1,
        "gap_column": columns + 1,
        "y": (y - y.mean()) / y.std(),
        "joint": int("predictor_model" not in options),
        "ridge": int("prior" not in options),
    }
    start = time.perf_counter()
    fit = model.sample(
        data, chains=n_chains, parallel_chains=1, iter_warmup=n_warmup, iter_sampling=n_draws,
        inits=0.1, seed=0, show_progress=False,
    )  # fmt: skip
    seconds = time.perf_counter() - start
    intercept, coef, noise = (
        y.std() * fit.stan_variable(name).reshape(n_chains, n_draws, -1)
        for name in ("intercept", "coef", "noise")
    )
    coef /= units
    return seconds, np.dstack([y.mean() + intercept - coef @ origins[:, None], coef, noise])


def run_ours(X, y, options, repeats):
    seconds = []
    for _ in range(repeats + 1):  # The first warms the compiler.
        start = time.perf_counter()
        model = BayesianMissingRegressor(random_state=0, **options).fit(X, y)
        seconds.append(time.perf_counter() - start)
    draws = np.dstack([model.posterior_[name] for name in ("intercept", "coef", "noise_std")])
    return np.median(seconds[1:]), draws, model.summary()["ess"].to_numpy()


def compare(model, name):
    (X, y), options, *stan_size = CASES[name]
    ours = run_ours(X, y, options, 5 if len(X) <= 1000 else 1)
    print(f"\n{name}: ours took {ours[0]:.3f} s for ESS {ours[2].min():.0f}", flush=True)
    stan_seconds, stan_draws = run_stan(model, X, y, options, *stan_size)
    stan_ess = array_stats.ess(np.moveaxis(stan_draws, -1, 0))
    runs = {"CmdStan": (stan_seconds, stan_draws, stan_ess), "ours": ours}
    if len(X) == 30:
        runs["stock emcee"] = run_ours(X, y, {**options, "moves": emcee.moves.DEMove()}, 1)

    deviations, table = stan_draws.std(axis=(0, 1)), {}
    for sampler, (seconds, draws, ess) in runs.items():
        gap = draws.mean(axis=(0, 1)) - stan_draws.mean(axis=(0, 1))
        table[sampler] = {
            "seconds": seconds,
            "ESS": ess.min(),
            "ESS/s": ess.min() / seconds,
            "times Stan": ess.min() / seconds / (stan_ess.min() / stan_seconds),
            "largest z": np.abs(gap / deviations / np.sqrt(1 / ess + 1 / stan_ess)).max(),
            "sd ratio": np.mean(draws.std(axis=(0, 1)) / deviations),
        }
    print(pd.DataFrame(table).T.round(3).to_string(), flush=True)


if __name__ == "__main__":
    logging.getLogger("cmdstanpy").disabled = True
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        source = shutil.copy(Path(__file__).with_name("regression.stan"), folder)
        compiled = cmdstanpy.CmdStanModel(stan_file=source, stanc_options={"O1": True})
        for case in sys.argv[1:] or CASES:
            compare(compiled, case)
