"""Interactions for the mixture: column r leans on the product of columns i and j.

Left alone, a mixture follows a product only in a narrow table: among many columns its components
spread along the others, and share one slope. So each walker picks products that the rows show. For
each, it starts its components along i and j, and centres their slopes on the product's tangent
planes: the prior of component k holds for

    x[r] - c (mean[k, j] x[i] + mean[k, i] x[j])

in place of x[r]. That shear has a Jacobian of one, so the updates stay conjugate.
"""

from dataclasses import dataclass

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.pilot import Pilot
from skbayes_latent.models.simd.lanes import WIDTH

MOST_PRODUCTS = 2
"""Two dozen components can spread along only so many columns."""
LEAST_SCORE = 3.0
SHARPNESS = 8
"""A product's chance is its z-score's excess over the least, to this power. One that stands out
takes every walker; many alike share them."""
EMPHASIS = 0.3
"""What columns i and j each gain in the starting k-means, as a share of all columns' weight."""
MOST_COLUMNS = 64
"""There are p^3 products to score."""
WEIGHT_SPREAD = 1.5
"""The standard deviation of a column's log weight in the starting k-means."""
SCORE_WORK = 100_000_000
"""Large tables score fewer than all the walkers' completions, to stay near this many operations."""


def product_scores(pilot: Pilot) -> Floats:
    """Return the z-score of each product, shaped (r, i, j).

    This is the score test: the product against column r's residual on all the other columns.
    """
    n_rows, size = pilot.batch.rows.shape
    n_tables = int(np.clip(SCORE_WORK // max(1, n_rows * size**3), 1, WIDTH))
    rows = np.vstack([pilot.completed(walker) for walker in range(n_tables)])
    rows -= rows.mean(axis=0)
    residuals = rows @ np.linalg.inv(rows.T @ rows / len(rows) + 1e-3 * np.eye(size))
    # Only what the completions share makes their average score vary.
    squares, noise = (
        each.reshape(n_tables, n_rows, size).mean(axis=0) ** 2 for each in (rows, residuals)
    )
    missing = np.isnan(pilot.batch.rows)
    for cells in (missing, ~missing):
        level = np.sum(noise, axis=0, where=cells) / np.maximum(cells.sum(axis=0), 1)
        np.copyto(noise, level, where=cells)
    scores = np.empty((size, size, size))
    for r in range(size):
        deviations = np.sqrt((squares * noise[:, r, None]).T @ squares)
        scores[r] = (rows * residuals[:, r, None]).T @ rows / (n_tables * deviations + 1e-9)
        scores[r, r] = scores[r, :, r] = 0.0
    return np.triu(scores)


def pick_products(
    scores: Floats, first_numeric: int, n_walkers: int, rng: np.random.Generator
) -> list["Products"]:
    """Pick up to `MOST_PRODUCTS` for each walker. A later one shares no factor with an earlier."""
    excess = np.maximum(np.abs(scores) - LEAST_SCORE, 0.0)
    excess[:first_numeric] = 0.0
    candidates = np.array(np.nonzero(excess))
    chances = np.tile(excess[*candidates] ** SHARPNESS, (n_walkers, 1))
    picks: list[Products] = []
    while len(picks) < MOST_PRODUCTS and chances.any(axis=1).all():
        chosen = candidates[:, [rng.choice(len(each), p=each / each.sum()) for each in chances]]
        picks.append(Products(chosen[0], chosen[1:].T))
        for each, pair in zip(chances, chosen[1:].T, strict=True):
            each[np.isin(candidates, pair).any(axis=0)] = 0.0
    return picks


def starting_weights(
    shape: tuple[int, int], picks: list["Products"], rng: np.random.Generator
) -> Floats:
    """Return k-means weights shaped (walker, column), raised on each walker's factors.

    Random weights send walkers to different modes, and their average is the better for it.
    """
    weights = np.exp(WEIGHT_SPREAD * rng.normal(size=shape))
    emphasis = EMPHASIS * weights.sum(axis=1, keepdims=True)
    for products in picks:
        weights[np.arange(shape[0])[:, None], products.pair] += emphasis
    return weights


@dataclass(frozen=True)
class Products:
    """One product for each walker. Matrices lead with (walker, component)."""

    response: Integers
    """(walker): r"""
    pair: Integers
    """(walker, 2): i and j"""

    def slopes(self, scatters: Floats, counts: Floats, means: Floats, scale: Floats) -> Floats:
        """Return c times the tangents, shaped (walker, component, dimension).

        c is fitted by least squares within the components, whose shared shape is `scale`.
        """
        walkers, n_rows = np.arange(len(means)), counts.sum(axis=1) + 1
        offsets = means - (counts[:, None] @ means) / n_rows[:, None, None]
        tangents = np.zeros_like(means)
        for one, other in (self.pair.T, self.pair.T[::-1]):
            tangents[walkers, :, one] += offsets[walkers, :, other]
        along = np.vecdot(scatters, tangents[:, :, None])
        residual = np.linalg.inv(scale)[walkers, self.response]
        c = np.vecdot(along.sum(axis=1), residual) / residual[walkers, self.response]
        # The ridge serves components in which neither i nor j varies.
        c /= np.sum(tangents * along, axis=(1, 2)) + 0.002 * n_rows
        return c[:, None, None] * tangents

    def shear(self, slopes: Floats, scatters: Floats) -> None:
        """Turn the scatters of rows into those of sheared rows, in place."""
        walkers = np.arange(len(slopes))
        for matrices in (scatters, scatters.mT):
            matrices[walkers, :, self.response] -= (slopes[:, :, None] @ matrices)[:, :, 0]

    def unshear(self, slopes: Floats, precisions: Floats) -> None:
        """Turn the precisions of sheared rows into those of the rows, in place."""
        walkers = np.arange(len(slopes))
        for matrices in (precisions, precisions.mT):
            own = matrices[walkers, :, self.response]
            for step, column in enumerate(self.pair.T):
                is_new = (column != self.pair[:, 0]) | (step == 0)  # A square has one factor.
                slope = slopes[walkers, :, column] * is_new[:, None]
                matrices[walkers, :, column] -= slope[..., None] * own
