"""The random-effects step that the table model and the regressions share.

A cluster's rows give its effects b the log likelihood pull'b - b' information b / 2, and their
prior has a `precision`. With L L' = information + precision,

    b = inv(L') (inv(L) pull + z),   z standard normal.

Vectors are shaped (walker, any, effect, cluster), and are quickest in Fortran order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.batches import summer
from skbayes_latent.models.gaussian.rows import factorise, solve_lower, solve_upper
from skbayes_latent.models.simd.compiler import kernel
from skbayes_latent.models.simd.lanes import WIDTH, lane_empty, side_by_side, view, zeros


@dataclass(frozen=True)
class Clustering:
    groups: Integers
    """(row): its cluster"""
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

    def within(self, other: Clustering) -> Clustering | None:
        """Return the other's cluster of each of these clusters, if they are nested in those."""
        parents = np.zeros(self.n_groups, dtype=np.intp)
        parents[self.groups] = other.groups
        is_nested = np.array_equal(parents[self.groups], other.groups)
        return Clustering(parents, other.n_groups) if is_nested else None


def nestings(clusterings: list[Clustering]) -> list[tuple[int, int, Clustering]]:
    """Return each outer grouping, one that is nested in it, and the latter's parents."""
    return [
        (outer, inner, parents)
        for outer, large in enumerate(clusterings)
        for inner, small in enumerate(clusterings)
        if inner != outer and (parents := small.within(large))
    ]


class Blocks:
    """Every cluster's L. `information` is shaped as vectors are, and holds its upper triangle."""

    def __init__(self, information: Floats, precision: Floats) -> None:
        self.factors = lane_empty(*information.shape[:0:-1])
        _factorise(side_by_side(information), side_by_side(precision), self.factors)

    def whiten(self, vectors: Floats) -> Floats:
        """Return inv(L) b."""
        return self._apply(_WHITEN, vectors)

    def colour(self, vectors: Floats) -> Floats:
        """Return inv(L') b."""
        return self._apply(_COLOUR, vectors)

    def uncolour(self, vectors: Floats) -> Floats:
        """Return L' b."""
        return self._apply(_UNCOLOUR, vectors)

    def solve(self, vectors: Floats) -> Floats:
        return self.colour(self.whiten(vectors))

    def draw(self, pulls: Floats, rng: np.random.Generator | None) -> Floats:
        """Without an `rng`, return the mean."""
        centres = self.whiten(pulls)
        return self.colour(centres + rng.standard_normal(centres.shape[::-1]).T if rng else centres)

    def _apply(self, operation: int, vectors: Floats) -> Floats:
        result = np.empty((WIDTH, *vectors.shape[-3:]), order="F")
        result[:] = vectors
        _apply(self.factors, operation, result.T)
        return result


def nested_shifts(
    parents: Clustering,
    outer: tuple[Floats, Floats],
    inner: tuple[Floats, Floats],
    rng: np.random.Generator | None,
) -> Floats:
    """Draw what to add to each outer cluster's effects, and to take from its inner clusters'.

    No row sees that, so without it the two would hold each other in place. Each grouping comes
    as its prior's precision, and that prior's gradient at its effects.
    """
    information = inner[0][..., None] * parents.sizes
    return Blocks(information, outer[0]).draw(outer[1] - parents.sums(inner[1]), rng)


_WHITEN, _COLOUR, _UNCOLOUR = range(3)


@kernel
def _factorise(information: Floats, precision: Floats, result: Floats) -> None:
    own, prior, factors = view(information), view(precision), view(result)
    size = len(prior)
    index, matrix = np.arange(size).view(np.uintp), zeros((size, size))
    for cluster in range(len(own)):
        for i in range(size):
            for j in range(i + 1):
                matrix[i, j] = own[cluster, i, j] + prior[i, j]
        factorise(matrix, index, factors[cluster])


@kernel
def _apply(all_factors: Floats, operation: int, all_vectors: Floats) -> None:
    factors, vectors = view(all_factors), view(all_vectors)
    size = factors.shape[1]
    own = zeros((size,))
    for cluster in range(len(factors)):
        factor = factors[cluster]
        for column in range(vectors.shape[2]):
            for i in range(size):
                own[i] = vectors[cluster, i, column]
            if operation == _WHITEN:
                solve_lower(factor, size, own)
            elif operation == _COLOUR:
                solve_upper(factor, size, own)
            else:
                for i in range(size):
                    own[i] /= factor[i, i]
                    for j in range(i + 1, size):
                        own[i] += factor[j, i] * own[j]
            for i in range(size):
                vectors[cluster, i, column] = own[i]
