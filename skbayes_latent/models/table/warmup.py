"""How a table's move warms up: on few rows until it stops drifting, and then on ever more."""

import math

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.pilot import effort
from skbayes_latent.models.sampling.diagnostics import has_settled
from skbayes_latent.models.sampling.driver import Sweep

GROWTH = 4
"""Each stage sees this many times the rows of the last, in a third of the sweeps."""
PATIENCE = 6
"""The first stage may run on to this many times its planned sweeps."""


class TableMove(Sweep):
    """A move whose `update` sweeps `batch`, and leaves the completed rows' `moments`."""

    moments: Floats
    """(walker, 1 + dimension, 1 + dimension)"""

    def __init__(self, whole: Batch, first: Batch, n_sweeps: float) -> None:
        self.whole, self.batch = whole, first
        self.size = whole.rows.shape[1]
        self.planned = self.stage_sweeps = self.stage_end = math.ceil(n_sweeps * effort(first))
        self.steps: tuple[Floats, ...] = ()
        self.settled: bool | None = None

    @property
    def trace(self) -> Floats:
        """(walker, step, quantity) of the first stage: see `summarise`."""
        return np.stack(self.steps, axis=1)

    def tune(self, positions: Floats, step: int) -> bool:
        if self.settled is None:
            self.steps += (summarise(self.moments),)
        if step < self.stage_end:
            return True
        if self.settled is None:
            settled = has_settled(self.trace)
            if not settled and step < PATIENCE * self.planned:
                self.stage_end = math.ceil(1.5 * step)
                return True
            self.settled = settled
        if self.batch is self.whole:
            return False
        n_rows = GROWTH * len(self.batch)
        is_last = 2 * n_rows >= len(self.whole)
        self.move_to(self.whole if is_last else self.whole.subset(n_rows, self.rng), positions)
        self.stage_sweeps = math.ceil(max(effort(self.batch), self.stage_sweeps / 3))
        self.stage_end = step + self.stage_sweeps
        return True

    def move_to(self, batch: Batch, positions: Floats) -> None:
        self.batch = batch


def summarise(moments: Floats) -> Floats:
    """Return what no relabelling of components changes: each dimension's mean, then each one's
    standard deviation, and last the root mean square of the correlations."""
    size = moments.shape[1] - 1
    means = moments[:, 0, 1:] / moments[:, 0, :1]
    covariances = moments[:, 1:, 1:] / moments[:, :1, :1] - means[:, None] * means[..., None]
    variances = np.maximum(np.diagonal(covariances, axis1=1, axis2=2), 1e-12)
    squares = np.vecdot(np.vecdot(covariances**2, 1 / variances[:, None]), 1 / variances)
    correlation = np.sqrt(np.maximum(squares - size, 0) / max(1, size * (size - 1)))
    return np.column_stack([means, np.sqrt(variances), correlation])
