"""One regression, as its steps see it. The completion and the analysis each have their own."""

from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import numpy as np
from scipy import sparse

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.gaussian.batches import summer
from skbayes_latent.models.outcomes.base import Outcome
from skbayes_latent.models.outcomes.noise import sizes
from skbayes_latent.models.regression.matrix import ModelMatrix
from skbayes_latent.models.regression.priors import Prior
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.simd.lanes import WIDTH, taken

GRAM_FLOOR = 1e-12
"""Added to X'X and to the residuals' squares, a row, so that an exact fit stays finite."""


@dataclass(frozen=True)
class Clustering:
    groups: Integers
    n_groups: int

    @cached_property
    def sizes(self) -> Integers:
        return np.bincount(self.groups, minlength=self.n_groups)

    @cached_property
    def _members(self) -> sparse.csc_array:
        return summer(self.groups, self.n_groups)

    def sums(self, values: Floats) -> Floats:
        """Add up (..., row) to (..., cluster)."""
        flat = self._members @ values.T.reshape(len(self.groups), -1)
        return flat.reshape(self.n_groups, *values.shape[-2::-1]).T


@dataclass(frozen=True)
class Problem:
    matrix: ModelMatrix
    y: Floats
    """(row), or (walker, row). It is zero where it is not `known`."""
    outcome: Outcome
    prior: Prior
    clustering: Clustering | None = None
    known: Booleans | None = None
    """(row); None if all are"""

    @property
    def layout(self) -> Layout:
        """A walker's `parts`: `levels` are random effects, and `entries` those of the matrix."""
        n_outputs = self.outcome.n_outputs
        return Layout(
            coef=(n_outputs, self.matrix.fixed.shape[1]),
            noise=(1,),
            level_std=(1,),
            penalties=(self.prior.n_penalties,),
            levels=(n_outputs, self.clustering.n_groups if self.clustering else 0),
            entries=(len(self.matrix.cells.rows),),
        )

    @cached_property
    def every_y(self) -> Floats:
        """(walker, row), in Fortran order. NumPy broadcasts slowly over so short an axis."""
        return np.broadcast_to(self.y, (WIDTH, self.y.shape[-1])).copy("F")

    @cached_property
    def n_rows(self) -> int:
        return self.y.shape[-1] if self.known is None else int(self.known.sum())

    @property
    def is_dual(self) -> bool:
        """Whether steps should cost the cube of the rows, rather than of the columns."""
        return self.matrix.fixed.shape[1] > self.n_rows and self.clustering is None

    def masked(self, values: Floats) -> Floats:
        """Return values shaped (..., row), with zeros where y is not known."""
        return values if self.known is None else values * self.known

    def linear(self, parts: SimpleNamespace, entries: Floats | None = None) -> Floats:
        """Return the linear predictors, shaped (walker, output, row)."""
        result = self.matrix.times(parts.entries if entries is None else entries, parts.coef)
        if self.clustering:
            result += taken(parts.levels, self.clustering.groups)
        return result

    def noises(self, parts: SimpleNamespace, entries: Floats | None = None) -> Floats:
        """Return the noise's size, shaped (walker, row) if it is uneven."""
        if not len(slopes := self.outcome.size_slopes):
            return parts.noise
        entries = parts.entries if entries is None else entries
        return sizes(self.matrix.times(entries, slopes * np.ones((WIDTH, 1, 1)))[:, 0], parts.noise)

    def fit(self, linear: Floats, noises: Floats) -> tuple[Floats, Floats]:
        heights, scores = self.outcome.fit(self.every_y, linear, noises)
        return self.masked(heights), self.masked(scores)

    def weights(self, linear: Floats, noises: Floats) -> Floats:
        """Return each output's Fisher information, shaped as `linear` is."""
        return self.masked(np.einsum("...aan->...an", self.outcome.information(linear, noises)))
