"""The one warm start: a short run of one Gaussian, from which every model begins."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian.batches import FIRST_ROWS, Batch
from skbayes_latent.models.gaussian.one_gaussian import (
    Gaussian,
    complete,
    excess_limit,
    new_gaussian,
    start_gaussian,
    sweep,
)
from skbayes_latent.models.simd.lanes import lane_zeros

N_SWEEPS = 6
USUAL_SHARE, LEAST_SHARE = 0.8, 0.2
"""Counts of sweeps are stated for the first share of observed cells, and grow up to the second."""


def effort(batch: Batch) -> float:
    """Return a multiple for counts of sweeps. A sweep closes about the observed share of what is
    left of the way."""
    return USUAL_SHARE / max(LEAST_SHARE, batch.observed_share)


def first_rows(batch: Batch, rng: np.random.Generator) -> Batch:
    """Return the rows that the first sweeps see: all, unless half would do."""
    n_rows = max(FIRST_ROWS, 10 * batch.rows.shape[1])
    return batch.subset(n_rows, rng) if 2 * n_rows < len(batch) else batch


@dataclass(frozen=True)
class Pilot:
    """Eight walkers, and their completions of a batch."""

    batch: Batch
    gaussian: Gaussian
    entries: Floats
    """(gap, walker)"""

    @cached_property
    def mean(self) -> Floats:
        return self.gaussian.mean.mean(axis=-1)

    @cached_property
    def precision(self) -> Floats:
        return self.gaussian.precision.mean(axis=-1)

    @cached_property
    def covariance(self) -> Floats:
        return np.linalg.inv(self.precision).astype(float)

    @classmethod
    def of(cls, batch: Batch, gaussian: Gaussian, rng: np.random.Generator) -> Pilot:
        """Return walkers with these Gaussians, and new completions."""
        entries = lane_zeros(batch.n_gaps)
        complete(batch, gaussian.mean[None], gaussian.precision, entries, rng)
        return cls(batch, gaussian, entries)

    def completed(self, walker: int) -> Floats:
        return self.batch.completed(self.entries[:, walker])


def run_pilot(batch: Batch, rng: np.random.Generator, n_sweeps: float = N_SWEEPS) -> Pilot:
    """Start on the batch's fullest rows, and then sweep all of it."""
    size = batch.rows.shape[1]
    gaussian, entries = new_gaussian(size), lane_zeros(batch.n_gaps)
    limit, stages = excess_limit(batch), batch.fullest(rng)
    first = stages[0] if stages else batch  # A wide table has no rows much fuller than the rest.
    start_gaussian(gaussian, first.observed_moments[1:, 1:], len(first), limit)
    for stage in stages:
        for _ in range(N_SWEEPS if stage.n_gaps else 2):
            sweep(gaussian, stage, entries, limit, rng)
    for _ in range(math.ceil(n_sweeps * effort(batch)) if batch.n_gaps else 2):
        sweep(gaussian, batch, entries, limit, rng)
    return Pilot(batch, gaussian, entries)
