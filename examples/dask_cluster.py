"""Folds, walkers and partitions on a Dask cluster, with the same results as on one core.

The cluster here is two processes on this machine. For a real one, give `Client` its address.
"""

import dask.dataframe as dd
import joblib
import numpy as np
from dask.distributed import Client, LocalCluster
from sklearn.datasets import load_diabetes
from sklearn.model_selection import cross_validate

from skbayes_latent import BayesianImputer, BayesianMissingRegressor

full, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
full = full[["age", "bmi", "bp", "s5"]]
X = full.mask(np.random.default_rng(0).random(full.shape) < 0.2)


def analyse(n_jobs):
    regressor = BayesianMissingRegressor(random_state=0)
    scores = cross_validate(regressor, X, y, cv=3, n_jobs=n_jobs)["test_score"]
    # Each group of eight walkers is one job.
    regressor.set_params(n_walkers=16, n_jobs=n_jobs).fit(X, y)
    imputer = BayesianImputer(n_jobs=n_jobs, random_state=0).set_output(transform="pandas").fit(X)
    return scores, regressor.coef_, imputer.set_params(n_jobs=None)


def compare():
    """Return (local, distributed) pairs of results, by name."""
    scores, coef, imputer = analyse(None)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster):
        with joblib.parallel_config("dask"):
            far_scores, far_coef, far_imputer = analyse(-1)
        partitions = dd.from_pandas(X, npartitions=4)
        filled = partitions.map_partitions(far_imputer.transform, meta=X.iloc[:0]).compute()
    return {
        "cross_validate": (scores, far_scores),
        "walkers": (coef, far_coef),
        "transform": (imputer.transform(X), filled),
    }


if __name__ == "__main__":
    for name, (local, distributed) in compare().items():
        print(f"{name}: largest difference {np.abs(np.asarray(local - distributed)).max():.1g}")
