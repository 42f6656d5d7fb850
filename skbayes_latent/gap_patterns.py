"""What a table's own gaps say about how to check its fills, and about which cannot be checked."""

from collections.abc import Iterator

import numpy as np

from skbayes_latent._typing import Booleans, Floats

ENOUGH = 20
"""Hidden cells by which to judge a column."""
MARGIN = 0.1
"""The share of a range by which a value may pass it. Samples alone do so by a little."""


def trials(
    observed: Booleans, gaps: Booleans, share: float, rng: np.random.Generator
) -> Iterator[tuple[Booleans, Booleans]]:
    """Yield cells to hide, and the columns that are to be judged by them.

    Scattered cells get a trial of their own. They would break up the real patterns, and with
    them any fault that those patterns cause.
    """
    counts = observed.sum(axis=0)
    wanted = np.minimum(np.round(share * counts), np.maximum(counts - 1, 0)).astype(int)
    hidden = _borrowed_gaps(observed, gaps, share, rng)
    judged = hidden.sum(axis=0) >= np.clip(wanted / 2, 1, ENOUGH)
    if judged.any():
        yield hidden, judged
    rest = ~judged & (wanted > 0)
    if rest.any():
        yield _at_most(observed, wanted * rest, rng), rest


def _borrowed_gaps(
    observed: Booleans, gaps: Booleans, share: float, rng: np.random.Generator
) -> Booleans:
    """Lay the gaps of random rows over other rows, until `share` of the cells are hidden."""
    donors = np.flatnonzero(gaps.any(axis=1) & observed.any(axis=1))
    if not len(donors):
        return np.zeros_like(observed)
    hidden = observed & gaps[rng.choice(donors, len(gaps))]
    # A row with nothing left is not like the donor's, which had something to go on.
    hidden[(hidden == observed).all(axis=1)] = False
    counts, order = observed.sum(axis=0), rng.permutation(len(gaps))
    budget = share * counts[gaps[donors].any(axis=0)].sum()
    hidden[order[np.cumsum(hidden.sum(axis=1)[order]) > budget]] = False
    return _at_most(hidden, (max(share, 0.5) * counts).astype(int), rng)


def _at_most(cells: Booleans, counts: np.ndarray, rng: np.random.Generator) -> Booleans:
    chosen = np.zeros_like(cells)
    for j, count in enumerate(counts):
        chosen[rng.permutation(np.flatnonzero(cells[:, j]))[:count], j] = True
    return chosen


def unsupported_shares(values: Floats, gaps: Booleans, categorical: Booleans) -> Floats:
    """Return the share of each column's gaps whose rows are unlike those that show the column.

    Such a row has a number outside their range, a level that they lack, or a value in a column
    that none of them shows. A column without gaps gets NaN.
    """
    shares = np.full(values.shape[1], np.nan)
    for j in np.flatnonzero(gaps.any(axis=0)):
        shown, asked = values[~np.isnan(values[:, j])], values[gaps[:, j]].astype(float)
        if not len(shown):
            shares[j] = 1
            continue
        low, high = np.fmin.reduce(shown), np.fmax.reduce(shown)
        margin = MARGIN * (high - low)
        inside = (low - margin <= asked) & (asked <= high + margin)
        for k in np.flatnonzero(categorical):
            inside[:, k] = np.isin(asked[:, k], shown[:, k])
        shares[j] = (~inside & ~np.isnan(asked)).any(axis=1).mean()
    return shares
