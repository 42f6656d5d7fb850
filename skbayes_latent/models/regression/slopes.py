"""Which terms get random slopes: those that the user names, and those that the rows call for."""

from typing import Any

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.effects import Clustering
from skbayes_latent.models.regression.designs import Design
from skbayes_latent.models.regression.matrix import Standard
from skbayes_latent.models.table.cluster_effects import MOST_TRIED, names_visits, slope_gains

MOST_NAMED, MOST_FOUND = 8, 2


def named_slopes(
    design: Design, standard: Standard, names: dict[int, Any], n_columns: int
) -> Integers:
    """Return the matrix's places of the terms that read one of the named columns alone."""
    found = []
    for column, name in names.items():
        is_own = np.arange(n_columns) == column
        own, others = design.reads(np.array([is_own, ~is_own]))[:, standard.terms]
        if not (own & ~others).any():
            raise ValueError(
                f"slopes names {name!r}, which has no coefficient of its own. It must vary, and "
                "with a formula it must be in a term that reads no other column."
            )
        found += (np.flatnonzero(own & ~others) + standard.intercept).tolist()
    if len(found) > MOST_NAMED:
        raise ValueError(
            f"slopes gives {len(found):,} terms, and the limit is {MOST_NAMED}. A category has one "
            "for each level but its first; pass visits as numbers instead."
        )
    return np.array(found, dtype=np.intp)


def differing_slopes(
    design: Design,
    standard: Standard,
    matrix: Floats,
    scores: Floats,
    groups: Integers,
    *,
    is_number: bool,
) -> tuple[Integers, Integers]:
    """Return the places of the terms whose slopes clearly differ by cluster; and of those, after
    any that numbers the visits. `scores` are those of y, shaped (row, output).

    A class has no residual on that scale: a cluster that is all one class would get a slope.
    """
    simple, first = design.simple.take(standard.terms), int(standard.intercept)
    places = first + np.flatnonzero((simple.columns[0] >= 0) & (simple.lows[1] == 1))[:MOST_TRIED]
    residuals = scores - is_number * matrix @ np.linalg.lstsq(matrix, scores)[0]
    gains, is_visit = np.zeros(len(places)), np.zeros(len(places), dtype=bool)
    for own in groups.T:
        clustering = Clustering(own.copy(), int(own.max()) + 1)
        for k, cells in enumerate(matrix.T[places]):
            gains[k] = max(gains[k], slope_gains(cells, residuals, clustering).max())
            is_visit[k] |= names_visits(cells, clustering)
    clear, likely = (
        np.sort(places[np.argsort(-each, kind="stable")][: min(MOST_FOUND, np.sum(each > 0))])
        for each in (gains, gains + is_visit * len(matrix))
    )
    return clear, likely
