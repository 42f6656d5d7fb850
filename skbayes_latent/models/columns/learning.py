"""Learn an encoding from a table, by pilot runs of one Gaussian."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.curves import STRAIGHT, Curves, Knots
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.columns.gating import find_gating
from skbayes_latent.models.columns.levels import (
    FEW_LEVELS,
    canonical_embedding,
    full_embedding,
    join_levels,
)
from skbayes_latent.models.columns.powers import Bender
from skbayes_latent.models.columns.relations import find_relations
from skbayes_latent.models.columns.shapes import Shape
from skbayes_latent.models.gaussian.batches import Batch, summer
from skbayes_latent.models.gaussian.pilot import Pilot, first_rows, run_pilot

PILOT_ROWS = 50_000
"""The most rows that learning an encoding reads."""
ORDER_LEVEL, ORDER_LOSS, ORDER_SHARE = 1e-3, 0.3, 0.05
"""An order is dropped if, at this level of a test, a line along it misses this share of what the
levels say of the other columns, and this share of one column's variance."""
OUTCOME_MILDNESS = 0.4
"""A regression draws gaps far into a tail if y asks for that, so its curves are less mild."""
MOST_FACTORS = 64
"""Of the covariance by which wild values are judged."""


@dataclass(frozen=True)
class Columns:
    """A table, and what is known of its columns."""

    table: Floats
    shapes: list[Shape]
    ordered: Booleans
    bounds: Floats
    """(row, column, 2)"""
    outcome: Floats | None = None
    """A regression's y: see `preparing.Data`."""
    straight: Integers | tuple[()] = ()
    """The columns that are not to be transformed."""

    @cached_property
    def censored(self) -> Booleans:
        return np.array([shape.is_censored for shape in self.shapes])


def learn_encoding(
    columns: Columns, rng: np.random.Generator, unordered: Integers | tuple[()] = ()
) -> tuple[Encoding, int]:
    """Embed levels, bend numbers, and find exact relations.

    Gating columns come last among the levels. Also return their first dimension. The `unordered`
    columns are embedded whatever their order.
    """
    table, shapes = columns.table, columns.shapes
    rows = np.sort(rng.permutation(len(table))[:PILOT_ROWS]) if len(table) > PILOT_ROWS else None
    if rows is not None:
        table = table[rows]
    sizes = np.array([len(shape.distinct) for shape in shapes])
    categorical = np.array([shape.is_category for shape in shapes])
    # An order among three levels or more is best kept by reading them as numbers.
    is_discrete = (sizes == 1) | (categorical & ~(columns.ordered & (sizes > 2)))
    is_discrete[list(unordered)] = True
    embeddings = [
        full_embedding(shapes[j].counts) if sizes[j] <= FEW_LEVELS else np.zeros((sizes[j], 0))
        for j in np.flatnonzero(is_discrete)
    ]
    encoding = Encoding.straight(shapes, is_discrete, columns.ordered, embeddings)
    for column in np.flatnonzero(columns.censored[encoding.numeric]):
        if -np.inf < columns.bounds[:, encoding.numeric[column], 0].min() < 0:
            encoding.scales.limits[column, 0] = -np.inf  # The caller says that it may be negative.

    batch = encoding.training_batch(table, "piloting", keep_blank=columns.censored.any())
    straight = run_pilot(first_rows(batch, rng), rng)
    first = encoding.levels.n_dimensions
    if not len(unordered) and len(unordered := _against_order(encoding, straight)):
        return learn_encoding(columns, rng, unordered)
    relations = find_relations(batch.rows[:, first:], straight.covariance[first:, first:])
    encoding = encoding._replace(relations=relations)
    places = straight.batch.places if rows is None else rows[straight.batch.places]
    encoding, pilot = _bent(encoding, columns, places, straight, rng)

    values, vectors = np.linalg.eigh(pilot.covariance[first:, first:])
    loadings = (vectors * np.sqrt(np.maximum(values, 0)))[:, -MOST_FACTORS:]
    wild = encoding.wild._replace(mean=pilot.mean[first:], loadings=loadings)
    encoding = encoding._replace(wild=wild)
    gating = find_gating(encoding.levels, pilot, rng)
    if np.any(sizes[is_discrete] > FEW_LEVELS):
        embeddings = _many_level_embeddings(encoding, table, pilot, rng)
    order = np.argsort(gating, kind="stable")
    own = [shapes[j] for j in encoding.discrete[order]]
    levels = join_levels(
        [s.distinct for s in own], [s.counts for s in own], [embeddings[c] for c in order]
    )
    encoding = encoding._replace(
        discrete=encoding.discrete[order], ordered=encoding.ordered[order], levels=levels
    )
    return encoding, int(levels.dimension_starts[np.count_nonzero(~gating)])


