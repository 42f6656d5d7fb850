"""The terms that a completion's model of y has beyond the user's.

A model that is too simple draws gaps that agree with it too well, and so moves the answer away from
the whole table's. So it also gets the columns that a formula leaves out, and those linear splines
and products of two columns that clearly improve its fit. All are shrunk: see `priors.Auto`.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.regression.designs import PlainDesign, SimpleTerms
from skbayes_latent.models.regression.formulas import FormulaDesign

MOST_AUXILIARY, MOST_FACTORS, MOST_ADDED = 100, 24, 20
ROWS_PER_TERM = 6
"""Splines and products are added while there are this many rows a term, the user's included."""
KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
"""Quantiles of a column."""
LEAST_GAIN, ROW_GAIN = 2.0, 0.001
"""The first term must gain this log likelihood beyond the log of the number of candidates, and this
much a row. Chance seldom gives so much."""
LATER = 0.07
"""Once the model is known to be too simple, a term need gain only this share of that."""


def main_effects(
    completed: Floats, categorical: Booleans, columns: Booleans, scores: Floats, most: int
) -> SimpleTerms:
    """Return the numbers and levels of these `columns` that correlate most with y's `scores`."""
    counts = np.where(categorical, completed.max(axis=0), 1) * columns
    plain = PlainDesign.of(np.minimum(counts, MOST_AUXILIARY).astype(int).tolist(), categorical)
    found = plain.simple
    strengths = np.linalg.norm(scores.T @ _unit(found.matrix(completed)), axis=0)
    best = np.argsort(-strengths)[:most]
    return found.take(np.sort(best[strengths[best] > 0]))


def _unit(terms: Floats) -> Floats:
    terms = (terms - terms[0]) / (np.ptp(terms, axis=0) + 1e-300)
    terms -= terms.mean(axis=0)
    return terms / (np.linalg.norm(terms, axis=0) + 1e-300)


def candidates(completed: Floats, factors: SimpleTerms) -> SimpleTerms:
    """Return the `factors`, each number's excess over its `KNOTS`, and all products of two.

    A product holds still in its columns' outer 2%, where a drawn gap could make it huge.
    """
    numbers = np.flatnonzero(~factors.is_level[0])
    knots = np.quantile(completed[:, factors.columns[0, numbers]], KNOTS, axis=0, method="nearest")
    columns = np.tile(factors.columns[0, numbers], len(KNOTS))
    splines = SimpleTerms.alone(columns, knots.ravel(), columns < 0, low=0.0)
    cells, bounded = factors.matrix(completed), SimpleTerms._make(map(np.copy, factors))
    ends = np.quantile(cells[:, numbers], [0.02, 0.98], axis=0, method="nearest")
    bounded.centres[0, numbers] = middles = cells[:, numbers].clip(*ends).mean(axis=0)
    bounded.lows[0, numbers], bounded.highs[0, numbers] = ends - middles
    pairs = np.array(np.triu_indices(cells.shape[1], 1))
    return factors.join(splines).join(SimpleTerms._make(field[0, pairs] for field in bounded))


def best_terms(
    terms: Floats, matrix: Floats, scores: Floats, weights: Floats, n_rows: float
) -> Integers:
    """Return the `terms` that would add most to a fitted `matrix`, picked one at a time.

    Its rows have the `scores`, shaped (output, row), and the Fisher `weights`.
    """
    roots = np.sqrt(weights)[:, None]
    found: list[np.intp] = []
    basis, sizes, _ = np.linalg.svd(matrix * roots, full_matrices=False)
    basis, pulls = basis[:, sizes > 1e-9 * sizes.max(initial=0)], scores / (roots.T + 1e-12)
    terms = _unit(terms) * roots
    terms /= np.linalg.norm(terms, axis=0) + 1e-300
    terms -= basis @ (basis.T @ terms)
    least = LEAST_GAIN + np.log1p(terms.shape[1]) + 0.5 * (len(scores) - 1) + ROW_GAIN * n_rows
    for _ in range(min(MOST_ADDED, int(n_rows / ROWS_PER_TERM) - matrix.shape[1])):
        lengths = np.vecdot(terms.T, terms.T)
        gains = 0.5 * np.sum((pulls @ terms) ** 2, axis=0) / (lengths + 1e-6)
        if gains.max(initial=0) < least * (LATER if found else 1):
            break
        found.append(best := gains.argmax())
        direction = terms[:, best] / np.sqrt(lengths[best])
        terms -= np.outer(direction, direction @ terms)
    return np.array(found, dtype=np.intp)


class Extended(NamedTuple):
    """The user's terms, and then the extra ones."""

    own: PlainDesign | FormulaDesign
    extras: SimpleTerms

    def reads(self, missing: Booleans) -> Booleans:
        return np.hstack([self.own.reads(missing), missing[:, self.extras.columns].any(axis=1)])

    @property
    def families(self) -> Integers:
        return np.r_[self.own.families, np.full(self.extras.columns.shape[1], -1)]

    @property
    def simple(self) -> SimpleTerms:
        return self.own.simple.join(self.extras)

    def matrix(self, values: Floats) -> Floats:
        return np.hstack([each.matrix(values) for each in self])
