"""The columns that name each row's clusters. Labels are matched as a category's levels are."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skbayes_latent._typing import Integers
from skbayes_latent.inputs.cells import Distinct, spelling
from skbayes_latent.inputs.levels import match_levels
from skbayes_latent.inputs.names import find_column
from skbayes_latent.inputs.notices import warn

MOST_GROUPINGS = 4


class Groups(NamedTuple):
    column: int
    labels: np.ndarray
    """The clusters of the fit, as numbers or text. Those of unlabelled rows come after them."""
    n_fitted: int

    @classmethod
    def learn(cls, column: int, cells: pd.Series, missing_values: Any) -> tuple[Groups, Integers]:
        """Also return each row's cluster. A row with no label is a cluster of its own."""
        distinct = Distinct.of(cells, missing_values)
        places, labels = pd.factorize(np.array(_plain(distinct.values), dtype=object))
        if not 2 <= len(labels) < np.count_nonzero(~distinct.gaps):
            raise ValueError(
                f"groups={cells.name!r} needs two or more clusters, and one with two or more "
                f"rows; it has {len(labels):,} label(s) in {len(cells):,} rows."
            )
        groups = _numbered(places, distinct, len(labels))
        return cls(column, labels, int(groups.max()) + 1), groups

    def read(self, cells: pd.Series, missing_values: Any) -> tuple[Integers, bool]:
        """Return each row's cluster, and whether there are labels and all of them are new.

        New ones are numbered from `n_fitted` on, whatever the order of the rows.
        """
        distinct = Distinct.of(cells, missing_values)
        labels = _plain(distinct.values)
        known = match_levels(labels, self.labels)
        ranks = np.unique(np.array(labels, dtype=str), return_inverse=True)[1] + self.n_fitted
        places = [
            rank if place is None else place for rank, place in zip(ranks, known, strict=True)
        ]
        groups = _numbered(np.array(places, dtype=np.intp), distinct, self.n_fitted + len(places))
        return groups, set(known) == {None}


def group_columns(groups: Any, labels: list[Any]) -> list[int]:
    """Return the positions of the columns that `groups` names."""
    is_label = not np.ndim(groups) or (isinstance(groups, tuple) and groups in labels)
    names = [groups] if is_label else list(groups)
    if not 1 <= len(names) <= MOST_GROUPINGS:
        raise ValueError(
            f"groups must name one column of X, which holds the labels, or up to {MOST_GROUPINGS}."
        )
    return [find_column(name, labels, "groups") for name in names]


def learn_groups(
    places: list[int], columns: Any, missing_values: Any
) -> tuple[list[Groups], Integers | None]:
    """Also return each row's clusters, shaped (row, grouping)."""
    if not places:
        return [], None
    known, groups = zip(*(Groups.learn(j, columns[j], missing_values) for j in places), strict=True)
    for (a, first), (b, second) in combinations(zip(places, groups, strict=True), 2):
        if np.array_equal(first, second):
            raise ValueError(
                f"groups names {columns[a].name!r} and {columns[b].name!r}, which make the same "
                "clusters. Name one of them."
            )
    return list(known), np.column_stack(groups)


def read_groups(known: list[Groups], columns: Any, missing_values: Any) -> Integers | None:
    if not known:
        return None
    groups, are_new = zip(*(g.read(columns[g.column], missing_values) for g in known), strict=True)
    if all(are_new):
        warn(
            f"No label in {', '.join(repr(columns[each.column].name) for each in known)} is one "
            "that fit saw, so every cluster counts as new. If they are the same clusters, label "
            "them as they were at fit."
        )
    return np.column_stack(groups)


def _plain(values: list[Any]) -> list[Any]:
    return [int(v) if isinstance(v, int | np.integer) else spelling(v) for v in values]


def _numbered(places: Integers, distinct: Distinct, first_free: int) -> Integers:
    groups = np.append(places, 0)[distinct.codes]
    groups[distinct.gaps] = first_free + np.arange(np.count_nonzero(distinct.gaps))
    return groups
