"""A Gaussian of low rank plus a diagonal, and a row's scores given its observed cells.

    scores ~ Normal(0, I),   row | scores ~ Normal(mean + loadings @ scores, diag(noise))

Nothing here is as large as the square of the dimensions.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from skbayes_latent._typing import Floats, Integers


class Factors(NamedTuple):
    """Parameters. The arrays may lead with draws."""

    mean: Floats
    """(dimension)"""
    loadings: Floats
    """(dimension, factor)"""
    noise: Floats
    """(dimension): a variance"""

    def at(self, index: int | slice | Integers) -> Factors:
        return Factors(*(field[index] for field in self))


class Scores(NamedTuple):
    """The normal distribution of each row's scores."""

    centres: Floats
    """(row, factor)"""
    roots: Floats
    """(row, factor, factor): R, where the covariance is R' R"""
    log_densities: Floats
    """(row): of its observed cells, less the powers of 2 pi"""


def condition_scores(rows: Floats, factors: Factors) -> Scores:
    """Condition one Gaussian on rows with NaN at their gaps, by Woodbury's identity."""
    seen, deviations = ~np.isnan(rows), np.sqrt(factors.noise)
    white = np.where(seen, (rows - factors.mean) / deviations, 0.0)
    loadings = factors.loadings / deviations[:, None]
    identity = np.eye(loadings.shape[1])
    whole, roots = identity + loadings.T @ loadings, np.empty((len(rows), *identity.shape))
    for root, own, is_full in zip(roots, seen, seen.mean(axis=1) > 0.5, strict=True):
        fewer = loadings.compress(own != is_full, axis=0)
        root[:] = whole - fewer.T @ fewer if is_full else identity + fewer.T @ fewer
    for root, factor in zip(roots, np.linalg.cholesky(roots), strict=True):
        root[:] = dtrtri(factor, lower=True)[0]
    # One product a row, since BLAS rounds a row differently among others.
    shifts = (white[:, None] @ loadings) @ roots.mT
    distances = np.vecdot(white, white) - np.vecdot(shifts, shifts)[:, 0]
    log_roots = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    log_densities = log_roots - np.vecdot(seen, np.log(deviations)) - 0.5 * distances
    return Scores((shifts @ roots)[:, 0], roots, log_densities)
