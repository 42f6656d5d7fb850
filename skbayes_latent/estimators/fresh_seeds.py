"""Seeds for `sample_posterior`: new at each call and chunk, yet the same for the same sequence."""

import hashlib
import threading
from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent.estimators.base import seed_from
from skbayes_latent.inputs.tables import Table

_COUNTING = threading.Lock()
"""A lock on the estimator itself would not pickle."""


def fresh_seed(estimator: Any, table: Table) -> int:
    """Count a call on a fitted estimator, and return that call's seed.

    Copies of an estimator on different workers count alike, so the chunk is mixed in as well.
    """
    with _COUNTING:
        call = getattr(estimator, "_n_calls_", 0)
        estimator._n_calls_ = call + 1
        seed = seed_from(estimator.random_state)
    digest = hashlib.blake2b(f"{seed} {call}".encode(), digest_size=7)
    # NaNs differ in their bits.
    digest.update(np.where(np.isnan(table.values), np.inf, table.values).tobytes())
    if isinstance(table.source, pd.DataFrame):
        digest.update(pd.util.hash_pandas_object(table.source.index).to_numpy().tobytes())
    for j in np.flatnonzero(table.carried):
        digest.update(repr(table.columns[j].tolist()).encode())
    return int.from_bytes(digest.digest())
