"""Keep the mean of a wide table's piled columns, which rounding and clipping normal draws moves.

Observed cells are drawn again, and shifted on the model's scale until they average as the cells do.
"""

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.columns.curves import Curves
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.columns.scales import Scales
from skbayes_latent.models.columns.shapes import Shape
from skbayes_latent.models.gaussian.batches import Batch, row_blocks
from skbayes_latent.models.gaussian.factors import Factors, condition_scores

N_REPLICAS = 256
"""Cells that are drawn for a column. Rows are repeated or left out to make as many."""
LARGEST_NUDGE, N_HALVINGS = 2.0, 7
"""In standard deviations. The search ends within 0.02 of its answer."""


def find_nudges(
    encoding: Encoding,
    shapes: list[Shape],
    batch: Batch,
    factors: Factors,
    rng: np.random.Generator,
) -> Floats:
    """Return the shift of each numeric column's draws, given one draw of the `factors`."""
    scales, nudges = encoding.scales, np.zeros(len(encoding.numeric))
    piled = np.flatnonzero([shapes[j].piles.any() for j in encoding.numeric])
    if not len(piled):
        return nudges
    chosen = rng.permutation(len(batch))[:N_REPLICAS]
    centres, roots, _ = condition_scores(batch.rows[chosen], factors)
    scores = centres + (rng.standard_normal(centres.shape)[:, None] @ roots)[:, 0]
    repeated = np.arange(N_REPLICAS) % len(chosen)
    rows, scores = chosen[repeated], scores[repeated]
    for block in row_blocks(len(piled), N_REPLICAS):
        columns = piled[block]
        dimensions = encoding.levels.n_dimensions + columns
        cells = batch.rows[rows[:, None], dimensions]
        drawn = factors.mean[dimensions] + scores @ factors.loadings[dimensions].T
        drawn += np.sqrt(factors.noise[dimensions]) * rng.standard_normal(drawn.shape)
        values, seen = scales.backward(cells, columns), ~np.isnan(cells)
        # Rounding visits every column that it knows, and reads no curve.
        own = Scales._make(each if isinstance(each, Curves) else each[columns] for each in scales)
        for step in LARGEST_NUDGE / 2 ** np.arange(1, N_HALVINGS + 1):
            moved = scales.backward(drawn + nudges[columns], columns)
            moved = own.rounded(moved, np.arange(len(columns)), scales.limits[columns])
            excess = np.sum(moved - values, axis=0, where=seen) / scales.units[columns]
            nudges[columns] -= step * np.sign(excess.round(6))
    return nudges
