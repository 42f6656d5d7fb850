"""Find columns that are products of others, which no Gaussian model of predictors can describe."""

import numpy as np

from skbayes_latent._typing import Floats

MOST_COLUMNS = 50
MOST_ROWS = 150


def find_product(rows: Floats, first_numeric: int) -> tuple[int, int, int] | None:
    """Return (k, i, j) if column k is column i times column j, whatever their units and origins.

    Only a relation that some gap touches is reported. Columns come standardised.
    """
    size, missing = rows.shape[1], np.isnan(rows)
    if not 2 <= size <= MOST_COLUMNS or not missing.any():
        return None
    sample = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_ROWS)).astype(int)]
    seen, values = (~np.isnan(sample)).astype(float), np.nan_to_num(sample)
    i, j = np.triu_indices(size)
    first, second = values[:, i], values[:, j] * (i != j)
    terms = np.stack([np.ones_like(first), first, second, values[:, i] * values[:, j]], axis=-1)
    terms *= (seen[:, i] * seen[:, j])[..., None]  # (row, pair, term)

    # For each pair and each k: regress k on the terms, over the rows that show all three.
    gram = np.tensordot(seen, terms[..., None] * terms[..., None, :], (0, 0))
    moment = np.tensordot(values, terms, (0, 0))
    squares, counts = (values**2).T @ terms[..., 0], gram[..., 0, 0]
    gram += 1e-9 * np.eye(4)

    def unexplained(n_terms: int) -> Floats:
        part = moment[..., :n_terms]
        solved = np.linalg.solve(gram[..., :n_terms, :n_terms], part[..., None])[..., 0]
        return squares - (solved * part).sum(axis=-1)

    # Rounding when a file was saved leaves a little; a product leaves far more without its term.
    linear = unexplained(3)
    found = (counts >= 12) & (linear > 1e-5 * counts) & (unexplained(4) < 1e-3 * linear)
    found[:first_numeric] = False  # Nested categories are no such thing.
    has_gaps = missing.sum(axis=0) > 0
    for k, pair in np.argwhere(found):
        involved = [k, i[pair], j[pair]]
        # These terms fit any function of three cases.
        cases = np.unique(values[seen[:, involved].all(axis=1)][:, involved[1:]], axis=0)
        if has_gaps[involved].any() and len(cases) > 3:
            return int(k), int(i[pair]), int(j[pair])
    return None
