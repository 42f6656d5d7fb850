"""A table's columns as the dimensions of a model: embedded levels first, then numbers.

A table here is a float array with NaN at its gaps, and level numbers in its category columns.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.levels import (
    Levels,
    canonical_embedding,
    dummy_embedding,
    join_levels,
)
from skbayes_latent.models.columns.scales import (
    Scales,
    column_scale,
    join_scales,
    tame_range,
    with_bounds,
)
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import Batch, row_blocks
from skbayes_latent.models.gaussian.rows import pattern_order

PILOT_ROWS = 20_000


class Encoding(NamedTuple):
    discrete: Integers
    """The table's columns that are modelled by `levels`. A constant has one level."""
    numeric: Integers
    """Those that are modelled by `scales`."""
    ordered: Booleans
    """(discrete column): whether it has quantiles"""
    tame: Floats
    """(numeric column, 2): a value outside this range is wild"""
    levels: Levels
    scales: Scales

    @property
    def n_dimensions(self) -> int:
        return int(self.levels.dimension_starts[-1]) + len(self.numeric)

    def encode(self, table: Floats, *, wild: Literal["keep", "drop", "cap"] = "keep") -> Batch:
        """Encode rows, in their own order. An unknown level counts as a gap.

        A value outside the `tame` range is kept, dropped for a gap, or given to `Scales.capped`.
        """
        rows = np.empty((len(table), self.n_dimensions))
        codes = np.empty((len(table), len(self.discrete)), dtype=np.intp)
        for column, (span, dimensions) in enumerate(self.levels.spans()):
            cells, values = table[:, self.discrete[column]], self.levels.values[span]
            nearest = np.searchsorted(values[:-1], cells)
            known = (values[nearest] == cells) | (len(values) == 1)
            codes[:, column] = np.where(known, span.start + nearest, -1)
            embedded = self.levels.embeddings[
                codes[:, column], : dimensions.stop - dimensions.start
            ]
            rows[:, dimensions] = np.where(known[:, None], embedded, np.nan)
        numbers = table[:, self.numeric].astype(float)
        if wild != "keep":
            is_wild = (numbers < self.tame[:, 0]) | (numbers > self.tame[:, 1])
            if is_wild.any():
                numbers[is_wild] = self.scales.capped(numbers)[is_wild] if wild == "cap" else np.nan
        rows[:, self.levels.dimension_starts[-1] :] = self.scales.forward(numbers)
        return Batch(rows, codes)

    def training_batch(self, table: Floats, outcome: Floats | None = None) -> Batch:
        """Encode rows for a sampler. A regression's `outcome` becomes the last dimension."""
        missing = np.isnan(table)
        if outcome is not None:
            missing = np.column_stack([np.isnan(outcome), missing])
        # Blank rows sort last. They say nothing, and would only slow the sampler's mixing.
        n_rows = max(1, len(table) - int(missing.all(axis=1).sum()))
        order = pattern_order(missing)[:n_rows]
        rows = np.empty((n_rows, self.n_dimensions + (outcome is not None)))
        codes = np.empty((n_rows, len(self.discrete)), dtype=np.intp)
        for block in row_blocks(*rows.shape):
            encoded = self.encode(table[order[block]], wild="drop")
            rows[block, : self.n_dimensions], codes[block] = encoded.rows, encoded.codes
        if outcome is not None:
            rows[:, -1] = outcome[order]
        return Batch(rows, codes)

    def as_plain(self) -> dict[str, Any]:
        """Return dictionaries of arrays, which is all that a pickle may hold."""
        return {**self._asdict(), "levels": self.levels._asdict(), "scales": self.scales._asdict()}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Encoding":
        parts: dict[str, Any] = {
            "levels": Levels(**plain["levels"]),
            "scales": Scales(**plain["scales"]),
        }
        return cls(**(plain | parts))


class _Column(NamedTuple):
    """A column's observed values, less any wild outliers. One with none is a constant zero."""

    distinct: Floats
    counts: Floats
    tame: tuple[float, float]

    @classmethod
    def of(cls, cells: Floats, is_category: bool) -> "_Column":
        ordered = np.sort(cells[~np.isnan(cells)]).astype(float)
        if not len(ordered):
            ordered = np.zeros(1)
        tame = (-np.inf, np.inf) if is_category else tame_range(ordered)
        ordered = ordered[(ordered >= tame[0]) & (ordered <= tame[1])]
        starts = np.flatnonzero(np.concatenate([[True], ordered[1:] > ordered[:-1]]))
        return cls(ordered[starts], np.diff(starts, append=len(ordered)).astype(float), tame)


