"""Wide tables: error, time and coverage beside `KNNImputer`, with a fifth of the cells hidden.

python examples/benchmarks/wide.py                      # simulated tables
python examples/benchmarks/wide.py 100x50000 table.csv  # other shapes, or files of numbers
"""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.impute import KNNImputer

from skbayes_latent import BayesianImputer

SHAPES = ["300x1000", "100x5000"]
N_FACTORS, HIDDEN = 10, 0.2


def simulated(n_rows, n_columns, rng):
    """Factors of falling strength, and noise that differs by column."""
    loadings = rng.normal(size=(N_FACTORS, n_columns)) / np.sqrt(1 + np.arange(N_FACTORS))[:, None]
    noise = rng.uniform(0.7, 2.0, n_columns) * rng.normal(size=(n_rows, n_columns))
    return rng.normal(size=(n_rows, N_FACTORS)) @ loadings + noise


def read(name, rng):
    if name.endswith(".csv"):
        return pd.read_csv(name).select_dtypes("number").dropna().to_numpy(float)
    return simulated(*map(int, name.split("x")), rng)


def compare(truth, rng):
    truth = truth[:, truth.std(axis=0) > 0]
    truth = (truth - truth.mean(axis=0)) / truth.std(axis=0)
    gaps = rng.random(truth.shape) < HIDDEN
    X, ours, row = np.where(gaps, np.nan, truth), BayesianImputer(random_state=0), {}
    for name, imputer in (("ours", ours), ("KNN", KNNImputer())):
        start = time.process_time()
        filled = imputer.fit_transform(X)
        row[f"{name} s"] = time.process_time() - start
        row[f"{name} NRMSE"] = np.sqrt(np.mean((filled - truth)[gaps] ** 2))
    lower, upper = ours.imputation_interval(X)
    return row | {"95% coverage": np.mean(((lower <= truth) & (truth <= upper))[gaps])}


def main(names):
    rng = np.random.default_rng(0)
    compare(simulated(20, 400, rng), rng)  # Kernels compile or load on their first call.
    rows = {name: compare(read(name, rng), rng) for name in names}
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main(sys.argv[1:] or SHAPES)
