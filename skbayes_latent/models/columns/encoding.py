"""A table's columns as the dimensions of a model: embedded levels first, then numbers.

A table here is a float array with NaN at its gaps, and level numbers in its category columns.
"""

from typing import Literal, NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.levels import Levels, dummy_embedding, join_levels
from skbayes_latent.models.columns.relations import Relations
from skbayes_latent.models.columns.scales import Scales
from skbayes_latent.models.columns.shapes import Shape
from skbayes_latent.models.columns.wild import Wild
from skbayes_latent.models.gaussian.batches import Batch, row_blocks
from skbayes_latent.models.gaussian.rows import pattern_order

type Purpose = Literal["filling", "learning", "piloting", "scoring"]
"""A wild value is judged by its row for the first two, is a gap to a pilot, and kept to score."""


class Encoding(NamedTuple):
    discrete: Integers
    """The table's columns that are modelled by `levels`. A constant has one level."""
    numeric: Integers
    """Those that are modelled by `scales`."""
    ordered: Booleans
    """(discrete column): whether it has quantiles"""
    graded: Booleans
    """(numeric column): whether it holds the level numbers of an ordered category"""
    levels: Levels
    scales: Scales
    wild: Wild
    relations: Relations

    @classmethod
    def straight(
        cls,
        shapes: list[Shape],
        is_discrete: Booleans,
        ordered: Booleans,
        embeddings: list[Floats],
    ) -> Encoding:
        """Return an encoding that only standardises numbers, and knows no relation among them."""
        discrete, numeric = np.flatnonzero(is_discrete), np.flatnonzero(~is_discrete)
        categorical, size = np.array([shape.is_category for shape in shapes]), len(numeric)
        levels = join_levels(
            [shapes[j].distinct for j in discrete], [shapes[j].counts for j in discrete], embeddings
        )
        tame = np.reshape([shapes[j].tame for j in numeric], (size, 2))
        caps = np.tile([-np.inf, np.inf], (size, 1))
        return cls(
            discrete,
            numeric,
            (ordered | ~categorical)[discrete],
            categorical[numeric],
            levels,
            Scales.straight([shapes[j] for j in numeric]),
            Wild(tame, caps, np.zeros(size), np.zeros((size, 0))),
            Relations.none(size),
        )

    @property
    def n_dimensions(self) -> int:
        return self.levels.n_dimensions + len(self.numeric)

    @property
    def owners(self) -> Integers:
        """(dimension): its column of the table"""
        return np.r_[np.repeat(self.discrete, np.diff(self.levels.dimension_starts)), self.numeric]

    def encode(self, table: Floats, purpose: Purpose) -> Batch:
        """Encode rows, in their own order. An unknown level counts as a gap."""
        rows, levels = np.empty((len(table), self.n_dimensions)), self.levels
        codes = np.empty((len(table), len(self.discrete)), dtype=np.intp)
        for column, (span, dimensions) in enumerate(levels.spans()):
            cells, values = table[:, self.discrete[column]], levels.values[span]
            nearest = np.searchsorted(values[:-1], cells)
            known = (values[nearest] == cells) | (len(values) == 1)
            codes[:, column] = np.where(known, span.start + nearest, -1)
            embedded = levels.embedding(span, dimensions)[nearest]
            rows[:, dimensions] = np.where(known[:, None], embedded, np.nan)
        rows[:, levels.n_dimensions :] = self._numbers(table[:, self.numeric], purpose)
        return Batch(rows, codes, np.arange(len(table)))

    def _numbers(self, numbers: Floats, purpose: Purpose) -> Floats:
        scales, is_wild = self.scales, self.wild.find(numbers)
        if purpose == "scoring" or not is_wild.any():
            return scales.forward(numbers, scales.every)
        capped = np.where(is_wild, np.clip(numbers, *self.wild.caps.T), numbers)
        latent = scales.forward(capped, scales.every)
        if purpose != "piloting":
            is_wild = self.wild.typos(latent, is_wild, learning=purpose == "learning")
        return np.where(is_wild, np.nan, latent)

    def training_batch(
        self, table: Floats, purpose: Purpose, *, keep_blank: bool | np.bool_ = False
    ) -> Batch:
        """Encode rows for a sampler. Unless censored, blank ones would only slow its mixing."""
        missing = np.isnan(table)
        n_rows = max(1, len(table) - (not keep_blank) * int(missing.all(axis=1).sum()))
        order = pattern_order(missing)[:n_rows]
        rows = np.empty((n_rows, self.n_dimensions))
        codes = np.empty((n_rows, len(self.discrete)), dtype=np.intp)
        for block in row_blocks(*rows.shape):
            encoded = self.encode(table[order[block]], purpose)
            rows[block], codes[block] = encoded.rows, encoded.codes
        return Batch(rows, codes, order)


def describe_columns(table: Floats, categorical: Booleans) -> list[Shape]:
    return [Shape.of(cells, each) for cells, each in zip(table.T, categorical, strict=True)]


def indicator_encoding(shapes: list[Shape], ordered: Booleans) -> Encoding:
    """Standardise numbers, and turn categories into standardised indicators."""
    is_discrete = np.array([shape.is_category or len(shape.distinct) == 1 for shape in shapes])
    embeddings = [dummy_embedding(shapes[j].counts) for j in np.flatnonzero(is_discrete)]
    return Encoding.straight(shapes, is_discrete, ordered, embeddings)
