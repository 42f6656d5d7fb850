"""What the special case in `collapsed` says of new rows, with their gaps integrated out."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.columns.encoding import with_plain_column
from skbayes_latent.models.gaussian.batches import row_blocks
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.regression import collapsed
from skbayes_latent.models.regression.answers import Spread, over_rows
from skbayes_latent.models.simd.lanes import WIDTH, lane_empty, lane_zeros, pack, unpack
from skbayes_latent.models.table.mixture import Mixture


class Thetas(NamedTuple):
    """The thinned draws that serve predictions, on the standardised scale."""

    thetas: Floats
    """(draw of the table model, theta, p + 2). The first theta was drawn with its Gaussian."""


@dataclass(frozen=True)
class CollapsedAnswers:
    """Predictions of standardised y."""

    fit: Thetas
    table: Predictive
    n_jobs: int | None

    def means(self, query: Query) -> Floats:
        """Return the means. Complete rows need only the mean theta, and one product."""
        theta, result = self.fit.thetas.mean(axis=(0, 1)), np.empty(len(query))
        for block in row_blocks(len(query), len(theta)):
            rows = self.table.model.encoding.encode(query.values[block], "scoring").rows
            result[block] = np.vecdot(rows, theta[:-2]) + theta[-2]
        incomplete = np.flatnonzero(np.isnan(result))
        result[incomplete] = self.moments(query.take(incomplete))[0]
        return result

    def moments(self, query: Query) -> Floats:
        """Return the mean and the standard deviation, shaped (2, row)."""
        return over_rows(self._moments, 2, query, self._cost, self.n_jobs)

    def quantiles(self, query: Query, probabilities: tuple[float, ...]) -> Floats:
        function = partial(self._quantiles, np.array(probabilities, dtype=float))
        return over_rows(function, len(probabilities), query, self._cost, self.n_jobs)

    @property
    def _packs(self) -> Mixture:
        assert isinstance(self.table.packs, Mixture)
        return self.table.packs

    @property
    def _cost(self) -> int:
        return max(1, self.fit.thetas[..., 0].size // (4 * WIDTH))

    def _spread(self, query: Query) -> Spread:
        batch, packs = self.table.model.encoding.encode(query.values, "scoring"), self._packs
        thetas = pack(self.fit.thetas)
        centres, deviations = (lane_empty(len(query), *thetas.shape[:2]) for _ in range(2))
        collapsed.predict(
            batch.bundle, packs.means[:, 0], packs.precisions[:, 0], thetas, centres, deviations
        )
        centres, deviations = (each.reshape(len(query), -1) for each in (centres, deviations))
        return Spread(np.ones_like(centres), centres, deviations)

    def _moments(self, query: Query) -> Floats:
        return self._spread(query).moments()

    def _quantiles(self, probabilities: Floats, query: Query) -> Floats:
        return self._spread(query).quantiles(probabilities)

    def with_outcome(self) -> Predictive:
        """Return the model of a table that has standardised y after the predictors."""
        model, packs = self.table.model, self._packs
        n_packs, _, size, _ = packs.means.shape
        one, thetas = lane_zeros(n_packs, 1), pack(self.fit.thetas[:, 0])
        walkers = collapsed.Walkers(
            one, one, packs.means[:, 0], packs.precisions[:, 0], one, thetas, one
        )
        means, precisions = lane_empty(n_packs, size + 1), lane_empty(n_packs, size + 1, size + 1)
        collapsed.join_outcome(walkers, means, precisions)
        assert isinstance(model.draws, Mixture)
        draws = model.draws._replace(
            means=unpack(means)[:, None], precisions=unpack(precisions)[:, None]
        )
        return Predictive(model._replace(encoding=with_plain_column(model.encoding), draws=draws))