def _against_order(encoding: Encoding, pilot: Pilot) -> Integers:
    """Return the ordered categories whose levels the other columns tell apart in another way."""
    found, completed = [], pilot.completed(0) - pilot.mean
    for column in np.flatnonzero(encoding.graded):
        dimension = encoding.levels.n_dimensions + column
        seen = ~np.isnan(pilot.batch.rows[:, dimension])
        scores, codes = np.unique(pilot.batch.rows[seen, dimension], return_inverse=True)
        others = np.delete(completed[seen], dimension, axis=1)
        if len(scores) < 3 or not others.size:
            continue
        others = (others - others.mean(axis=0)) / (others.std(axis=0) + 1e-9)
        sums, sizes = summer(codes, len(scores)) @ others, np.bincount(codes)
        scores = scores - sizes @ scores / len(codes)
        between = (1 / sizes) @ sums**2
        rest = between - (scores @ sums) ** 2 / (sizes @ scores**2)
        is_clear = rest > chdtri(len(scores) - 2, ORDER_LEVEL / others.shape[1])
        if rest[is_clear].sum() > max(ORDER_LOSS * between.sum(), ORDER_SHARE * len(codes)):
            found.append(encoding.numeric[column])
    return np.array(found, dtype=np.intp)


def _bent(
    encoding: Encoding,
    columns: Columns,
    places: Integers,
    straight: Pilot,
    rng: np.random.Generator,
) -> tuple[Encoding, Pilot]:
    """Choose curves by each column's margin, and then given the other columns."""
    batch, first, scales = straight.batch, encoding.levels.n_dimensions, encoding.scales
    standard, bounds = batch.rows[:, first:], columns.bounds[places]
    given = [] if columns.outcome is None else [columns.outcome[places]]
    benders, censoring, mildness = {}, {}, 1.0 if columns.outcome is None else OUTCOME_MILDNESS
    for column in np.flatnonzero(~encoding.relations.involved).tolist():
        j, within = encoding.numeric[column], None
        if columns.censored[j]:
            outer = bounds[:, j] + np.multiply(scales.lattices[column, 1], [-0.5, 0.5])
            censoring[column] = (outer - scales.origins[column]) / scales.units[column]
            within = np.clip([bounds[:, j, 0].min(), bounds[:, j, 1].max()], *scales.limits[column])
        if j not in columns.straight and (bender := Bender.of(columns.shapes[j], within)):
            benders[column] = bender

    def rerun(curves: list[Knots]) -> Pilot:
        if all(curve is STRAIGHT for curve in curves):
            return straight
        rows = batch.rows.copy()
        rows[:, first:] = Curves.join(curves).follow(standard, scales.every)
        return run_pilot(Batch(rows, batch.codes, batch.places), rng)

    def choose(column: int, index: Floats | None) -> Knots:
        return benders[column].choose(
            standard[:, column],
            index,
            censoring.get(column),
            mildness=mildness * (column not in censoring),
        )

    curves = [choose(c, None) if c in benders else STRAIGHT for c in scales.every.tolist()]
    pilot = rerun(curves)
    rows, old = pilot.completed(0), list(curves)
    indices = rows - (rows - pilot.mean) @ pilot.precision / np.diagonal(pilot.precision)
    for column in benders:
        if curves[column] is not STRAIGHT or np.isnan(standard[:, column]).any():
            curves[column] = choose(column, np.column_stack([indices[:, first + column], *given]))
    if not all(np.array_equal(a, b) for a, b in zip(old, curves, strict=True)):
        pilot = rerun(curves)
    there = Curves.join(curves)
    back = Curves(there.starts, there.outputs, there.inputs)
    return encoding._replace(scales=scales._replace(there=there, back=back)), pilot


def _many_level_embeddings(
    encoding: Encoding, table: Floats, pilot: Pilot, rng: np.random.Generator
) -> list[Floats]:
    batch, levels = encoding.training_batch(table, "piloting"), encoding.levels
    whitened = (
        Pilot.of(batch, pilot.gaussian, rng).completed(0) - pilot.mean
    ) @ np.linalg.cholesky(pilot.precision)

    spans = levels.spans()
    codes = {
        column: np.maximum(batch.codes[:, column] - span.start, -1)
        for column, (span, _) in enumerate(spans)
        if span.stop - span.start > FEW_LEVELS
    }
    shares = [levels.frequencies[span] for span, _ in spans]
    embeddings = [levels.embedding(*each) for each in spans]
    for column, own in codes.items():
        others = [each for each in codes.values() if each is not own]
        embeddings[column] = canonical_embedding(own, shares[column], whitened, others)
    return embeddings
