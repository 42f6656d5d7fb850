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
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.simd.lanes import WIDTH

MOST_PRODUCTS = 2
"""Two dozen components can spread along only so many columns."""
LEAST_SCORE = 3.0
SHARPNESS = 8
"""A product's chance is its z-score's excess over the least, to this power. One that stands out
takes every walker; many alike share them."""
EMPHASIS = 0.3
"""What columns i and j each gain in the starting k-means, as a share of all columns' weight."""
MOST_COLUMNS = 128
"""There are p^3 products to score. No automatic mixture is this wide."""
SCORE_WORK = 300_000_000
"""Large tables score fewer than all the walkers' completions, to stay near this many operations."""
_WALKERS = np.arange(WIDTH)


def product_scores(batch: Batch, gaussian: Floats) -> Floats:
    """Return the z-score of each product, shaped (r, i, j), after `one_gaussian.settle`.

    This is the score test: the product against column r's residual on all the other columns.
    """
    n_rows, size = batch.rows.shape
    n_tables = int(np.clip(SCORE_WORK // max(1, n_rows * size**3), 1, WIDTH))
    entries = one_gaussian.entries_of(gaussian, batch)
    rows = np.vstack([batch.completed(each) for each in entries.T[:n_tables]])
    rows -= rows.mean(axis=0)
    residuals = rows @ np.linalg.inv(rows.T @ rows / len(rows) + 1e-3 * np.eye(size))
    # Only what the completions share makes their average score vary.
    squares, noise = (
        each.reshape(n_tables, n_rows, size).mean(axis=0) ** 2 for each in (rows, residuals)
    )
    missing = np.isnan(batch.rows)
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
    batch: Batch, gaussian: Floats, first_numeric: int, rng: np.random.Generator
) -> list["Products"]:
    """Pick up to `MOST_PRODUCTS` for each walker. A later one shares no factor with an earlier."""
    if batch.rows.shape[1] > MOST_COLUMNS:
        return []
    excess = np.maximum(np.abs(product_scores(batch, gaussian)) - LEAST_SCORE, 0.0)
    excess[:first_numeric] = 0.0
    candidates = np.array(np.nonzero(excess))
    chances = np.tile(excess[*candidates] ** SHARPNESS, (WIDTH, 1))
    picks: list[Products] = []
    while len(picks) < MOST_PRODUCTS and chances.any(axis=1).all():
        chosen = candidates[:, [rng.choice(len(each), p=each / each.sum()) for each in chances]]
        picks.append(Products(chosen[0], chosen[1:]))
        for each, pair in zip(chances, chosen[1:].T, strict=True):
            each[np.isin(candidates, pair).any(axis=0)] = 0.0
    return picks


def starting_weights(size: int, picks: list["Products"], rng: np.random.Generator) -> Floats:
    """Return k-means weights shaped (column, walker), raised on each walker's factors.

    Random weights send walkers to different modes, and their average is the better for it.
    """
    weights = np.exp(1.5 * rng.normal(size=(size, WIDTH)))
    emphasis = EMPHASIS * weights.sum(axis=0)
    for products in picks:
        weights[products.pair, _WALKERS] += emphasis
    return weights


@dataclass(frozen=True)
class Products:
    """One product for each walker."""

    response: Integers
    """(walker): r"""
    pair: Integers
    """(2, walker): i and j"""

    def shear(self, moments: Floats, scale: Floats) -> Floats:
        """Shear the components' `moments` in place, and return the slopes (component, 2, walker).

        c is fitted by least squares within the components, whose shared shape is `scale`.
        """
        r, pair = self.response + 1, self.pair + 1  # The moments lead with a constant.
        every = np.arange(moments.shape[1])[:, None]

        def whole(row: Integers) -> tuple[slice, Integers, Integers, Integers]:
            """Index whole rows of matrices that store their lower triangle."""
            row = row[..., None, :]
            return slice(None), np.maximum(row, every), np.minimum(row, every), _WALKERS

        counts, sums, crossed = moments[:, 0, 0], moments[:, :, 0], moments[whole(pair)]
        means = crossed[:, :, 0] / np.maximum(counts, 1)[:, None]
        tangents = (means - crossed[:, :, 0].sum(axis=0) / (counts.sum(axis=0) + 1))[:, ::-1]
        along = np.einsum("kaw,kapw->kpw", tangents, crossed - means[:, :, None] * sums[:, None])
        residual = np.linalg.inv(scale.T)[_WALKERS, self.response].T
        c = np.einsum("kpw,pw->w", along[:, 1:], residual / residual[self.response, _WALKERS])
        # The ridge serves components in which neither i nor j varies.
        ridge = 0.002 * (counts.sum(axis=0) + 1)
        c /= np.sum(tangents * along[:, pair, _WALKERS], axis=(0, 1)) + ridge

        slopes = c * tangents
        sheared = moments[whole(r)] - np.einsum("kaw,kapw->kpw", slopes, crossed)
        sheared[:, r, _WALKERS] -= np.sum(slopes * sheared[:, pair, _WALKERS], axis=1)
        moments[whole(r)] = sheared
        return slopes

    def unshear(self, slopes: Floats, means: Floats, precisions: Floats) -> None:
        """Turn the Gaussians of sheared rows into those of the rows, in place."""
        means[:, self.response, _WALKERS] += np.sum(slopes * means[:, self.pair, _WALKERS], axis=1)
        for rows in (precisions.transpose(1, 3, 0, 2), precisions.transpose(2, 3, 0, 1)):
            for column, slope in zip(self.pair, slopes.transpose(1, 2, 0), strict=True):
                rows[column, _WALKERS] -= slope[..., None] * rows[self.response, _WALKERS]
