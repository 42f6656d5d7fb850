"""Learn the encoding of a wide table, from each column's own values alone."""

import numpy as np

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.models.columns.curves import STRAIGHT, Curves
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.columns.levels import FEW_LEVELS, FEWEST_ROWS, full_embedding
from skbayes_latent.models.columns.powers import Bender
from skbayes_latent.models.columns.shapes import Shape

MOST_CONTRASTS = 32
"""Of one column. Its rarer levels share one embedding."""
BENT_SKEWNESS = 2.0
"""An exponential's. A milder skew often comes from the factors, which a curve would distort."""


def _is_discrete(shapes: list[Shape], ordered: Booleans) -> Booleans:
    sizes = np.array([len(shape.distinct) for shape in shapes])
    categorical = np.array([shape.is_category for shape in shapes])
    return (sizes == 1) | (categorical & ~(ordered & (sizes > 2)))


def count_dimensions(shapes: list[Shape], ordered: Booleans) -> int:
    """Return about how many dimensions an encoding has. Many levels seldom get all theirs."""
    sizes = np.array([min(len(shape.distinct), FEW_LEVELS) for shape in shapes])
    return int(np.where(_is_discrete(shapes, ordered), sizes - 1, 1).sum())


def wide_encoding(table: Floats, shapes: list[Shape], ordered: Booleans) -> Encoding:
    """Embed levels, and bend the numbers that are very skewed."""
    is_discrete = _is_discrete(shapes, ordered)
    embeddings = [_embedding(shapes[j].counts) for j in np.flatnonzero(is_discrete)]
    encoding = Encoding.straight(shapes, is_discrete, ordered, embeddings)
    scales, numbers = encoding.scales, table[:, encoding.numeric]
    standard = scales.standardise(numbers, scales.every)
    standard[encoding.wild.find(numbers)] = np.nan
    skewness = np.nanmean(standard * standard * standard, axis=0)

    curves = [STRAIGHT] * len(scales.every)
    for column in np.flatnonzero(np.abs(skewness) > BENT_SKEWNESS):
        if bender := Bender.of(shapes[encoding.numeric[column]], None):
            curves[column] = bender.choose(standard[:, column], None, None)
    there = Curves.join(curves)
    scales = scales._replace(there=there, back=Curves(there.starts, there.outputs, there.inputs))
    # Bayes' rule is overconfident of rare levels, which lie far out in the embedding.
    blends = np.where(np.diff(encoding.levels.level_starts) > FEW_LEVELS, 1.0, 0.0)
    return encoding._replace(scales=scales, levels=encoding.levels._replace(blends=blends))


def _embedding(counts: Floats) -> Floats:
    if len(counts) <= FEW_LEVELS:
        return full_embedding(counts)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    merged = np.minimum(ranks, min(MOST_CONTRASTS, int(np.sum(counts >= FEWEST_ROWS))))
    return full_embedding(np.bincount(merged, counts).astype(float))[merged]
