"""Completions of the predictors that agree with a formula, given y."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.regression.answers import Regression
from skbayes_latent.models.regression.gap_step import GapStep, Proposals
from skbayes_latent.models.regression.predictors import Predictors
from skbayes_latent.models.simd.lanes import WIDTH

N_TRIES, N_STEPS = 4, 10
"""Proposals in a step, and the steps from a chain's start or its last draw to the next."""
N_INTERVAL_DRAWS = 400
"""An interval's draws are one step apart."""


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
        draws = self._chains(query, N_INTERVAL_DRAWS, 1, np.random.default_rng(0))
        ends = np.quantile(draws, probabilities, axis=0, method="inverted_cdf")
        encoding, columns = (
            self.predictors.table.model.encoding,
            np.nonzero(np.isnan(query.values[:, :-1]))[1],
        )
        return np.where(np.isin(columns, encoding.discrete[~encoding.ordered]), np.nan, ends)

    def _chains(self, query: Query, n_draws: int, n_steps: int, rng: np.random.Generator) -> Floats:
        fit, y, missing = self.fit, query.values[:, -1], np.isnan(query.values[:, :-1])
        query = self.predictors.table.with_traits(query.with_values(query.values[:, :-1]))
        left = np.isnan(query.values)
        draws = np.tile(query.values[missing], (-(-n_draws // WIDTH), WIDTH, 1))
        if not left.any():
            return np.concatenate(draws)[:n_draws]
        step = GapStep(self.predictors, fit.design, fit.standard, query, y)
        fills, rows = self.predictors.given(query, y, WIDTH, rng), np.nonzero(left)[0]
        entries = step.matrix.entries(fills)
        waiting: list[Proposals] = []
        for number, result in enumerate(draws):
            chosen = rng.integers(len(fit.coef), size=WIDTH)
            parts = SimpleNamespace(coef=fit.coef[chosen], noise=fit.noise[chosen])
            offsets = fit.offsets(query.groups, chosen)
            for _ in range(n_steps if number else N_STEPS):
                waiting = waiting or step.propose(N_TRIES, rng)
                new = waiting.pop()
                decision = step.decide(fit.outcome, parts, offsets, entries, new.entries, rng)
                fills = decision.applied(fills, new.fills, rows)
                entries = decision.applied(entries, new.entries, step.matrix.cells.rows)
            result[:, left[missing]] = fills
        return np.concatenate(draws)[:n_draws]
