"""Rows as the samplers read them, and the subsets that warm a sampler up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skbayes_latent._typing import Floats, Integers

BLOCK_CELLS = 2**18
FIRST_ROWS = 2000
"""The most rows that the first sweeps see."""


def row_blocks(n_rows: int, row_size: int) -> list[slice]:
    """Cut rows into blocks that bound the memory of temporary arrays."""
    step = max(1, BLOCK_CELLS // max(1, row_size))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


@dataclass(frozen=True)
class Batch:
    """Encoded rows, in `pattern_order`."""

    rows: Floats
    """(row, dimension), NaN at the gaps"""
    codes: Integers
    """(row, category column): the level, or -1"""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def gap_counts(self) -> Integers:
        return np.isnan(self.rows).sum(axis=1)

    @cached_property
    def n_gaps(self) -> int:
        return int(self.gap_counts.sum())

    @cached_property
    def most_gaps(self) -> int:
        return int(self.gap_counts.max(initial=0))

    @cached_property
    def observed_moments(self) -> Floats:
        """The part of the moments that never changes: products of observed cells."""
        moments = np.zeros((self.rows.shape[1] + 1,) * 2)
        for block in row_blocks(*self.rows.shape):
            cells = np.insert(self.rows[block], 0, 1.0, axis=1)
            cells[np.isnan(cells)] = 0.0
            moments += cells.T @ cells
        return moments

    @cached_property
    def _observed_shares(self) -> Floats:
        return np.maximum(1 - np.isnan(self.rows).mean(axis=0), 1 / len(self))

    def gap_cells(self) -> tuple[Integers, Integers]:
        """Return the row and dimension of each gap, in the order that the kernels visit them."""
        rows, backwards = np.nonzero(np.isnan(self.rows[:, ::-1]))
        return rows, self.rows.shape[1] - 1 - backwards

    def completed(self, entries: Floats) -> Floats:
        rows = self.rows.copy()
        rows[self.gap_cells()] = entries[: self.n_gaps]
        return rows

    def _lowest(self, scores: Floats, n_rows: int) -> "Batch":
        if n_rows >= len(self):
            return self
        chosen = np.sort(np.argpartition(scores, n_rows)[:n_rows])
        return Batch(self.rows[chosen], self.codes[chosen])

    def fullest(self, rng: np.random.Generator) -> "Batch":
        """Return the complete rows or, if they are too few for a covariance, the most nearly so.

        Sweeps close in on an exact relation, or on a column that is mostly gaps, only as fast as
        the share of rows that show it. Here that share is high.
        """
        n_complete = int(np.count_nonzero(self.gap_counts == 0))
        size = self.rows.shape[1]
        n_rows = (
            min(n_complete, max(FIRST_ROWS, 3 * size)) if n_complete >= size + 8 else 3 * size + 20
        )
        scores = 0.01 * rng.random(len(self))
        for block in row_blocks(*self.rows.shape):
            scores[block] += np.isnan(self.rows[block]) @ (1 / self._observed_shares)
        return self._lowest(scores, n_rows)

    def subset(self, n_rows: int, rng: np.random.Generator) -> "Batch":
        """Return random rows, favouring those that show a column which is mostly gaps."""
        scores = rng.random(len(self))
        for column in np.flatnonzero(self._observed_shares < 0.25):
            share = self._observed_shares[column]
            scores = np.where(np.isnan(self.rows[:, column]), scores, scores * 4 * share)
        return self._lowest(scores, n_rows)
