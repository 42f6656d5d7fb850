"""Which tables get the factor model, how long it is sampled, and the centre of its draws."""

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.factors import Factors
from skbayes_latent.models.sampling.driver import Plan, Sampling
from skbayes_latent.models.table.calibration import Replicas

DENSE_DIMENSIONS = 300
"""Up to here a full covariance is quick, whatever the rows."""
DENSE_ROWS, LONG_DIMENSIONS = 5, 600
"""With so many rows a dimension, a full covariance repays its time up to so many dimensions."""
MOST_DENSE_DIMENSIONS = 2000
"""Past this it is not tried even for what only it can do: clusters, censoring and components."""
FACTOR_SWEEPS = 15
"""The warm-up of a table with no gaps, before any running on."""
MOST_EFFORT = 8.0
N_WALKERS, FEWEST_DRAWS, MOST_DRAWS, THIN = 2, 4, 8, 3
STORED_LOADINGS = 4_000_000
"""What the default draws may hold, unless they are the fewest: 16 MB."""


def is_wide(n_rows: int, size: int, *, needs_dense: bool) -> bool:
    """Say whether a table of `size` dimensions gets the factor model."""
    if not needs_dense:
        return size > (LONG_DIMENSIONS if n_rows >= DENSE_ROWS * size else DENSE_DIMENSIONS)
    if size > MOST_DENSE_DIMENSIONS:
        raise ValueError(
            f"X has {size:,} columns, counting a category's levels. Past "
            f"{MOST_DENSE_DIMENSIONS:,} the model cannot take groups, n_components above 1, or "
            "censoring (bounds that differ by row, or that observed values lie outside). Leave "
            "those out, or use fewer columns."
        )
    return False


def factor_effort(observed_share: float) -> float:
    """Sweeps forget their start only as fast as the share of cells that are observed."""
    return 1 / max(observed_share, 1 / MOST_EFFORT)


def factor_plan(n_loadings: int, sampling: Sampling) -> Plan:
    n_walkers = sampling.n_walkers or N_WALKERS
    n_draws = np.clip(STORED_LOADINGS // (n_walkers * n_loadings), FEWEST_DRAWS, MOST_DRAWS)
    return Plan(n_walkers, 1, sampling.n_draws or int(n_draws), thin=THIN, ensemble_size=1)


def factor_replicas(
    draws: Factors, scores: Floats, dimensions: Integers, rng: np.random.Generator
) -> Replicas:
    """`scores` are the rows' own, shaped (draw, row, factor)."""

    for own in dimensions:
        centres = np.vecdot(scores, draws.loadings[:, None, own]) + draws.mean[:, own, None]
        noise = np.sqrt(draws.noise[:, own, None]) * rng.standard_normal(centres.shape)
        yield np.array([centres, centres, noise])


def factor_centre(draws: Factors, expected: Floats) -> Factors:
    """Return the one Gaussian that point fills use, as a single draw.

    `expected` holds the mean from which each draw of the loadings was made. Their average lacks
    the noise of a few draws. How far the draws lie from it then shrinks a row's scores.
    """
    noise = draws.noise.mean(axis=0)
    weights, total = 1 / np.sqrt(noise)[:, None], np.zeros(expected.shape[1:])
    rotations: list[Floats] = []
    for each in expected:  # Rotating the factors changes nothing, so draws must be aligned.
        left, _, right = np.linalg.svd((each * weights**2).T @ (total if rotations else each))
        rotations.append(left @ right)
        total += each @ rotations[-1]
    loadings, precision = total / len(expected), np.eye(expected.shape[2])
    for each, rotation in zip(draws.loadings, rotations, strict=True):
        errors = (each @ rotation - loadings) * weights
        precision += errors.T @ errors / len(expected)
    loadings = loadings @ np.linalg.inv(np.linalg.cholesky(precision)).T
    return Factors(draws.mean.mean(axis=0)[None], loadings[None], noise[None])
