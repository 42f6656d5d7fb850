"""The interface of an outcome: y given the model matrix.

A walker's `parts` hold `coef` (output, column), `noise` (the unit of its shape) and `noise_std`,
the prior's `penalties`, the matrix's `entries`, and for clustered rows their `levels` (output,
cluster) and `level_std`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import numpy as np
from scipy import sparse

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.batches import summer
from skbayes_latent.models.regression.matrix import ModelMatrix
from skbayes_latent.models.regression.priors import Prior, Scales

GRAM_FLOOR = 1e-12
"""Added to X'X a row, so that an exact fit and collinear columns stay finite."""


@dataclass(frozen=True)
class Clustering:
    groups: Integers
    n_groups: int
    constant: Integers
    """The columns of the matrix that are constant within clusters."""

    @cached_property
    def sizes(self) -> Integers:
        return np.bincount(self.groups, minlength=self.n_groups)

    @cached_property
    def _members(self) -> sparse.csc_array:
        return summer(self.groups, self.n_groups)

    def sums(self, values: Floats) -> Floats:
        """Add up (..., row) to (..., cluster)."""
        flat = self._members @ values.reshape(-1, len(self.groups)).T
        return flat.T.reshape(*values.shape[:-1], self.n_groups)


@dataclass(frozen=True)
class Problem:
    """The rows whose y is known."""

    matrix: ModelMatrix
    y: Floats
    prior: Prior
    clustering: Clustering | None

    @property
    def is_dual(self) -> bool:
        """Whether steps should cost the cube of the rows, rather than of the columns."""
        n_rows, size = self.matrix.fixed.shape
        return size > n_rows and self.clustering is None

    def offsets(self, parts: SimpleNamespace) -> Floats | float:
        return 0.0 if self.clustering is None else parts.levels[..., self.clustering.groups]

    def linear(self, parts: SimpleNamespace) -> Floats:
        """Return the linear predictors, shaped (walker, output, row)."""
        return self.matrix.times(parts.entries, parts.coef) + self.offsets(parts)

    @cached_property
    def _summers(self) -> tuple[Floats, sparse.csc_array]:
        assert self.clustering is not None
        (rows, columns), fixed = self.matrix.cells, self.clustering.sums(self.matrix.fixed.T).T
        return fixed, summer(self.clustering.groups[rows] * fixed.shape[1] + columns, fixed.size)

    def cluster_sums(self, entries: Floats) -> Floats:
        """Return the sums of the matrix's rows, shaped (walker, cluster, column)."""
        fixed, varying = self._summers
        return fixed + (varying @ entries.T).T.reshape(len(entries), *fixed.shape)

    @cached_property
    def overrelaxation(self) -> float:
        """How far past their conditional mean the coefficients are thrown.

        Drawn gaps hold them near their last value, and this undoes up to half of that.
        """
        return min(0.7, len(np.unique(self.matrix.cells.rows)) / len(self.y))


class Outcome(ABC):
    n_outputs: int
    scales: Scales
    has_noise: bool

    @abstractmethod
    def log_likelihood(self, y: Floats, linear: Floats, noise: Floats) -> Floats:
        """Return it shaped (..., row), from `linear` shaped (..., output, row)."""

    def slopes(self, coef: Floats) -> Floats:
        """Return the coefficients of all that `log_likelihood` takes as `linear`."""
        return coef

    def effective_rows(self, y: Floats) -> float:
        return float(len(y))

    @abstractmethod
    def start(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        """Set the walkers' parameters apart, more widely than the posterior spreads them."""

    @abstractmethod
    def update(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        """Move the parameters, given the entries and the penalties."""

    @abstractmethod
    def tune(self, problem: Problem, parts: SimpleNamespace, step: int) -> None:
        """Adapt `update` after a step of the warm-up."""
