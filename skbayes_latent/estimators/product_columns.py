"""Find columns that are products of others, which belong in a formula."""

import numpy as np

from skbayes_latent._typing import Floats, Integers

MOST_COLUMNS = 50
MOST_ROWS = 150


def find_product(table: Floats, columns: Integers) -> tuple[int, ...] | None:
    """Return (k, i, j) among `columns` if k is i times j, whatever their units and origins.

    Only a relation that some gap touches is reported.
    """
    size, has_gaps = len(columns), np.isnan(table[:, columns].sum(axis=0))
    if not 2 <= size <= MOST_COLUMNS or not has_gaps.any():
        return None
    rows = np.linspace(0, len(table) - 1, min(len(table), MOST_ROWS)).astype(int)
    sample = table[np.ix_(rows, columns)].astype(float)
    sample -= np.fmin.reduce(sample, axis=0)
    sample = 4 * sample / (np.fmax.reduce(sample, axis=0) + 1e-300) - 2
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
    for k, pair in np.argwhere(found):
        involved = [k, i[pair], j[pair]]
        # These terms fit any function of three cases.
        cases = np.unique(values[seen[:, involved].all(axis=1)][:, involved[1:]], axis=0)
        if has_gaps[involved].any() and len(cases) > 3:
            return tuple(columns[involved].tolist())
    return None
