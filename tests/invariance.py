"""Geweke's joint test of a sampler, from independent starts.

Draw parameters from the prior and data from them. The parameters are then one draw from that data's
posterior, so steps of a right sampler leave the joint distribution as it is: no function of both
changes on average. Each replicate starts anew, so the errors need no autocorrelation time.
"""

import numpy as np
import pandas as pd
from scipy import stats


def drifts(replicate, n_replicates, seed=0):
    """Return each quantity's change in Monte Carlo errors.

    `replicate(rng)` returns the quantities before and after the steps, as dicts of one value a
    walker. They are compared by rank, since priors have heavy tails.
    """
    rng = np.random.default_rng(seed)
    pairs = [replicate(rng) for _ in range(n_replicates)]
    scores = {}
    for name in pairs[0][0]:
        values = np.array([[before[name], after[name]] for before, after in pairs])
        ranks = stats.rankdata(values).reshape(values.shape).mean(axis=2)
        changes = ranks[:, 1] - ranks[:, 0]
        scores[name] = changes.mean() / stats.sem(changes)
    return pd.Series(scores)


def wishart(freedom, scale, rng, size=()):
    """Draw by Bartlett's decomposition; scipy's checks would take most of a replicate's time."""
    n = len(scale)
    lower = np.tril(rng.normal(size=(*size, n, n)), -1)
    lower[..., range(n), range(n)] = np.sqrt(rng.chisquare(freedom - np.arange(n), (*size, n)))
    root = np.linalg.cholesky(scale) @ lower
    return root @ root.mT


def normal_rows(means, precisions, rng):
    """Draw one row for each of the `means`."""
    noise = rng.normal(size=(*means.shape, 1))
    return means + np.linalg.solve(np.linalg.cholesky(precisions).mT, noise)[..., 0]


def squared_distances(offsets, precisions):
    return np.einsum("...i,...ij,...j->...", offsets, precisions, offsets)
