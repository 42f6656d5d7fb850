"""Geweke's joint test of a sampler, from independent starts.

Draw parameters from the prior and data from them. The parameters are then one draw from that data's
posterior, so steps of a right sampler leave the joint distribution as it is: no function of both
changes on average. Each replicate starts anew, so the errors need no autocorrelation time.
"""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import stats

from skbayes_latent.models.columns.levels import full_embedding, join_levels
from skbayes_latent.models.columns.relations import Relations
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.table.censoring import Censoring
from skbayes_latent.models.table.mixture_move import MixtureMove
from skbayes_latent.models.table.move import Encoded

OVERALL_EXCESS = 3.0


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


def encoded(rows, counts=None, bounds=None):
    """Return rows as a move takes them: perhaps one category, and the last dimension's `bounds`."""
    levels, codes = join_levels([], [], []), np.zeros((len(rows), 0), dtype=np.intp)
    if counts is not None:
        counts = np.array(counts)
        levels = join_levels([np.arange(len(counts))], [counts], [full_embedding(counts)])
        codes = np.repeat(np.arange(len(counts)), counts)[:, None]
    size = rows.shape[1]
    n_numbers = size - levels.n_dimensions
    encoding = SimpleNamespace(
        levels=levels,
        relations=Relations.none(n_numbers),
        n_dimensions=size,
        owners=np.arange(size),
    )
    censoring = Censoring(np.zeros(0, dtype=np.intp), np.zeros((len(rows), 0, 2)))
    if bounds is not None:
        censoring = Censoring(np.array([size - 1]), bounds[:, None])
    batch = Batch(rows, codes, np.arange(len(rows)))
    return Encoded(batch, encoding, levels.n_dimensions, censoring, np.zeros(n_numbers, dtype=bool))


def held_gaussian_move(table, n_components, mean, precision, n_walkers, n_factors=0):
    """Return a move on all the rows, and positions that hold this overall Gaussian."""
    move = MixtureMove(table, n_components, 1, n_factors)
    move.batch, move.censored = table.batch, table.censoring.on(table.batch)
    move.products = move.waiting = []
    move.begin(1)
    move._n_closing = np.inf
    positions = move.layout.zeros(n_walkers)
    parts = move.layout.split(positions)
    parts.mean[:], parts.precision[:], parts.excess[:] = mean, precision, OVERALL_EXCESS
    return move, positions
