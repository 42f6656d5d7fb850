"""A regression's table model, asked about the predictors alone.

It is fitted with y as its last column, since gaps may depend on y. Unless y is given, that column
is a gap here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive, Proposer


@dataclass(frozen=True)
class Predictors:
    """A `Completer`. Its queries may hold y after the predictors; fills of y are left out."""

    table: Predictive
    size: int
    """The predictors' columns."""

    @property
    def n_columns(self) -> int:
        """One more than `size` if the model has y."""
        return len(self.table.model.encoding.discrete) + len(self.table.model.encoding.numeric)

    def _asked(self, query: Query) -> tuple[Query, Booleans]:
        """Return the incomplete rows as the model reads them, and which gaps are the query's."""
        values = np.full((len(query), self.n_columns), np.nan)
        values[:, : query.values.shape[1]] = query.values[:, : self.n_columns]
        query = query.with_values(values)
        if query.groups is None:  # A complete row may show its cluster's traits.
            query = query.take(np.flatnonzero(np.isnan(values[:, : self.size]).any(axis=1)))
        return query, np.nonzero(np.isnan(query.values))[1] < self.size

    def given(self, query: Query, y: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
        """Draw the gaps given y."""
        joined = query.with_values(np.column_stack([query.values, y]))
        return self.draws(joined, n_draws, int(rng.integers(2**63)))

    def means(
        self, query: Query, n_jobs: int | None = None, effects: dict[int, Floats] | None = None
    ) -> Floats:
        asked, own = self._asked(query)
        return self.table.means(asked, n_jobs, effects)[own]

    def intervals(
        self, query: Query, probabilities: tuple[float, float], n_jobs: int | None = None
    ) -> Floats:
        asked, own = self._asked(query)
        return self.table.intervals(asked, probabilities, n_jobs)[:, own]

    def draws(self, query: Query, n_draws: int, seed: int, n_jobs: int | None = None) -> Floats:
        asked, own = self._asked(query)
        return self.table.draws(asked, n_draws, seed, n_jobs)[:, own]

    def common_draws(self, query: Query, n_draws: int) -> Floats:
        asked, own = self._asked(query)
        return self.table.common_draws(asked, n_draws)[:, own]

    def proposer(self, query: Query) -> Callable[[int, np.random.Generator], Floats]:
        """Return `Proposer.draw` for these rows."""
        asked, own = self._asked(query)
        return partial(_proposed, Proposer(self.table, asked), np.flatnonzero(own))


def _proposed(
    proposer: Proposer, own: np.ndarray, n_repeats: int, rng: np.random.Generator
) -> Floats:
    return np.take(proposer.draw(n_repeats, rng), own, axis=2)
