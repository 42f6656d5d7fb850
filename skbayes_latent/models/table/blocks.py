"""A row weighs one block of components in a sweep, so its cost does not grow with their number."""

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.table.components import N_OUTLIER_COMPONENTS
from skbayes_latent.models.table.mixture import Mixture, draw_rows

BLOCK_SIZE = 22
"""Learned components that a row weighs in a sweep. With the outliers' they fill three packs."""


def draw_in_blocks(
    batch: Batch, labels: Integers, mixture: Mixture, rng: np.random.Generator, rows: Floats
) -> Integers:
    """Draw the gaps of `rows`, and return new labels, each in the block of its old one."""
    total = len(mixture.means)
    learned, outliers = np.split(np.arange(total), [max(1, total - N_OUTLIER_COMPONENTS)])
    blocks = neighbourhoods(mixture.means, learned, rng)
    row_blocks = np.zeros(len(rows), dtype=np.intp)
    if len(blocks) > 1:  # Every block has an equal share of the outlier components.
        places = np.full(total, -1)
        for place, block in enumerate(blocks):
            places[block] = place
        row_blocks = places[labels]
        row_blocks[row_blocks < 0] = rng.integers(len(blocks), size=np.sum(row_blocks < 0))
        constants = mixture.constants - np.log(len(blocks)) * (places < 0)
        mixture = mixture._replace(constants=constants)
    blocks = [np.concatenate([block, outliers]) for block in blocks]
    return draw_rows(batch, mixture, blocks, row_blocks, rows, rng)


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
