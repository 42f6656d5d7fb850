"""Category columns as embeddings of their levels, in the same Gaussian as the numbers."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skbayes_latent._typing import Floats, Integers

FEW_LEVELS = 9
"""Up to this many levels get every contrast. More get those that other columns tell apart."""
FEWEST_ROWS = 3
"""A rarer level of a many-levelled column would mostly describe its own rows."""
WIDEST = 256
"""The most contrasts of one column."""
LEANING = 0.9
"""A contrast is kept from this share of what chance gives, since a lost one costs the more."""
MOST_PAIRS = 2**18
"""The largest table of two columns' levels that is searched for contrasts."""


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
    blends: Floats
    """(column): the share of linear probabilities, beside Bayes' rule; see `probabilities`"""
    tilts: Floats
    """(level): multiplies the blended probability"""
    pair_starts: Integers
    """(level + 1): where its pairs begin"""
    pair_levels: Integers
    """(pair): the level of another column that it tilts"""
    pair_tilts: Floats

    @property
    def n_dimensions(self) -> int:
        return int(self.dimension_starts[-1])

    def spans(self) -> list[tuple[slice, slice]]:
        """Return each column's levels and its dimensions."""
        levels, dimensions = self.level_starts.tolist(), self.dimension_starts.tolist()
        return [
            (slice(*levels[c : c + 2]), slice(*dimensions[c : c + 2]))
            for c in range(len(levels) - 1)
        ]

    def embedding(self, span: slice, dimensions: slice) -> Floats:
        return self.embeddings[span, : dimensions.stop - dimensions.start]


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
        np.zeros(len(values)),
        np.ones(level_starts[-1]),
        np.zeros(level_starts[-1] + 1, dtype=np.intp),
        np.zeros(0, dtype=np.intp),
        np.zeros(0),
    )


def dummy_embedding(counts: Floats) -> Floats:
    """Return standardised indicators of every level but the first."""
    shares = counts[1:] / counts.sum()
    return (np.eye(len(counts))[:, 1:] - shares) / np.sqrt(shares * (1 - shares))


def full_embedding(counts: Floats) -> Floats:
    """Return every contrast, with unit covariance: each level against those that are commoner."""
    rarest_first = np.argsort(counts, kind="stable")[:-1]
    return _orthonormal(np.eye(len(counts))[:, rarest_first], counts)


def _orthonormal(contrasts: Floats, counts: Floats) -> Floats:
    """Give contrasts mean zero and unit covariance, and drop those that earlier ones span."""
    shares = counts / counts.sum()
    weighted = (contrasts - shares @ contrasts) * np.sqrt(shares)[:, None]
    basis = np.zeros((len(counts), 0))
    for contrast in (weighted / np.maximum(np.linalg.norm(weighted, axis=0), 1e-300)).T:
        rest = contrast - basis @ (contrast @ basis)
        if rest @ rest > 0.01 and basis.shape[1] < WIDEST:
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return basis / np.sqrt(shares)[:, None]


def canonical_embedding(
    codes: Integers, counts: Floats, whitened: Floats, others: list[Integers]
) -> Floats:
    """Return the contrasts of levels that other columns tell apart better than chance would.

    `codes` gives the level (or -1) of each row of `whitened`, the completed dimensions with their
    correlations removed. `others` holds the codes of the other many-levelled columns.
    """
    n_levels, seen = len(counts), codes >= 0
    members = sparse.csr_array(
        (np.ones(seen.sum()), (codes[seen], np.flatnonzero(seen))), (n_levels, len(codes))
    )
    centred = whitened - whitened[seen].sum(axis=0) / max(1, int(seen.sum()))
    contrasts = [_told_apart(members @ centred, members.sum(axis=1), whitened.shape[1])]
    for other in others:
        both, n_others = seen & (other >= 0), other.max() + 1
        if both.any() and n_levels * n_others <= MOST_PAIRS:
            counted = np.bincount(codes[both] * n_others + other[both], None, n_levels * n_others)
            pairs = counted.reshape(n_levels, n_others).astype(float)
            sizes, shares = pairs.sum(axis=1), pairs.sum(axis=0) / both.sum()
            sums = (pairs - np.outer(sizes, shares))[:, shares > 0] / np.sqrt(shares[shares > 0])
            contrasts.append(_told_apart(sums, sizes, sums.shape[1]))
    return _orthonormal(np.hstack(contrasts), counts)


def _told_apart(sums: Floats, sizes: Floats, width: int) -> Floats:
    """Return canonical contrasts from each level's `sums` of `width` whitened variables."""
    common = sizes >= FEWEST_ROWS
    if not (common.any() and width):
        return np.zeros((len(sizes), 0))
    root_sizes, n_rows = np.sqrt(np.maximum(sizes, 1))[:, None], sizes.sum()
    directions, strengths, _ = np.linalg.svd(sums * common[:, None] / root_sizes, False)
    # By chance, the largest canonical correlation is about this (Wachter's law).
    a, b = common.sum() / n_rows, min(1.0, width / n_rows)
    chance = np.sqrt(a * (1 - b)) + np.sqrt(b * (1 - a))
    contrasts = (directions / root_sizes)[:, strengths > LEANING * chance * np.sqrt(n_rows)]
    # The sign of a singular vector is arbitrary, and must not depend on rounding.
    return contrasts * np.where(np.sqrt(np.arange(1, len(sizes) + 1)) @ contrasts < 0, -1, 1)


def gaussian_corrections(levels: Levels, means: Floats, precisions: Floats) -> Floats:
    """Return log frequency - log normal density of each level's embedding, for each Gaussian."""
    corrections = np.tile(np.log(levels.frequencies), (len(means), 1))
    if levels.n_dimensions == 0:
        return corrections
    covariances = np.linalg.inv(precisions)
    for span, dimensions in levels.spans():
        factor = np.linalg.cholesky(covariances[:, dimensions, dimensions])
        offsets = levels.embedding(span, dimensions).T - means[:, dimensions, None]
        corrections[:, span] += 0.5 * (np.linalg.solve(factor, offsets) ** 2).sum(axis=1)
        corrections[:, span] += np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)[:, None]
    return corrections
