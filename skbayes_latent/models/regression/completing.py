"""Completions of the predictors that agree with a formula, given y."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.regression.answers import Regression
from skbayes_latent.models.regression.fitting import gap_step
from skbayes_latent.models.regression.matrix import ModelMatrix
from skbayes_latent.models.regression.move import row_likelihood
from skbayes_latent.models.regression.predictors import Predictors
from skbayes_latent.models.simd.lanes import WIDTH

N_STEPS = 32
"""Proposals between a chain's start, drawn from the table model given y, and its draw."""
N_INTERVAL_DRAWS, INTERVAL_STEPS = 400, 4
"""An interval's draws continue one set of chains, this many proposals apart."""


@dataclass(frozen=True)
class Completions:
    """A `Completer` whose queries end with y. Fills of y itself are left out."""

    fit: Regression
    predictors: Predictors

    def draws(self, query: Query, n_draws: int, seed: int, n_jobs: int | None = None) -> Floats:
        return self._chains(query, n_draws, N_STEPS, np.random.default_rng(seed))

    def intervals(
        self, query: Query, probabilities: tuple[float, float], n_jobs: int | None = None
    ) -> Floats:
        draws = self._chains(query, N_INTERVAL_DRAWS, INTERVAL_STEPS, np.random.default_rng(0))
        ends = np.quantile(draws, probabilities, axis=0, method="inverted_cdf")
        encoding, columns = (
            self.predictors.table.model.encoding,
            np.nonzero(np.isnan(query.values[:, :-1]))[1],
        )
        return np.where(np.isin(columns, encoding.discrete[~encoding.ordered]), np.nan, ends)

    def _chains(self, query: Query, n_draws: int, n_steps: int, rng: np.random.Generator) -> Floats:
        fit, y, missing = self.fit, query.values[:, -1], np.isnan(query.values[:, :-1])
        query = self.predictors.table.with_traits(query.with_values(query.values[:, :-1]))
        left, matrix = np.isnan(query.values), ModelMatrix(fit.design, fit.standard, query.values)
        draws = np.tile(query.values[missing], (-(-n_draws // WIDTH), WIDTH, 1))
        if not left.any():
            return np.concatenate(draws)[:n_draws]
        step, rows = gap_step(self.predictors, matrix, query), np.nonzero(left)[0]
        fills = self.predictors.given(query, y, WIDTH, rng)
        waiting: list[tuple[Floats, Floats]] = []
        entries = matrix.entries(fills)
        for number, result in enumerate(draws):
            chosen = rng.integers(len(fit.coef), size=WIDTH)
            parts = SimpleNamespace(coef=fit.coef[chosen], noise=fit.noise[chosen])
            offsets = fit.offsets(query.groups, chosen)
            log_likelihood = row_likelihood(fit.outcome, matrix, np.nan_to_num(y), parts, offsets)
            current = np.nan_to_num(log_likelihood(entries), nan=-np.inf)
            for _ in range(n_steps if number else N_STEPS):
                waiting = waiting or list(zip(*step.propose(rng), strict=True))
                new_fills, new_entries = waiting.pop()
                proposed = log_likelihood(new_entries)
                # A row with no y only needs its terms to be defined.
                gains = np.where(np.isnan(y), 0 * proposed, proposed - np.maximum(current, -1e300))
                accepted = step.accepts(gains, rng)
                fills = np.where(accepted[:, rows], new_fills, fills)
                entries = np.where(accepted[:, matrix.cells.rows], new_entries, entries)
                current = np.where(accepted, proposed, current)
            result[:, left[missing]] = fills
        return np.concatenate(draws)[:n_draws]
