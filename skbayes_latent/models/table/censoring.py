"""Gaps that are known to lie within bounds, such as values below a limit of detection.

A walker holds them as if they were observed, and draws each again given the rest of its row.
"""

import math
from dataclasses import dataclass

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.pilot import Pilot
from skbayes_latent.models.gaussian.truncation import truncated_draws
from skbayes_latent.models.simd.lanes import WIDTH, lane_zeros
from skbayes_latent.models.table.mixture import Mixture

N_SWEEPS, MOST_SWEEPS = 8, 400
"""Of `settle`. The part of the way that a sweep closes falls as the uncensored share squared."""


@dataclass(frozen=True)
class Censored:
    rows: Integers
    dimensions: Integers
    bounds: Floats
    """(cell, 2): on the model's scale"""

    def __len__(self) -> int:
        return len(self.rows)

    def holding(self, batch: Batch, values: Floats) -> Batch:
        """Return the batch with these cells set to `values`."""
        if not len(self):
            return batch
        cells = batch.rows.copy()
        cells[self.rows, self.dimensions] = values
        return Batch(cells, batch.codes, batch.places)

    def draw(
        self, completed: Floats, labels: Integers, mixture: Mixture, rng: np.random.Generator
    ) -> Floats:
        """Return new values, drawn one dimension at a time in the `completed` rows."""
        for dimension in np.unique(self.dimensions):
            own = self.dimensions == dimension
            rows, k = self.rows[own], labels[self.rows[own]]
            weights = mixture.precisions[k, dimension]
            variances = 1 / weights[:, dimension]
            centres = completed[rows, dimension]
            centres -= variances * np.vecdot(weights, completed[rows] - mixture.means[k])
            low, high = self.bounds[own].T
            completed[rows, dimension] = truncated_draws(
                centres, np.sqrt(variances), low, high, rng
            )
        return completed[self.rows, self.dimensions]

    def settle(self, pilot: Pilot, rng: np.random.Generator) -> Pilot:
        """Return a pilot that knows the bounds, from one that took these cells for plain gaps.

        That one would start them all on their bounds, a pile that a component takes and keeps. It
        would also centre the components' prior on the observed tail alone.
        """
        if not len(self):
            return pilot
        batch, rows = pilot.batch, pilot.completed(0)
        gaussian = one_gaussian.new_gaussian(rows.shape[1])
        for target, source in zip(gaussian, pilot.gaussian, strict=True):
            target[:] = source
        limit = one_gaussian.most_excess(rows.shape[1], batch.n_paired)
        labels, entries = np.zeros(len(batch), dtype=np.intp), lane_zeros(batch.n_gaps)
        mean, precision = gaussian.mean[None, :, 0], gaussian.precision[None, ..., 0]
        first_walker = Mixture(
            np.zeros(1), mean, precision, np.zeros((1, 0))
        )  # views, which follow
        uncensored = max(1 - np.bincount(self.dimensions).max() / len(batch), 1 / len(batch))
        completions = lane_zeros(batch.n_gaps)
        # The lanes share a batch, so one chain runs, and its last steps give the completions.
        for step in range(WIDTH + min(math.ceil(N_SWEEPS / uncensored**2), MOST_SWEEPS)):
            held = self.holding(batch, self.draw(rows, labels, first_walker, rng))
            one_gaussian.sweep(gaussian, held, entries, limit, rng)
            rows = held.completed(entries[:, 0])
            completions[:, step % WIDTH] = rows[batch.gap_cells]
        return Pilot(batch, gaussian, completions)


UNCENSORED = Censored(np.zeros(0, dtype=np.intp), np.zeros(0, dtype=np.intp), np.zeros((0, 2)))
