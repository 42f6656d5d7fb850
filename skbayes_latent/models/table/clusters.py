"""Rows in clusters: pupils in schools, visits of patients. This is what a fit stores of them.

A multilevel Gaussian is sampled first: see `cluster_move`. What its effects add to a row, the row's
*level*, then joins that row as further dimensions. So the table model learns what a level says of
a row. A *trait* is a column that is constant within clusters.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.table.cluster_effects import Effects

FEWEST_PAIRS = 10
"""A trait must agree in this many pairs of rows that share a cluster."""


class Traits(NamedTuple):
    columns: Integers
    values: Floats
    """(cluster, trait): NaN where no row shows it"""


class Grouping(NamedTuple):
    """One column of labels. Its draws lead their arrays."""

    effects: Floats
    """(draw, cluster, effect)"""
    traits: Traits
    """Those that are no coarser grouping's."""
    predictors: Integers
    """The dimensions of the traits that its Gaussian holds, before the effects."""
    mean: Floats
    precision: Floats


class Clusters(NamedTuple):
    groupings: list[Grouping]
    effects: Effects
    varying: Integers
    """The dimensions of the Gaussian within clusters; none if a fit stored no Gaussians."""
    trends: Floats
    """(function, varying dimension): least squares over all rows, which is taken out first"""
    mean: Floats
    """(draw, varying dimension); zero where it has effects"""
    precision: Floats
    scaling: Floats
    """(1 + function, shifted dimension): levels are the functions' part plus the effects', over
    the first row"""

    @property
    def counts(self) -> Integers:
        return np.array([each.effects.shape[1] for each in self.groupings])

    @property
    def n_draws(self) -> int:
        return len(self.groupings[0].effects)

    @property
    def trait_columns(self) -> Integers:
        return np.concatenate([each.traits.columns for each in self.groupings])

    def are_known(self, groups: Integers) -> Booleans:
        return (groups < self.counts).all(axis=1)

    def levels(self, values: Floats, groups: Integers, draws: Integers | None) -> Floats:
        """Return them shaped (draw, row, shifted dimension); without `draws`, their mean.

        `draws` is shaped (draw, 1), or (1, row) if each row has its own.
        """
        effects, groups = self.effects, np.minimum(groups, self.counts - 1).T
        total = sum(
            each.effects[:, own].mean(axis=0, keepdims=True, dtype=float)
            if draws is None
            else each.effects[draws, own]
            for each, own in zip(self.groupings, groups, strict=True)
        )
        basis, members = effects.basis(values), effects.dimensions[:, None] == effects.shifted
        levels = (total * basis[:, effects.functions]) @ members + basis @ self.scaling[1:]
        return levels / self.scaling[0]


def cluster_values(cells: Floats, groups: Integers, n_groups: int) -> Floats:
    """Return an observed value of each cluster in each column, or NaN."""
    values = np.full((n_groups, cells.shape[1]), np.nan)
    rows, columns = np.nonzero(~np.isnan(cells))
    values[groups[rows], columns] = cells[rows, columns]
    return values


def share_traits(table: Floats, groups: Integers) -> tuple[Floats, list[Traits], Booleans]:
    """Find the traits, and share each within the coarsest clusters in which it is constant.

    Also return, by grouping, all the columns that are constant in its clusters.
    """
    shared, counts = table.copy(), groups.max(axis=0) + 1
    are_constant, found = np.zeros((len(counts), table.shape[1]), dtype=bool), {}
    for k in np.argsort(counts, kind="stable"):
        values, is_taken = cluster_values(shared, groups[:, k], counts[k]), are_constant.any(axis=0)
        are_constant[k] = _are_constant(shared, values, groups[:, k])
        columns = np.flatnonzero(are_constant[k] & ~is_taken)
        found[k] = Traits(columns, values[:, columns])
        shared[:, columns] = found[k].values[groups[:, k]]
    return shared, [found[k] for k in range(len(counts))], are_constant


def _are_constant(table: Floats, values: Floats, groups: Integers) -> Booleans:
    seen, n_shown = ~np.isnan(table), (~np.isnan(values)).sum(axis=0)
    agrees = ((table == values[groups]) | ~seen).all(axis=0)
    # A column that hardly varies would agree by chance.
    middle = np.take_along_axis(np.sort(values, axis=0), n_shown[None] // 2 % len(values), 0)
    differing = (seen & (table != middle)).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    return agrees & (4 * (seen.sum(axis=0) - n_shown) * differing >= FEWEST_PAIRS)
