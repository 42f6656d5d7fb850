"""Which random effects a cluster gets: intercepts, and slopes on functions of columns such as time.

The choice depends on the table alone, and on no seed.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.gaussian.effects import Clustering

MOST_INTERCEPTS, MOST_SLOPES, CLUSTERS_PER_SLOPE = 32, 24, 3
MOST_TRIED, MOST_COLUMNS, MOST_ROWS = 30, 3, 20_000
"""So many columns are tried as predictors, and so many kept, on about this many rows."""
LEAST_SHOWN = 0.9
"""The share of rows that must show a predictor. Where it is a gap, it counts as its mean."""
LEAST_GAIN, ROW_GAIN = 4.0, 0.002
"""The log likelihood that slopes must gain by differing: this much, and this much a row."""
MOST_VISITS, MOST_FUNCTIONS, ROWS_PER_FUNCTION = 12, 4, 3
"""Up to so many visits get an effect each. Any other predictor gets a linear spline."""


class Effects(NamedTuple):
    """An effect multiplies one function of the row, and adds to one dimension.

    The functions are a constant, and orthonormal mixes of `max(column - knot, low)`.
    """

    dimensions: Integers
    """(effect): the intercepts come first"""
    functions: Integers
    columns: Integers
    """(hinge)"""
    knots: Floats
    lows: Floats
    centres: Floats
    mixing: Floats
    """(hinge, function but the constant)"""

    @classmethod
    def intercepts(cls, dimensions: Integers) -> Effects:
        none = np.zeros(0)
        return cls(dimensions, 0 * dimensions, dimensions[:0], none, none, none, np.zeros((0, 0)))

    @property
    def shifted(self) -> Integers:
        """The dimensions that have effects, in ascending order."""
        return self.dimensions[self.functions == 0]

    def basis(self, values: Floats) -> Floats:
        """Return the functions of a table's rows."""
        hinges = np.maximum(values[:, self.columns] - self.knots, self.lows) - self.centres
        return np.insert(np.nan_to_num(hinges) @ self.mixing, 0, 1.0, axis=1)


