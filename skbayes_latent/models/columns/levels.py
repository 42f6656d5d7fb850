"""Category columns as low-dimensional embeddings of their levels."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from skbayes_latent._typing import Floats, Integers

WIDEST = 8
"""The most dimensions that the imputer spends on a column, however many levels it has."""
FEWEST_ROWS = 5
"""A rarer level of a many-levelled column would mostly describe its own rows."""


class Levels(NamedTuple):
    """The category columns. Their levels are numbered in one run, as are their dimensions."""

    level_starts: Integers
    """(column + 1)"""
    dimension_starts: Integers
    """(column + 1)"""
    embeddings: Floats
    """(level, widest embedding)"""
    frequencies: Floats
    """(level)"""
    values: Floats
    """(level): the number that stands for it in a table; ascending within a column"""

    def spans(self) -> list[tuple[slice, slice]]:
        """Return each column's levels and its dimensions."""
        levels, dimensions = self.level_starts.tolist(), self.dimension_starts.tolist()
        return [
            (slice(*levels[c : c + 2]), slice(*dimensions[c : c + 2]))
            for c in range(len(levels) - 1)
        ]


def join_levels(values: list[Floats], counts: list[Floats], embeddings: list[Floats]) -> Levels:
    widths = [embedding.shape[1] for embedding in embeddings]
    level_starts = np.cumsum([0, *map(len, values)])
    joined = np.zeros((level_starts[-1], max(widths, default=0)))
    for start, embedding in zip(level_starts, embeddings, strict=False):
        joined[start : start + len(embedding), : embedding.shape[1]] = embedding
    return Levels(
        level_starts,
        np.cumsum([0, *widths]),
        joined,
        np.concatenate([[], *(each / each.sum() for each in counts)]),
        np.concatenate([[], *values]),
    )


def dummy_embedding(counts: Floats) -> Floats:
    """Return standardised indicators of every level but the first."""
    shares = counts[1:] / counts.sum()
    return (np.eye(len(counts))[:, 1:] - shares) / np.sqrt(shares * (1 - shares))


def canonical_embedding(
    codes: Integers, counts: Floats, whitened: Floats, *, ordered: bool
) -> Floats:
    """Return the contrasts of levels that the numeric columns tell apart best.

    `codes` gives the level (or -1) of each row of `whitened`, the completed numeric columns with
    their correlations removed. The result has mean zero and unit covariance.
    """
    n_levels, shares = len(counts), counts / counts.sum()
    seen = np.flatnonzero(codes >= 0)
    if n_levels < 2 or whitened[seen].size == 0:
        return np.zeros((n_levels, 0))
    members = sparse.csr_array((np.ones(len(seen)), (codes[seen], seen)), (n_levels, len(codes)))
    sizes = members.sum(axis=1)
    sums = members @ (whitened - whitened[seen].mean(axis=0))
    many = n_levels > WIDEST + 1
    if many:
        sums[sizes < FEWEST_ROWS] = 0
    root_sizes = np.sqrt(np.maximum(sizes, 1))[:, None]
    directions, strengths, _ = np.linalg.svd(sums / root_sizes, full_matrices=False)
    # Levels that differ only by chance give singular values up to about this.
    noise = np.sqrt(np.count_nonzero(sizes >= FEWEST_ROWS)) + np.sqrt(whitened.shape[1])
    contrasts = (directions / root_sizes)[:, strengths > (0.9 * noise if many else 1e-6)]
    if ordered:
        contrasts = np.column_stack([ndtri(np.cumsum(shares) - shares / 2), contrasts])
    contrasts = contrasts[:, : min(WIDEST, n_levels - 1)]
    root_shares = np.sqrt(shares)[:, None]
    basis, lengths, _ = np.linalg.svd((contrasts - shares @ contrasts) * root_shares, False)
    basis = basis[:, lengths > 1e-8 * lengths.max(initial=0)]
    # The sign of a singular vector is arbitrary, and must not depend on rounding.
    return basis * np.where(np.arange(1, n_levels + 1) ** 0.5 @ basis < 0, -1, 1) / root_shares


def gaussian_corrections(levels: Levels, means: Floats, precisions: Floats) -> Floats:
    """Return log frequency - log normal density of each level's embedding, for each Gaussian."""
    corrections = np.tile(np.log(levels.frequencies), (len(means), 1))
    if levels.dimension_starts[-1] == 0:
        return corrections
    covariances = np.linalg.inv(precisions)
    for span, dimensions in levels.spans():
        factor = np.linalg.cholesky(covariances[:, dimensions, dimensions])
        offsets = levels.embeddings[span, : factor.shape[1]].T - means[:, dimensions, None]
        corrections[:, span] += 0.5 * (np.linalg.solve(factor, offsets) ** 2).sum(axis=1)
        corrections[:, span] += np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)[:, None]
    return corrections
