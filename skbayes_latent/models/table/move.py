"""What the moves of a table with a full covariance share: their rows, stages and summaries."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import Batch, row_blocks
from skbayes_latent.models.gaussian.pilot import Pilot, effort, first_rows, run_pilot
from skbayes_latent.models.sampling.warmup import Settling
from skbayes_latent.models.table.censoring import Censoring
from skbayes_latent.models.table.mixture import Mixture
from skbayes_latent.models.table.products import Products

GROWTH = 4
"""Each stage sees this many times the rows of the last, in a third of the sweeps."""


@dataclass(frozen=True)
class Encoded:
    """What every walker is given."""

    batch: Batch
    encoding: Encoding
    first: int
    """The first dimension in which components differ: see `components`."""
    censoring: Censoring
    has_ties: Booleans
    """(numeric column): whether it has point masses"""


class State(NamedTuple):
    """One walker's completion of the rows, and its parameters."""

    rows: Floats
    offsets: Floats
    """(row, dimension): what products add to the means; it may be broadcast"""
    labels: Integers
    mixture: Mixture
    products: Products | None = None

    def take(self, rows: Integers) -> State:
        return self._replace(
            rows=self.rows[rows], offsets=self.offsets[rows], labels=self.labels[rows]
        )


class TableMove(Settling):
    """A long table is warmed up on few of its rows, and then on ever more: the `batch`."""

    moments: Floats
    """(walker, 1 + dimension, 1 + dimension): of the rows as the last `update` completed them"""
    positions: Floats
    """Those that it left."""

    def __init__(self, table: Encoded, n_sweeps: float, closing: int = 0) -> None:
        """The last stage ends with at least `closing` sweeps, and has two before those."""
        self.table, self.n_sweeps, self.closing = table, n_sweeps, closing
        self.size, self.levels = table.batch.rows.shape[1], table.encoding.levels
        self.limit = one_gaussian.excess_limit(table.batch)

    def run_pilot(self, rng: np.random.Generator) -> Pilot:
        """Begin the first stage, and return a Gaussian for each walker to start from."""
        self.batch = first_rows(self.table.batch, rng)
        self._begin(self.n_sweeps * effort(self.batch))
        pilot = run_pilot(self.batch, rng)
        excess = pilot.gaussian.excess  # The first rows may have needed more than all of them do.
        np.minimum(excess, max(self.limit, one_gaussian.LEAST_EXCESS), out=excess)
        return pilot

    def next_stage(self, positions: Floats) -> bool:
        whole, n_rows = self.table.batch, GROWTH * len(self.batch)
        if self.batch is whole:
            return False
        self.batch = whole if 2 * n_rows >= len(whole) else whole.subset(n_rows, self.rng)
        self._begin(self.planned / 3)
        return True

    def _begin(self, n_sweeps: float) -> None:
        self._n_closing = -np.inf
        if self.batch is self.table.batch:
            self._n_closing = self.closing * effort(self.batch)
        self.begin(max(n_sweeps, 2 + self._n_closing), _standard_errors(self.batch))

    @property
    def is_closing(self) -> bool:
        return self.n_left <= self._n_closing + 1

    def summarise(self, positions: Floats) -> Floats:
        """Return what no relabelling of components changes: each dimension's mean, then each
        one's standard deviation, and last the root mean square of the correlations."""
        moments, size = self.moments, self.size
        means = moments[:, 0, 1:] / moments[:, 0, :1]
        covariances = moments[:, 1:, 1:] / moments[:, :1, :1] - means[:, None] * means[..., None]
        variances = np.maximum(np.diagonal(covariances, axis1=1, axis2=2), 1e-12)
        squares = np.vecdot(np.vecdot(covariances**2, 1 / variances[:, None]), 1 / variances)
        correlation = np.sqrt(np.maximum(squares - size, 0) / max(1, size * (size - 1)))
        return np.column_stack([means, np.sqrt(variances), correlation])

    @abstractmethod
    def state(self, walker: int) -> State: ...


def _standard_errors(batch: Batch) -> Floats:
    """Return those of `TableMove.summarise`, from the observed cells."""
    counts, fourths = np.ones((2, batch.rows.shape[1]))
    for block in row_blocks(*batch.rows.shape):
        squares = batch.rows[block] ** 2
        counts += np.sum(squares >= 0, axis=0)
        fourths += np.nansum(squares * squares, axis=0)
    return np.r_[counts**-0.5, 0.5 * np.sqrt(fourths) / counts, 0.0]
