"""One regression, as its steps see it. The completion and the analysis each have their own."""

from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.gaussian.effects import Clustering, nestings
from skbayes_latent.models.outcomes.base import Outcome
from skbayes_latent.models.outcomes.noise import sizes
from skbayes_latent.models.regression.matrix import ModelMatrix
from skbayes_latent.models.regression.priors import Prior
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.simd.lanes import WIDTH, taken

GRAM_FLOOR = 1e-12
"""Added to X'X and to the residuals' squares, a row, so that an exact fit stays finite."""


@dataclass(frozen=True)
class RandomEffects:
    """In each grouping, a cluster has an intercept and a slope on each of some terms.

    A grouping's effects are shaped (walker, output, effect, cluster). Methods take those terms'
    values as `slopes`, each shaped (walker, 1, row).
    """

    clusterings: list[Clustering]
    columns: Integers
    """The terms' places in the matrix."""

    @property
    def size(self) -> int:
        return 1 + len(self.columns)

    @property
    def counts(self) -> Integers:
        return np.array([each.n_groups for each in self.clusterings])

    @cached_property
    def nestings(self) -> list[tuple[int, int, Clustering]]:
        return nestings(self.clusterings)

    def split(self, levels: Floats) -> list[Floats]:
        return split_effects(levels, self.counts, self.size)

    def spread(self, k: int, effects: Floats, slopes: list[Floats]) -> Floats:
        """Return what a grouping's effects add to the linear predictors."""
        groups = self.clusterings[k].groups
        result = taken(effects[:, :, 0], groups)
        for place, values in enumerate(slopes, 1):
            result += taken(effects[:, :, place], groups) * values
        return result

    def collect(self, k: int, weights: Floats, slopes: list[Floats]) -> Floats:
        """The transpose of `spread`."""
        own = self.clusterings[k]
        result = np.empty((*weights.shape[:2], self.size, own.n_groups), order="F")
        for place, values in enumerate([weights, *(weights * each for each in slopes)]):
            result[:, :, place] = own.sums(values)
        return result

    def information(self, k: int, weights: Floats, slopes: list[Floats]) -> Floats:
        """Return Z'WZ of each cluster, from `weights` shaped (walker, output, output, row).

        Both axes of the result run over the effects, and within each effect over the outputs.
        """
        (n_walkers, n_outputs, *_), count = weights.shape, self.clusterings[k].n_groups
        result = np.empty((n_walkers, *(n_outputs, self.size) * 2, count), order="F")
        for output in range(n_outputs):
            for place, values in enumerate([None, *slopes]):
                own = weights[:, output] if values is None else weights[:, output] * values
                result[:, :, :, output, place] = self.collect(k, own, slopes)
        return result.reshape((n_walkers, n_outputs * self.size, -1, count), order="F")


def split_effects(levels: Floats, counts: Integers, size: int) -> list[Floats]:
    """Return a view of each grouping's effects, from `levels` shaped (walker, output, all)."""
    ends, lead = size * np.cumsum(counts), levels.shape[:2]
    return [
        levels[..., end - size * count : end].reshape((*lead, size, count), order="F")
        for end, count in zip(ends, counts, strict=True)
    ]


@dataclass(frozen=True)
class Problem:
    matrix: ModelMatrix
    y: Floats
    """(row), or (walker, row). It is zero where it is not `known`."""
    outcome: Outcome
    prior: Prior
    effects: RandomEffects | None = None
    known: Booleans | None = None
    """(row); None if all are"""

    @property
    def layout(self) -> Layout:
        """A walker's `parts`: `levels` are random effects, and `entries` those of the matrix."""
        n_outputs, effects = self.outcome.n_outputs, self.effects
        counts, size = (effects.counts, effects.size) if effects else (np.zeros(0, dtype=int), 1)
        return Layout(
            coef=(n_outputs, self.matrix.fixed.shape[1]),
            noise=(1,),
            roots=(len(counts), size, size),
            penalties=(self.prior.n_penalties,),
            levels=(n_outputs, size * int(counts.sum())),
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
        return self.matrix.fixed.shape[1] > self.n_rows and self.effects is None

    def masked(self, values: Floats) -> Floats:
        """Return values shaped (..., row), with zeros where y is not known."""
        return values if self.known is None else values * self.known

    def linear(self, parts: SimpleNamespace, entries: Floats | None = None) -> Floats:
        """Return the linear predictors, shaped (walker, output, row)."""
        entries = parts.entries if entries is None else entries
        result = self.matrix.times(entries, parts.coef)
        if effects := self.effects:
            slopes = self.slopes(entries)
            for k, own in enumerate(effects.split(parts.levels)):
                result += effects.spread(k, own, slopes)
        return result

    def slopes(self, entries: Floats) -> list[Floats]:
        """Return the terms that have random slopes."""
        return (
            [self.matrix.column(entries, j) for j in self.effects.columns] if self.effects else []
        )

    @property
    def is_linear(self) -> Booleans:
        """(table column): whether one coefficient, or none, is all that it adds to the predictor"""
        is_linear = self.matrix.is_linear.copy()
        if self.effects:
            is_linear[self.matrix.plain_columns(self.effects.columns)] = False
        return is_linear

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
