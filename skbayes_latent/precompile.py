"""Compile every kernel into the disk cache: ``python -m skbayes_latent.precompile``."""

import sys
import warnings

import numpy as np
import pandas as pd

from skbayes_latent import (
    ABOAlleleBayes,
    BayesianImputer,
    BayesianMissingClassifier,
    BayesianMissingRegressor,
)
from skbayes_latent.models.simd import cache
from skbayes_latent.models.simd.compiler import KERNELS, is_stored


def call_every_kernel() -> None:
    """Fit small tables that between them take each path, with the types that real calls pass."""
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(200, 1)) + rng.normal(size=(200, 3))
    y = normal.sum(axis=1) + rng.normal(size=200)
    normal[rng.random(normal.shape) < 0.2] = np.nan
    mixed = pd.DataFrame(np.exp(normal)).assign(level=np.where(y > 0, "high", "low"))
    mixed["grade"] = pd.qcut(y, 4, labels=list("abcd"))
    mixed = mixed.mask(rng.random(mixed.shape) < 0.05)

    imputer = BayesianImputer(n_components=3, random_state=0).fit(mixed)
    imputer.transform(mixed)
    imputer.sample_imputations(mixed, 2)
    imputer.imputation_interval(mixed)
    imputer.score(mixed)
    BayesianImputer(max_value=[0, np.inf]).fit(np.c_[np.where(y < 0, np.nan, y), normal[:, 0]])

    for X, prior, own in ((normal, "flat", y), (mixed, "auto", np.exp(y))):
        regressor = BayesianMissingRegressor(prior=prior, n_draws=8, random_state=0).fit(X, own)
        regressor.predict(X)
        regressor.predict_interval(X)
        regressor.sample_imputations(X, 2, y=own)

    grouped = np.c_[np.arange(200) % 20, normal]
    BayesianMissingRegressor(groups=0, n_draws=8, random_state=0).fit(grouped, y)
    BayesianMissingClassifier(groups=0, n_draws=8, random_state=0).fit(grouped, y > 0)
    ABOAlleleBayes(n_draws=8, random_state=0).fit([[186, 38, 13, 284]])


def main() -> None:
    with warnings.catch_warnings(action="ignore"):  # Such short runs do not converge.
        call_every_kernel()
    if left := [each.__name__ for each in KERNELS if not is_stored(each)]:
        sys.exit(
            f"These kernels were not stored: {', '.join(left)}. Can {cache.folders()[0]} be "
            "written? Set NUMBA_CACHE_DIR to a folder that can."
        )
    print(f"All {len(KERNELS)} kernels are compiled and stored.")


if __name__ == "__main__":
    main()
