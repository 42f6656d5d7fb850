"""The column that names each row's cluster. Labels are matched as the levels of a category are."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skbayes_latent._typing import Integers
from skbayes_latent.inputs.cells import Distinct, spelling
from skbayes_latent.inputs.levels import match_levels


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

    def read(self, cells: pd.Series, missing_values: Any) -> Integers:
        """Return each row's cluster. New ones are numbered from `n_fitted` on."""
        distinct = Distinct.of(cells, missing_values)
        known = match_levels(_plain(distinct.values), self.labels)
        places = [self.n_fitted + i if place is None else place for i, place in enumerate(known)]
        return _numbered(np.array(places, dtype=np.intp), distinct, self.n_fitted + len(places))


def _plain(values: list[Any]) -> list[Any]:
    return [int(v) if isinstance(v, int | np.integer) else spelling(v) for v in values]


def _numbered(places: Integers, distinct: Distinct, first_free: int) -> Integers:
    groups = np.append(places, 0)[distinct.codes]
    groups[distinct.gaps] = first_free + np.arange(np.count_nonzero(distinct.gaps))
    return groups
