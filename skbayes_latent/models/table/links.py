"""Strong relations among a few dimensions, which factors miss: their residuals correlate.

They are found after the factor model is sampled, and only move and narrow each gap's distribution.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.gaussian.batches import row_blocks
from skbayes_latent.models.gaussian.factors import Factors, condition_scores

MOST_PARTNERS = 6
"""Of one dimension. Several, since the best may be a gap in the same row."""
WINDOW = 2048
"""Partners are sought among at most so many adjacent dimensions, which keeps the search linear."""
FALSE_PARTNERS = 0.05
"""How many a dimension of normal noise gets by chance."""
LEAST_SUPPORT = 2.0
"""A sum of products, over the root of their squares. A few outlying rows cannot reach it."""
RIDGE_ROWS = 10.0
"""Correlations are pulled to zero as if by so many rows."""


class Links(NamedTuple):
    places: Integers
    """(dimension): its link, or -1"""
    partners: Integers
    """(link, partner): their dimensions, padded with the link's own"""
    correlations: Floats
    """(link, 1 + partner, 1 + partner): of the residuals, the link's own first"""


def _residuals(rows: Floats, centre: Factors) -> tuple[Floats, Floats]:
    """Return what the factors predict of the cells, and the standardised rest; NaN at the gaps."""
    scores = condition_scores(rows, centre).centres
    fitted = centre.mean + (scores[:, None] @ centre.loadings.T)[:, 0]
    return fitted, (rows - fitted) / np.sqrt(centre.noise)


def find_links(rows: Floats, centre: Factors) -> Links | None:
    """Find each dimension's partners."""
    residuals = np.vstack([_residuals(rows[b], centre)[1] for b in row_blocks(*rows.shape)]).T
    seen, residuals = ~np.isnan(residuals), np.nan_to_num(residuals).copy()
    n_free = max(1, len(rows) - 1 - centre.loadings.shape[1])
    own, other, strengths = _pairs(residuals, n_free)
    if not len(own):
        return None
    order = np.lexsort((-strengths, own))
    own, other = own[order], other[order]
    linked, ranks = np.unique(own), np.arange(len(own)) - np.searchsorted(own, own)
    places, kept = np.full(len(residuals), -1), ranks < MOST_PARTNERS
    places[linked] = np.arange(len(linked))
    members = np.tile(linked[:, None], 2 + ranks[kept].max())
    members[places[own[kept]], 1 + ranks[kept]] = other[kept]
    blocks = (members[b] for b in row_blocks(len(members), members.shape[1] * len(rows)))
    correlations = np.concatenate([_correlations(residuals[b], seen[b]) for b in blocks])
    return Links(places, members[:, 1:].copy(), correlations)


def _pairs(residuals: Floats, n_free: int) -> tuple[Integers, Integers, Floats]:
    """Return the ordered pairs that correlate beyond chance, and how strongly."""
    size, found = len(residuals), []
    norms = np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-12)
    unit = (residuals / norms).astype(np.float32)
    for members in np.array_split(np.arange(size), math.ceil(size / WINDOW)):
        own, least = unit[members], -ndtri(FALSE_PARTNERS / 2 / len(members)) / math.sqrt(n_free)
        strengths = np.abs(own @ own.T)
        np.fill_diagonal(strengths, 0.0)
        i, j = np.divmod(np.flatnonzero(strengths > math.tanh(least)), len(members))
        squares = own * own
        is_real = strengths[i, j] ** 2 > LEAST_SUPPORT**2 * (squares @ squares.T)[i, j]
        # Only the strongest leave a window, lest a large block of twins fill the memory.
        order = np.flatnonzero(is_real)[np.lexsort((-strengths[i, j][is_real], i[is_real]))]
        i, j = i[order], j[order]
        best = np.arange(len(i)) - np.searchsorted(i, i) < MOST_PARTNERS
        found.append((members[i[best]], members[j[best]], strengths[i[best], j[best]]))
    first, second, values = (np.concatenate(each) for each in zip(*found, strict=True))
    return first, second, values


def _correlations(residuals: Floats, seen: Booleans) -> Floats:
    """Return positive definite correlations of residuals shaped (link, member, row)."""
    counts = seen.astype(float)
    squares = residuals**2 @ counts.mT
    pairwise = residuals @ residuals.mT / np.sqrt(squares * squares.mT + 1e-300)
    # Each pair has its own rows, so together they may contradict each other.
    values, vectors = np.linalg.eigh(pairwise)
    ridge = RIDGE_ROWS / counts[:, 0].sum(axis=1, keepdims=True)
    matrices = (vectors * (np.maximum(values, 0) + ridge)[:, None]) @ vectors.mT
    deviations = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))
    return matrices / deviations[:, None] / deviations[..., None]


def follow_links(
    links: Links, centre: Factors, rows: Floats, gaps: tuple[Integers, Integers]
) -> tuple[Floats, Floats]:
    """Return an offset and a slope for each gap, which map its factor model's value to its own."""
    fitted, residuals = _residuals(rows, centre)
    own = np.flatnonzero(links.places[gaps[1]] >= 0)
    row, dimension = gaps[0][own], gaps[1][own]
    link = links.places[dimension]
    known, correlations = residuals[row[:, None], links.partners[link]], links.correlations[link]
    seen = ~np.isnan(known)
    among = np.where(
        seen[:, None] & seen[..., None], correlations[:, 1:, 1:], np.eye(seen.shape[1])
    )
    towards = correlations[:, 0, 1:] * seen
    weights = np.linalg.solve(among, towards[..., None])[..., 0]
    offsets, slopes = np.zeros(len(gaps[0])), np.ones(len(gaps[0]))
    # Partners explain noise, but not the share of the error that lies in the row's scores.
    n_seen = np.count_nonzero(~np.isnan(rows), axis=1)[row]
    noise_shares = np.maximum(1 - centre.loadings.shape[1] / np.maximum(n_seen, 1), 0.0)
    slopes[own] = np.sqrt(1 - noise_shares * np.vecdot(weights, towards))
    shifts = np.sqrt(centre.noise[dimension]) * np.vecdot(weights, np.nan_to_num(known))
    offsets[own] = shifts + (1 - slopes[own]) * fitted[row, dimension]
    return offsets, slopes
