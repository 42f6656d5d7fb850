"""Time and memory of every public method of the estimators for tables, beside a peer.

python examples/benchmarks/speed.py [methods | scale | wide | startup | jobs]
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
from sklearn.impute import IterativeImputer
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from tables import simulate
from threadpoolctl import threadpool_limits

from skbayes_latent import BayesianImputer, BayesianMissingClassifier, BayesianMissingRegressor

CONTAINERS = {"array": np.asarray, "pandas": lambda frame: frame, "polars": pl.from_pandas}


def seconds(function, *arguments, budget=0.15):
    """Return the least time of as many calls as fit in the budget."""
    times = []
    while sum(times) < budget:
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def simulated(n_rows, n_columns, share, curvature=0.3):
    """Return a table and a y. With curvature, it needs the mixture."""
    table, hidden = simulate(n_rows, n_columns, share, curvature=curvature)
    y = table.to_numpy() @ np.linspace(-1, 1, n_columns) + np.random.default_rng(1).normal(
        size=n_rows
    )
    return table.mask(hidden), y


def method_times(X, y):
    imputer, regressor = BayesianImputer(random_state=0), BayesianMissingRegressor(random_state=0)
    classifier = BayesianMissingClassifier(random_state=0)
    peer = make_pipeline(IterativeImputer(), BayesianRidge())
    calls = {
        "peer fit": (peer.fit, X, y),
        "peer transform": (peer[0].transform, X),
        "peer transform, one row": (peer[0].transform, X[:1]),
        "imputer fit": (imputer.fit, X),
        "imputer transform": (imputer.transform, X),
        "imputer transform, one row": (imputer.transform, X[:1]),
        "imputer sample_imputations": (imputer.sample_imputations, X),
        "imputer imputation_interval": (imputer.imputation_interval, X),
        "imputer score": (imputer.score, X),
        "regressor fit": (regressor.fit, X, y),
        "regressor predict": (regressor.predict, X),
        "regressor predict, one row": (regressor.predict, X[:1]),
        "regressor predict with std": (regressor.predict, X, True),
        "regressor predict_interval": (regressor.predict_interval, X),
        "regressor transform": (regressor.transform, X),
        "regressor sample_imputations": (regressor.sample_imputations, X),
        "regressor imputation_interval": (regressor.imputation_interval, X),
        "regressor summary": (regressor.summary,),
        "classifier fit": (classifier.fit, X, y > np.median(y)),
        "classifier predict_proba": (classifier.predict_proba, X),
    }
    return {name: 1000 * seconds(*call) for name, call in calls.items()}


def methods():
    method_times(*simulated(300, 4, 0.2))
    cases = [((300, 8, 0.2, 0.3), container) for container in CONTAINERS]
    cases += [((10_000, 20, *rest), "array") for rest in [(0.2, 0), (0.2, 0.3), (0.6, 0)]]
    for shape, container in cases:
        X, y = simulated(*shape)
        times = pd.Series(method_times(CONTAINERS[container](X), y)).round(1)
        print(f"ms; rows, columns, gaps, curvature {shape}; {container}\n{times.to_string()}")


def scale():
    for n_rows in (300, 100_000, 1_000_000):
        for model, method, curvature in (
            (BayesianImputer(), "transform", 0.3),
            (BayesianMissingRegressor(), "predict", 0),
        ):
            frame, y = simulated(n_rows, 20, 0.2, curvature)
            X = np.ascontiguousarray(frame)
            tracemalloc.start()
            fitting = seconds(model.set_params(random_state=0).fit, X, y, budget=1e-9)
            using = seconds(getattr(model, method), X, budget=1e-9)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"{n_rows} x 20 {type(model).__name__}:",
                f"fit {fitting:.1f} s, {method} {using:.1f} s,",
                f"peak {peak / 1e6:.0f} MB = {peak / X.nbytes:.1f}x the input,",
                f"pickle {len(pickle.dumps(model)) / 1e6:.1f} MB",
                flush=True,
            )


def wide():
    table, hidden = simulate(300, 1000)
    X, signal = table.mask(hidden), table.iloc[:, :50].sum(axis=1)
    y = signal + signal.std() / 2 * np.random.default_rng(1).normal(size=300)
    print(f"300 x 1,000 imputer: {seconds(BayesianImputer().fit_transform, X):.0f} s", flush=True)
    model = BayesianMissingRegressor()
    fitting = seconds(model.fit, X, y)
    print(f"300 x 1,000 regressor: {fitting:.0f} s, ESS {model.summary()['ess'].min():.0f}")


def startup():
    data = "import numpy; X = numpy.random.lognormal(size=(300, 5)); X[::3, 0] = numpy.nan"
    programs = {
        "import IterativeImputer": "from sklearn.impute import IterativeImputer",
        "import": "import skbayes_latent",
        "imputer": f"{data}; import skbayes_latent as s; s.BayesianImputer().fit_transform(X)",
        "regressor": f"{data}; import skbayes_latent as s; "
        "s.BayesianMissingRegressor().fit(X, X[:, 1] + X[::-1, 2]).predict(X)",
    }
    for name, program in programs.items():
        with tempfile.TemporaryDirectory() as cache:

            def run(program=program, cache=cache):
                environment = os.environ | {"NUMBA_CACHE_DIR": cache}
                subprocess.run([sys.executable, "-c", program], env=environment, check=True)

            print(
                f"{name}: cold {seconds(run):.1f} s, warm {seconds(run, budget=3):.1f} s",
                flush=True,
            )


def jobs():
    """With BLAS left as it comes, so that oversubscription would show."""
    X, y = simulated(10_000, 20, 0.2)
    pipeline = make_pipeline(BayesianImputer(), BayesianRidge())
    for n_jobs in (1, 2):
        fits = seconds(BayesianImputer(n_jobs=n_jobs).fit_transform, X, budget=6)
        folds = seconds(lambda n: cross_validate(pipeline, X, y, cv=4, n_jobs=n), n_jobs, budget=12)
        print(f"n_jobs={n_jobs}: fit_transform {fits:.1f} s, cross_validate {folds:.1f} s")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*Early stopping")
    for part in sys.argv[1:] or ["methods", "scale", "wide", "startup", "jobs"]:
        with threadpool_limits(None if part == "jobs" else 1):
            globals()[part]()
