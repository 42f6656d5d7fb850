"""Where the factor model starts, and how many factors it gets: a truncated SVD with gaps."""

import math

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian.factors import Factors

MOST_FACTORS = 64
"""A new row costs the square of this for each of its gaps."""
SPARE_FACTORS = 2
"""Beyond those that stand out from noise. The prior shrinks them away if they are idle."""
N_ROUNDS = 8
"""Of subspace iteration, on a table with no gaps."""
NOISE_ROWS = 5.0
"""A column's noise is pulled to the average as if by so many rows, lest a factor serve it alone."""
NOISE_FLOOR = 1e-4
"""The least noise variance, which keeps a table of exactly low rank well conditioned."""


def start_factors(rows: Floats, effort: float, rng: np.random.Generator) -> tuple[Factors, Floats]:
    """Return a Gaussian and the rows' scores. `effort` multiplies the rounds."""
    (n_rows, size), gaps = rows.shape, np.isnan(rows)
    counts = n_rows - gaps.sum(axis=0)
    completed, noise = np.where(gaps, 0.0, rows), np.ones(size)
    basis = rng.standard_normal((n_rows, max(1, min(MOST_FACTORS, n_rows // 2, size // 2))))
    # The largest singular value of pure noise, once the gaps hold no noise of their own.
    edge = (math.sqrt(n_rows) + math.sqrt(size)) * math.sqrt(counts.mean() / n_rows)
    for _ in range(math.ceil(N_ROUNDS * effort)):
        mean = completed.mean(axis=0)
        white = (completed - mean) / np.sqrt(noise)
        basis = np.linalg.qr(white @ (white.T @ basis))[0]
        projected = basis.T @ white
        squares, rotation = np.linalg.eigh(projected @ projected.T)
        squares, rotation = squares[::-1], rotation[:, ::-1]
        basis, projected = basis @ rotation, rotation.T @ projected
        shares = 1 - edge**2 / np.maximum(squares, edge**2)
        loadings = projected.T * shares * np.sqrt(noise)[:, None]
        fitted = basis @ loadings.T + mean
        np.copyto(completed, fitted, where=gaps)
        fitted -= completed
        sums = np.einsum("ij,ij->j", fitted, fitted)
        # A factor uses up some of the freedom of the rows, and some of that of the dimensions.
        used = np.sum(shares * (2 - shares))
        free = np.maximum(counts - 1 - used, 1.0) * (1 - used / size)
        noise = (sums + NOISE_ROWS * sums.sum() / free.sum()) / (free + NOISE_ROWS) + NOISE_FLOOR
    kept, root = slice(np.count_nonzero(shares) + SPARE_FACTORS), math.sqrt(n_rows)
    loadings = projected[kept].T * np.sqrt(noise)[:, None] / root
    return Factors(mean, loadings, noise), root * basis[:, kept]
