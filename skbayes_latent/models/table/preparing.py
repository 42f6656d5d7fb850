"""The choices that a table's data make: its encoding and its size.

They come from runs with a fixed seed, so they are the same for every caller's seed. A random choice
that all walkers shared would be an error that no diagnostic could see.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.encoding import Encoding, describe_columns
from skbayes_latent.models.columns.learning import PILOT_ROWS, Columns, learn_encoding
from skbayes_latent.models.columns.support import NO_SUPPORT, Support
from skbayes_latent.models.columns.wide import count_dimensions, wide_encoding
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.table import wide
from skbayes_latent.models.table.censoring import Censoring
from skbayes_latent.models.table.cluster_fitting import Clustered
from skbayes_latent.models.table.clusters import Clusters, share_traits
from skbayes_latent.models.table.losses import lost_shares
from skbayes_latent.models.table.move import Encoded
from skbayes_latent.models.table.sizing import MOST_BLOCKS, choose_size


@dataclass(frozen=True)
class Data:
    """A table to fit: see `Encoding` for its `values`."""

    values: Floats
    categorical: Booleans
    ordered: Booleans
    groups: Integers | None = None
    """(row, grouping): its cluster, numbered from zero"""
    bounds: Floats | None = None
    """(column, 2): what the caller knows of the gaps"""
    row_bounds: Floats | None = None
    """(row, column, 2): the same, where it differs by row"""
    outcome: Floats | None = None
    """(row, any): a regression's y, centred. It is no column, but gaps may depend on it."""


class Prepared:
    """A table with those choices, which any number of runs may share.

    Without `n_components`, it gets as many as it needs: see `sizing`.
    """

    clustered: Clustered | None

    def __init__(self, data: Data, n_components: int | None) -> None:
        self.data, self._asked = data, n_components
        table, rng = data.values, np.random.default_rng(0)
        if data.groups is not None:
            table, self._traits, self._are_constant = share_traits(table, data.groups)
        self._encode(_columns(data, table), rng)
        if self.clustered and len(straight := self.clustered.better_straight(self.table.encoding)):
            straight = straight[~self.columns.censored[straight]]
            self._encode(replace(self.columns, straight=straight), rng)
        self.n_components = 1 if self.is_wide else self._asked or self._choose_size(rng)

    def _encode(self, columns: Columns, rng: np.random.Generator) -> None:
        self.columns, data, table = columns, self.data, columns.table
        is_censored = bool(columns.censored.any())
        self.is_wide = wide.is_wide(
            len(table),
            count_dimensions(columns.shapes, columns.ordered),
            needs_dense=data.groups is not None or is_censored or (self._asked or 1) > 1,
        )
        if self.is_wide:
            encoding, first = wide_encoding(table, columns.shapes, columns.ordered), 0
            batch = encoding.training_batch(table, "piloting")
        else:
            encoding, first = learn_encoding(columns, rng)
            batch = encoding.training_batch(table, "learning", keep_blank=is_censored)
        shapes = [columns.shapes[j] for j in encoding.numeric]
        is_held = encoding.scales.is_transformed | np.array([s.may_be_count for s in shapes], bool)
        cells = batch.rows[:, encoding.levels.n_dimensions :]
        ranges = np.c_[np.fmin.reduce(cells), np.fmax.reduce(cells)]
        ranges[~is_held] = -np.inf, np.inf
        encoding = encoding._replace(scales=encoding.scales._replace(ranges=ranges))
        has_ties = np.array([len(shape.atoms) > 0 for shape in shapes], bool)
        self.table = Encoded(batch, encoding, first, _censoring(encoding, columns), has_ties)
        self.clustered = None
        if data.groups is not None:
            self.clustered = Clustered.of(
                encoding,
                batch,
                self.table.censoring,
                table,
                data.groups,
                self._traits,
                self._are_constant,
            )

    def _choose_size(self, rng: np.random.Generator) -> int:
        encoding = self.table.encoding
        numbers = np.arange(encoding.levels.n_dimensions, encoding.n_dimensions)
        if self.clustered:  # A trait's other rows would give it away.
            numbers = numbers[~np.isin(encoding.numeric, self.clustered.clusters.trait_columns)]
        most_blocks = MOST_BLOCKS if self.data.outcome is None else 1
        return choose_size(self.with_clusters(rng, 1)[0], numbers, most_blocks, rng)

    def with_clusters(
        self, rng: np.random.Generator, most_packs: int
    ) -> tuple[Encoded, Clusters | None, bool]:
        """Return the table with a new draw of each row's level after it: see `Clustered.fit`."""
        if not self.clustered:
            return self.table, None, True
        (clusters, levels, settled), batch = self.clustered.fit(rng, most_packs), self.table.batch
        batch = Batch(np.hstack([batch.rows, levels]), batch.codes, batch.places)
        return replace(self.table, batch=batch), clusters, settled

    @cached_property
    def support(self) -> Support:
        if self.is_wide:
            return NO_SUPPORT
        encoding, rows = self.table.encoding, self.table.batch.rows
        cells = rows[:: -(-len(rows) // PILOT_ROWS), encoding.levels.n_dimensions :]
        return Support.learn(cells, self.columns.censored[encoding.numeric])

    def lost_shares(self) -> dict[int, float]:
        """Return the censored columns that clearly lost values too, and the share of each."""
        table = self.table
        if not len(table.censoring.dimensions):
            return {}
        limits, owners = _limits(table.encoding, self.columns), table.encoding.owners
        shares = lost_shares(table, limits, np.random.default_rng(0))
        found = zip(owners[table.censoring.dimensions].tolist(), shares, strict=True)
        return {column: share for column, share in found if share}


def _columns(data: Data, table: Floats) -> Columns:
    """A column is censored if its bounds differ by row, or if observed values lie outside them."""
    shapes = describe_columns(table, data.categorical)
    bounds = np.tile([-np.inf, np.inf], (len(shapes), 1)) if data.bounds is None else data.bounds
    ends = np.array([shape.distinct[[0, -1]] for shape in shapes])
    censored = (ends[:, 0] < bounds[:, 0]) | (ends[:, 1] > bounds[:, 1])
    if data.row_bounds is not None:
        censored |= (data.row_bounds != bounds).any(axis=(0, 2))
        bounds = data.row_bounds
    censored &= np.isnan(table).any(axis=0) & ~data.categorical
    for column in np.flatnonzero(censored):
        shapes[column] = replace(shapes[column], is_censored=True)
    by_row = np.broadcast_to(bounds, (*table.shape, 2))
    return Columns(table, shapes, data.ordered, by_row, data.outcome)


def _limits(encoding: Encoding, columns: Columns) -> Floats:
    """Return the censored columns' bounds on the model's scale, shaped (row, column, 2)."""
    chosen, n_rows = np.flatnonzero(columns.censored[encoding.numeric]), len(columns.table)
    given = columns.bounds[:, encoding.numeric[chosen]].reshape(-1, 2)
    return encoding.scales.tightened(given, np.tile(chosen, n_rows))[1].reshape(
        n_rows, len(chosen), 2
    )


def _censoring(encoding: Encoding, columns: Columns) -> Censoring:
    chosen = np.flatnonzero(columns.censored[encoding.numeric])
    is_gap = np.isnan(columns.table[:, encoding.numeric[chosen], None])
    bounds = np.where(is_gap, _limits(encoding, columns), [-np.inf, np.inf])
    return Censoring(encoding.levels.n_dimensions + chosen, bounds)
