"""Rows as the samplers read them, and the subsets that warm a sampler up."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.rows import pattern_order

BLOCK_CELLS = 2**18
FIRST_ROWS = 2000
"""The most rows that the first sweeps see."""
SPARE_ROWS = 8
"""Rows beyond one a dimension, without which a covariance is too rough to start from."""
QUOTA, FULLEST_SHARE = 4, 0.6
"""The fullest rows show each dimension this often a dimension, if this share of all rows does."""
SPARSE_SHARE = 0.25
"""A subset gives a column that is observed more seldom about this share of its rows."""


def row_blocks(n_rows: int, row_size: int) -> list[slice]:
    """Cut rows into blocks that bound the memory of temporary arrays."""
    step = max(1, BLOCK_CELLS // max(1, row_size))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def summer(places: Integers, n_places: int) -> sparse.csc_array:
    """Return the matrix that adds up values by their places."""
    count = len(places)
    return sparse.csc_array((np.ones(count), places, np.arange(count + 1)), (n_places, count))


class Rows(NamedTuple):
    """What a kernel needs of a `Batch`."""

    cells: Floats
    codes: Integers
    most_gaps: int


@dataclass(frozen=True)
class Batch:
    """Encoded rows. They are quickest in `pattern_order`."""

    rows: Floats
    """(row, dimension), NaN at the gaps"""
    codes: Integers
    """(row, category column): the level, or -1"""
    places: Integers
    """(row): its place in the table, by which side data such as its group is looked up"""

    @classmethod
    def of(cls, rows: Floats) -> Batch:
        """Return a batch of numbers alone, sorted."""
        order = pattern_order(np.isnan(rows))
        return cls(rows[order], np.zeros((len(rows), 0), dtype=np.intp), order)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def gap_counts(self) -> Integers:
        return np.isnan(self.rows).sum(axis=1)

    @cached_property
    def n_gaps(self) -> int:
        return int(self.gap_counts.sum())

    @cached_property
    def slots(self) -> Integers:
        """Where each row's gaps start among all the gaps."""
        return np.cumsum(self.gap_counts) - self.gap_counts

    @cached_property
    def bundle(self) -> Rows:
        return Rows(self.rows, self.codes, int(self.gap_counts.max(initial=0)))

    @property
    def observed_share(self) -> float:
        return 1 - self.n_gaps / max(1, self.rows.size)

    @property
    def n_paired(self) -> float:
        """The rows that show a typical pair of dimensions, and so inform their covariance."""
        return max(1.0, len(self) * self.observed_share**2)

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
    def observed_shares(self) -> Floats:
        return np.maximum(1 - np.isnan(self.rows).mean(axis=0), 1 / len(self))

    @cached_property
    def gap_places(self) -> Integers:
        """Each gap's place in the flattened rows, in the order that the kernels visit them."""
        size, backwards = self.rows.shape[1], np.flatnonzero(np.isnan(self.rows[:, ::-1]))
        return backwards + size - 1 - 2 * (backwards % max(1, size))

    @cached_property
    def gap_cells(self) -> tuple[Integers, Integers]:
        """The row and the dimension of each gap."""
        return np.divmod(self.gap_places, max(1, self.rows.shape[1]))

    def completed(self, entries: Floats) -> Floats:
        rows = self.rows.copy()
        rows.reshape(-1)[self.gap_places] = entries[: self.n_gaps]
        return rows

    def take(self, chosen: Integers) -> Batch:
        if len(chosen) == len(self):
            return self
        return Batch(self.rows[chosen], self.codes[chosen], self.places[chosen])

    def fullest(self, rng: np.random.Generator) -> list[Batch]:
        """Return the complete rows, and then the fullest that show each dimension, if they help.

        Sweeps close in on an exact relation, or on a column that is mostly gaps, only as fast as
        the share of rows that show it. Here that share is high, and no dimension is left unseen.
        """
        size, sample = self.rows.shape[1], self.subset(10 * FIRST_ROWS, rng)
        complete, stages = np.flatnonzero(sample.gap_counts == 0), []
        if len(complete) >= size + SPARE_ROWS:
            stages.append(sample._varied(rng.permutation(complete)[: max(FIRST_ROWS, 3 * size)]))
        missing = np.isnan(sample.rows)
        order = np.argsort(missing @ (1 / sample.observed_shares) + 0.01 * rng.random(len(sample)))
        seen = ~missing[order]
        # A row is needed once any of its dimensions has had fewer rows than the quota.
        turns = np.where(seen, np.cumsum(seen, axis=0), len(seen) + 1).min(
            axis=1, initial=len(seen) + 1
        )
        chosen = order[turns <= QUOTA * (size + SPARE_ROWS)]
        if 2 * sum(map(len, stages)) < len(chosen) <= FULLEST_SHARE * len(sample):
            stages.append(sample._varied(chosen))
        return stages

    def _varied(self, chosen: Integers) -> Batch:
        """Take these rows, and others to show each level and each column that is constant in them.

        Either lack would pass for an exact relation, and leave a slope with no prior.
        """
        rows = self.rows[chosen]
        is_constant = ~(np.fmax.reduce(rows, axis=0) > np.fmin.reduce(rows, axis=0))
        cells = self.rows[:, is_constant]
        ends = [np.nan_to_num(sign * cells, nan=-np.inf).argmax(axis=0) for sign in (1, -1)]
        shows = (self.codes >= 0) & ~np.isin(self.codes, self.codes[chosen])
        firsts = np.nonzero(shows)[0][np.unique(self.codes[shows], return_index=True)[1]]
        return self.take(np.unique(np.concatenate([chosen, *ends, firsts])))

    def subset(self, n_rows: int, rng: np.random.Generator) -> Batch:
        """Return random rows, favouring those that show a column which is mostly gaps."""
        if n_rows >= len(self):
            return self
        scores = rng.random(len(self))
        for column in np.flatnonzero(self.observed_shares < SPARSE_SHARE):
            favour = self.observed_shares[column] / SPARSE_SHARE
            scores = np.where(np.isnan(self.rows[:, column]), scores, scores * favour)
        return self.take(np.sort(np.argpartition(scores, n_rows)[:n_rows]))
