"""Use the package in many ways after `precompile`, and print each kernel that compiled again.

It is run as a program, since other tests hand kernels types that no real call does.
"""

import tempfile
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl

import skbayes_latent as sk
from skbayes_latent import precompile
from skbayes_latent.models.simd.compiler import KERNELS

rng = np.random.default_rng(1)
FULL = rng.normal(size=(120, 1)) + rng.normal(size=(120, 3))
Y = FULL.sum(axis=1) + rng.normal(size=120)
X = np.where(rng.random(FULL.shape) < 0.2, np.nan, FULL)
FRAME = pd.DataFrame(np.exp(X), columns=list("abc")).assign(
    count=np.round(np.abs(X[:, 0])),
    flag=pd.array(np.where(np.isnan(X[:, 1]), None, Y > 0), dtype="boolean"),
    site=np.arange(120) % 15,
)
WIDE = np.where(rng.random((20, 320)) < 0.1, np.nan, rng.normal(size=(20, 320)))
QUICK = {"n_draws": 4, "random_state": 0}


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def memory_mapped(model):
    with tempfile.TemporaryDirectory() as folder:
        joblib.dump(model, Path(folder, "model"))
        return joblib.load(Path(folder, "model"), mmap_mode="r")


def ask(model, table, y=None):
    methods = "transform sample_imputations imputation_interval predict predict_interval"
    for each in (model.fit(table, y), memory_mapped(model)):
        for name in [*methods.split(), "predict_proba_interval"]:
            if hasattr(each, name):
                getattr(each, name)(table[:12])
                getattr(each, name)(table[:1])
        each.score(table[:12], None if y is None else y[:12])
        if y is not None:
            each.sample_imputations(table[:12], 2, y=y[:12])


def use():
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    for table in (X.astype("f4"), np.asfortranarray(X), read_only(X), strided, X[:, :1], FULL):
        ask(sk.BayesianImputer(**QUICK), table)
        ask(sk.BayesianMissingRegressor(**QUICK), table, read_only(Y))
    ask(sk.BayesianImputer(n_components=4, n_walkers=3, **QUICK), pl.from_pandas(FRAME))
    ask(sk.BayesianImputer(groups="site", **QUICK), FRAME)
    memory_mapped(sk.BayesianImputer(groups="site", **QUICK).fit(FRAME)).transform(
        FRAME.assign(site=99)
    )
    ask(sk.BayesianImputer(max_value=-1, **QUICK), np.where(FULL < -1, np.nan, FULL))
    ask(sk.BayesianImputer(**QUICK), WIDE)
    ask(sk.BayesianMissingRegressor(**QUICK), WIDE, Y[:20])
    ask(sk.BayesianMissingRegressor(prior="ridge", predictor_model="independent", **QUICK), X, Y)
    ask(sk.BayesianMissingRegressor(formula="np.log(a) * b", groups="site", **QUICK), FRAME, Y)
    nested = FRAME.assign(room=np.arange(120) % 30)
    ask(sk.BayesianMissingClassifier(groups=["site", "room"], slopes="a", **QUICK), nested, Y > 0)
    ask(sk.BayesianMissingClassifier(**QUICK), X.astype("f4"), np.digitize(Y, [-1, 1]))
    counts = read_only(np.array([[186.0, 38, 13, 284], [20, 9, 2, 31]]))
    for model in (sk.ABOAlleleEM(), sk.ABOAlleleBayes(**QUICK)):
        for each in (model.fit(counts), memory_mapped(model)):
            each.transform(counts[:1])
            each.score(counts)


if __name__ == "__main__":
    precompile.main()
    before = {each: set(each.signatures) for each in KERNELS}
    with warnings.catch_warnings(action="ignore"):
        use()
    for each in KERNELS:
        for signature in set(each.signatures) - before.get(each, set()):
            print("compiled again:", each.__name__, signature)
