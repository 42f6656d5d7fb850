"""Where the mixture's components start."""

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.batches import row_blocks, summer

WEIGHT_SPREAD = 1.5
"""The standard deviation of a column's log weight in the starting k-means. Random weights send
walkers to different modes, and their average is the better for it."""


def nearest(rows: Floats, centres: Floats, weights: Floats) -> Integers:
    """Return each row's nearest centre, by its observed cells with weighted columns."""
    labels = np.empty(len(rows), dtype=np.intp)
    for block in row_blocks(len(rows), len(centres)):
        seen = ~np.isnan(rows[block])
        scores = np.where(seen, rows[block], 0.0) @ (centres * weights).T
        labels[block] = np.argmax(scores - (0.5 * seen) @ (centres**2 * weights).T, axis=1)
    return labels


def k_means(rows: Floats, n_clusters: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """Return labels and centres after two rounds of k-means with randomly weighted columns."""
    weights = np.exp(WEIGHT_SPREAD * rng.normal(size=rows.shape[1]))
    centres = rows[rng.integers(len(rows), size=n_clusters)]
    for _ in range(2):
        labels = nearest(rows, centres, weights)
        sizes = np.bincount(labels, minlength=n_clusters)[:, None]
        sums = summer(labels, n_clusters) @ rows
        centres = np.where(sizes > 0, sums / np.maximum(sizes, 1), centres)
    return labels, centres
