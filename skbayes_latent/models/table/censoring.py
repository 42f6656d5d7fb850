"""Gaps that are known to lie within bounds, such as values below a limit of detection.

A walker holds them as if they were observed, and draws each again given the rest of its row.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.truncation import truncated_quantiles
from skbayes_latent.models.table.mixture import Mixture, conditionals

N_SWEEPS, MOST_SWEEPS = 8, 400
"""Of one Gaussian, before there are components."""


class Censoring(NamedTuple):
    dimensions: Integers
    bounds: Floats
    """(row of the table, censored dimension, 2): on the model's scale; infinite if it is no gap"""

    def on(self, batch: Batch) -> Censored:
        bounds = self.bounds[batch.places]
        rows = [np.flatnonzero(each) for each in np.isfinite(bounds).any(axis=2).T]
        cells = batch.rows.copy() if rows else batch.rows
        for dimension, own in zip(self.dimensions, rows, strict=True):
            cells[own, dimension] = 0.0
        held = Batch(cells, batch.codes, batch.places) if rows else batch
        return Censored(self.dimensions, rows, bounds, held)


class Censored(NamedTuple):
    """The censored cells of a batch."""

    dimensions: Integers
    rows: list[Integers]
    """By censored dimension."""
    bounds: Floats
    held: Batch
    """The batch in which they are no gaps."""

    @property
    def n_sweeps(self) -> int:
        """The part of the way that a sweep closes falls as the uncensored share squared."""
        uncensored = 1 - max(map(len, self.rows)) / (len(self.held) + 1)
        return min(round(N_SWEEPS / uncensored**2), MOST_SWEEPS)

    def draw(
        self, completed: Floats, labels: Integers, mixture: Mixture, rng: np.random.Generator
    ) -> None:
        """Draw them in the `completed` rows, one dimension at a time."""
        for place, (dimension, own) in enumerate(zip(self.dimensions, self.rows, strict=True)):
            centres, deviations = conditionals(completed[own], labels[own], mixture, dimension)
            low, high = self.bounds[own, place].T
            completed[own, dimension] = truncated_quantiles(
                centres, deviations, low, high, rng.random(len(own))
            )
