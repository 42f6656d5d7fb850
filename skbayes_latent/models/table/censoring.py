"""Gaps that are known to lie within bounds, such as values below a limit of detection.

A walker holds them as if they were observed, and draws each again given the rest of its row.
"""

from dataclasses import dataclass

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.truncation import truncated_draws
from skbayes_latent.models.table.mixture import Mixture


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
            completed[rows, dimension] = truncated_draws(
                centres, np.sqrt(variances), *self.bounds[own].T, rng
            )
        return completed[self.rows, self.dimensions]


UNCENSORED = Censored(np.zeros(0, dtype=np.intp), np.zeros(0, dtype=np.intp), np.zeros((0, 2)))