def _encoding(
    table: Floats, categorical: Booleans, ordered: Booleans, *, bend: bool
) -> tuple[Encoding, Booleans]:
    """Describe each column, with no embeddings yet. Also say which limits values pile up on."""
    discrete, numeric, described, scales, piles, tame = [], [], [], [], [], []
    for index, is_category in enumerate(categorical):
        column = _Column.of(table[:, index], is_category)
        if is_category or len(column.distinct) == 1:
            discrete.append(index)
            described.append(column)
        else:
            numeric.append(index)
            scales.append(column_scale(column.distinct, column.counts, bend=bend))
            piles.append(column.counts[[0, -1]] > 2)
            tame.append(column.tame)
    levels = join_levels(
        [column.distinct for column in described],
        [column.counts for column in described],
        [np.zeros((len(column.counts), 0)) for column in described],
    )
    encoding = Encoding(
        np.array(discrete, dtype=np.intp),
        np.array(numeric, dtype=np.intp),
        (ordered | ~categorical)[discrete],
        np.reshape(tame, (-1, 2)),
        levels,
        join_scales(scales),
    )
    return encoding, np.array(piles, dtype=bool).reshape(-1, 2)


def _embedded(encoding: Encoding, embeddings: list[Floats]) -> Encoding:
    levels, spans = encoding.levels, [span for span, _ in encoding.levels.spans()]
    values, shares = [levels.values[s] for s in spans], [levels.frequencies[s] for s in spans]
    return encoding._replace(levels=join_levels(values, shares, embeddings))


def regression_encoding(table: Floats, categorical: Booleans, ordered: Booleans) -> Encoding:
    """Standardise numbers, and turn categories into standardised indicators."""
    encoding, _ = _encoding(table, categorical, ordered, bend=False)
    shares = [encoding.levels.frequencies[span] for span, _ in encoding.levels.spans()]
    return _embedded(encoding, [dummy_embedding(each) for each in shares])


def imputation_encoding(
    table: Floats,
    categorical: Booleans,
    ordered: Booleans,
    bounds: Floats,
    rng: np.random.Generator,
) -> tuple[Encoding, Booleans]:
    """Bend numbers towards normality, and embed levels by what they say of the numbers.

    Also return which numeric columns take part in an exact linear relation. They are not bent.
    """
    encoding, piles = _encoding(table, categorical, ordered, bend=True)
    chosen = rng.permutation(len(table))[:PILOT_ROWS] if len(table) > PILOT_ROWS else slice(None)
    pilot = table[chosen]
    exact = _exactly_linear(encoding, pilot, rng)
    scales = with_bounds(encoding.scales.straightened(exact), bounds[encoding.numeric], piles)
    values, constants = encoding.levels.values.copy(), ~categorical[encoding.discrete]
    places = encoding.levels.level_starts[:-1][constants]
    values[places] = np.clip(values[places], *bounds[encoding.discrete[constants]].T)
    encoding = encoding._replace(scales=scales, levels=encoding.levels._replace(values=values))
    if len(encoding.levels.values) == len(encoding.discrete) or not len(encoding.numeric):
        return encoding, exact

    batch = encoding.training_batch(pilot)
    position = one_gaussian.settle([batch.fullest(rng)] * 5 + [batch] * 5, rng)
    mean, precision = one_gaussian.parameters_of(position.T, len(exact))
    completed = batch.completed(one_gaussian.entries_of(position, batch).mean(axis=1))
    whitened = (completed - mean[0]) @ np.linalg.cholesky(precision.mean(axis=0))
    embeddings = [
        canonical_embedding(
            np.maximum(batch.codes[:, column] - span.start, -1),
            encoding.levels.frequencies[span],
            whitened,
            ordered=encoding.ordered[column],
        )
        for column, (span, _) in enumerate(encoding.levels.spans())
    ]
    return _embedded(encoding, embeddings), exact


def _exactly_linear(encoding: Encoding, table: Floats, rng: np.random.Generator) -> Booleans:
    """Find the columns that the others predict far better before bending than after."""
    size = len(encoding.numeric)
    if size < 2 or len(table) < size + 3 or size > 100:
        return np.zeros(size, dtype=bool)

    def residual_variances(scales: Scales) -> Floats:
        batch = encoding._replace(scales=scales).training_batch(table).fullest(rng)
        position = one_gaussian.settle([batch] * (30 if batch.n_gaps else 10), rng)
        precision = one_gaussian.parameters_of(position.T, size)[1]
        return 1 / np.diagonal(precision.mean(axis=0))

    straight = residual_variances(encoding.scales.straightened(np.ones(size, dtype=bool)))
    if straight.min() > 0.02:
        return np.zeros(size, dtype=bool)
    return straight < np.clip(0.1 * residual_variances(encoding.scales), 1e-4, 0.02)