def choose_effects(
    values: Floats, rows: Floats, owners: Integers, is_number: Booleans, groups: Integers
) -> Effects:
    """`rows` encode the `values`. A dimension's owner is its column, or -1 if it is a trait."""
    clusterings = [Clustering(each.copy(), int(each.max()) + 1) for each in groups.T]
    shifted, n_groups = _shifted(rows, owners, clusterings), int(groups.max()) + 1
    cells, shifted_owners = rows[:, shifted], owners[shifted]
    has_gaps, candidates = np.isnan(cells).any(axis=0), []
    columns = np.unique(owners[owners >= 0])
    for column in columns[np.isnan(values[:, columns]).mean(axis=0) <= 1 - LEAST_SHOWN][
        :MOST_TRIED
    ]:
        own, gains = values[:, column].astype(float), np.zeros(len(shifted))
        if is_number[column] or np.nanmax(own) == 1:
            gains += np.max([slope_gains(own, cells, each) for each in clusterings], axis=0)
        # Few visits cannot show whether slopes differ, yet a column a visit would let them.
        is_visit = any(names_visits(own, each) for each in clusterings)
        gains += is_visit * (1 + has_gaps * len(rows))
        candidates.append((gains * (shifted_owners != column), column, is_visit))
    candidates.sort(key=lambda each: -each[0].max(initial=0))

    effects, budget = Effects.intercepts(shifted), min(MOST_SLOPES, n_groups // CLUSTERS_PER_SLOPE)
    for gains, column, is_visit in candidates[:MOST_COLUMNS]:
        gains[np.isin(shifted_owners, effects.columns)] = 0.0
        best = np.argsort(-gains, kind="stable")[: min(budget, int(np.count_nonzero(gains)))]
        if not len(best) or column in owners[effects.dimensions[effects.functions > 0]]:
            continue
        distinct = np.unique(values[~np.isnan(values[:, column]), column]).astype(float)
        most = min(MOST_FUNCTIONS, len(rows) // n_groups // ROWS_PER_FUNCTION)
        most = MOST_VISITS if is_visit and len(distinct) <= MOST_VISITS else most
        count = max(1, min(most, len(distinct) - 1, budget // max(1, int(has_gaps[best].sum()))))
        best = best[: budget // count]
        effects = _with_slopes(effects, shifted[best], column, distinct, count)
        budget -= count * len(best)
    is_kept = ~np.isin(owners[effects.dimensions], effects.columns)  # A predictor is not modelled.
    kept = {name: getattr(effects, name)[is_kept] for name in ("dimensions", "functions")}
    return _orthonormal(effects._replace(**kept), values)


def _shifted(rows: Floats, owners: Integers, clusterings: list[Clustering]) -> Integers:
    """Return the dimensions that differ most between clusters.

    A column's dimensions take turns with the others', lest its many levels crowd those out.
    """
    shares: Floats = np.array([_between_shares(rows, each) for each in clusterings]).max(axis=0)
    order = np.lexsort((-shares, owners))
    shares[order] /= 1 + np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    varying = np.flatnonzero(owners >= 0)
    return np.sort(varying[np.argsort(-shares[varying])[:MOST_INTERCEPTS]])


def _between_shares(rows: Floats, clustering: Clustering) -> Floats:
    """Return each dimension's intraclass correlation, by the analysis of variance."""
    seen = ~np.isnan(rows)
    deviations, n_clusters = _within(rows, seen, clustering)
    within = np.sum(deviations**2, axis=0) / np.maximum(seen.sum(axis=0) - n_clusters, 1)
    centred = _within(rows, seen, Clustering(0 * clustering.groups, 1))[0]
    return (1 - within * seen.sum(axis=0) / (np.sum(centred**2, axis=0) + 1e-12)).clip(1e-6)


def _within(cells: Floats, seen: Booleans, clustering: Clustering) -> tuple[Floats, Integers]:
    """Return the `seen` cells less their clusters' means, and the clusters that show any."""
    cells, counts = np.where(seen, cells, 0.0), clustering.sums(seen.T.astype(float)).T
    means = clustering.sums(cells.T).T / np.maximum(counts, 1)
    return seen * (cells - means[clustering.groups]), np.count_nonzero(counts, axis=0)


def names_visits(cells: Floats, clustering: Clustering) -> bool:
    """Say whether clusters share a column's few values, and none has the same one twice."""
    seen = ~np.isnan(cells)
    distinct, codes = np.unique(cells[seen], return_inverse=True)
    if not 1 < len(distinct) <= 2 * clustering.sizes.max():
        return False
    return len(np.unique(clustering.groups[seen] * len(distinct) + codes)) == seen.sum()


def slope_gains(cells: Floats, rows: Floats, clustering: Clustering) -> Floats:
    """Return what each dimension gains, beyond chance, from slopes that differ by cluster."""
    kept = np.cumsum(clustering.sizes)[clustering.groups] <= MOST_ROWS + 10 * clustering.sizes.max()
    clustering = Clustering(clustering.groups[kept], int(clustering.groups[kept].max()) + 1)
    cells, rows = cells[kept, None], rows[kept]
    seen = ~np.isnan(rows + cells)
    # A cluster that holds one value alone would make the others' noise look like slopes.
    spreads = clustering.sums(_within(rows, seen, clustering)[0].T ** 2).T
    seen &= spreads[clustering.groups] > 1e-20
    (x, _), (y, n_means) = (_within(each, seen, clustering) for each in (cells, rows))
    products, squares = (clustering.sums(each.T) for each in (x * y, x * x))
    squares *= squares > 1e-12 * squares.max(initial=0)
    n_slopes = np.count_nonzero(squares, axis=1)
    own = np.sum(products**2 / np.where(squares > 0, squares, np.inf), axis=1)
    common = products.sum(axis=1) ** 2 / (squares.sum(axis=1) + 1e-300)
    left, total = seen.sum(axis=0) - n_means - n_slopes, np.sum(y * y, axis=0)
    first, second = np.maximum(n_slopes - 1, 1), np.maximum(left, 1)
    ratios = ((own - common) / first / ((total - own).clip(0) / second + 1e-9)).clip(1)
    gains = (first + second) * np.log((first * ratios + second) / (first + second))
    gains = 0.5 * (gains - first * np.log(ratios)) - LEAST_GAIN - ROW_GAIN * seen.sum(axis=0)
    return gains.clip(0) * (left > 0)


def residual_squares(
    cells: Floats, rows: Floats, clustering: Clustering
) -> tuple[Floats, Booleans]:
    """Return each column's squares about its clusters' lines in `cells`, and which rows count."""
    seen = ~np.isnan(rows)
    (x, _), (y, _) = (_within(each, seen, clustering) for each in (cells[:, None], rows))
    products, squares, counts = (clustering.sums(each.T) for each in (x * y, x * x, 1.0 * seen))
    is_sloped = squares > 1e-12
    left = np.sum(y * y, axis=0) - np.sum(
        products**2 / np.where(is_sloped, squares, np.inf), axis=1
    )
    return left, seen[:, 0] & (counts > 1 + is_sloped)[0, clustering.groups]


def _with_slopes(
    effects: Effects, dimensions: Integers, column: int, distinct: Floats, count: int
) -> Effects:
    """Add a linear spline of `count` functions, with knots at evenly spaced `distinct` values."""
    knots = distinct[np.linspace(0, len(distinct) - 1, count + 1).round().astype(int)[:-1]]
    functions = 1 + len(effects.columns) + np.arange(count)
    return effects._replace(
        dimensions=np.r_[effects.dimensions, dimensions.repeat(count)],
        functions=np.r_[effects.functions, np.tile(functions, len(dimensions))],
        columns=np.r_[effects.columns, np.full(count, column)],
        knots=np.r_[effects.knots, knots],
        lows=np.r_[effects.lows, -np.inf, np.zeros(count - 1)],
    )


def _orthonormal(effects: Effects, values: Floats) -> Effects:
    """Centre and mix each column's hinges."""
    hinges = np.maximum(values[:, effects.columns] - effects.knots, effects.lows)
    centres, mixing = np.nanmean(hinges, axis=0), np.zeros((len(effects.columns),) * 2)
    for column in np.unique(effects.columns):
        own = np.flatnonzero(effects.columns == column)
        root = np.linalg.qr(np.nan_to_num(hinges[:, own] - centres[own]), mode="r")
        mixing[np.ix_(own, own)] = np.linalg.inv(root) * np.sqrt(len(values))
    return effects._replace(centres=centres, mixing=mixing)
