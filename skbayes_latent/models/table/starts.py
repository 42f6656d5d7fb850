"""Where the mixture's components start, and which of them are neighbours."""

import math

import numpy as np
from scipy import sparse
from scipy.special import chdtri

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.gaussian.batches import row_blocks
from skbayes_latent.models.gaussian.pilot import Pilot
from skbayes_latent.models.table.mixture import Mixture, as_mixture

N_OUTLIER_COMPONENTS = 2
STRETCH, BLUR = 4.0, 0.5
"""One outlier component multiplies the overall covariance, and one adds to its diagonal."""
OUTLIER_SHARE = 0.002
"""The most rows that start as outliers."""
BLOCK_SIZE = 22
"""Learned components that a row weighs in a sweep. With the outliers' they fill three packs."""


def outlier_components(pilot: Pilot, levels: Levels, first: int) -> Mixture:
    """Return two fixed, broad components: one for far rows, and one for inconsistent rows.

    Without them, a row far from the rest would follow the slopes of whichever small component lay
    nearest, and a row with a typo would be filled absurdly.
    """
    # Given the shared embeddings, the rest have the precision P[rest, rest] about a regression.
    rest, precision = slice(first, None), pilot.precision
    covariance = np.linalg.inv(precision[rest, rest])
    is_number = np.arange(len(precision)) >= levels.n_dimensions
    is_blurred = is_number & (np.diagonal(precision) < 1e4)  # Exact relations stay exact.
    broad = [STRETCH * covariance, covariance + BLUR * np.diag(is_blurred[rest])]
    residual = covariance @ precision[rest]
    precisions = precision + residual.T @ (np.linalg.inv(broad) - precision[rest, rest]) @ residual
    components = as_mixture(np.tile(pilot.mean, (2, 1)), precisions, levels)
    return Mixture(*(field[:, 0] for field in components))


def farthest(rows: Floats, pilot: Pilot) -> Integers:
    """Return the few rows, if any, that lie farther out than a normal sample ever would."""
    distances = np.vecdot((rows - pilot.mean) @ pilot.precision, rows - pilot.mean)
    few = np.argsort(distances)[-math.ceil(OUTLIER_SHARE * len(rows)) :]
    return few[distances[few] > chdtri(max(1, rows.shape[1]), 1e-12)]


def nearest(rows: Floats, centres: Floats, weights: Floats) -> Integers:
    """Return each row's nearest centre, by its observed cells with weighted columns."""
    labels = np.empty(len(rows), dtype=np.intp)
    for block in row_blocks(len(rows), len(centres)):
        seen = ~np.isnan(rows[block])
        scores = np.where(seen, rows[block], 0.0) @ (centres * weights).T
        labels[block] = np.argmax(scores - (0.5 * seen) @ (centres**2 * weights).T, axis=1)
    return labels


def k_means(
    rows: Floats, weights: Floats, n_clusters: int, rng: np.random.Generator
) -> tuple[Integers, Floats]:
    """Return labels and centres after two rounds of k-means with weighted columns."""
    centres = rows[rng.integers(len(rows), size=n_clusters)]
    if not rows.shape[1]:
        return rng.integers(n_clusters, size=len(rows)), centres
    for _ in range(2):
        labels = nearest(rows, centres, weights)
        members = sparse.csc_array(
            (np.ones(len(rows)), labels, np.arange(len(rows) + 1)), (n_clusters, len(rows))
        )
        sizes = np.bincount(labels, minlength=n_clusters)[:, None]
        centres = np.where(sizes > 0, members @ rows / np.maximum(sizes, 1), centres)
    return labels, centres


def neighbourhoods(means: Floats, members: Integers, rng: np.random.Generator) -> list[Integers]:
    """Cut components into blocks of neighbours, by halving along random directions.

    The cut ignores the rows, so a Gibbs step within each block leaves the posterior as it is.
    """
    n_blocks = -(-len(members) // BLOCK_SIZE)
    if n_blocks == 1:
        return [members]
    points = means[members]
    direction = rng.standard_normal(len(points)) @ (points - points.mean(axis=0))
    halves = np.split(
        members[np.argsort(points @ direction)], [len(members) * (n_blocks // 2) // n_blocks]
    )
    return [block for half in halves for block in neighbourhoods(means, half, rng)]
