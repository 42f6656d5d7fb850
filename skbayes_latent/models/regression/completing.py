"""Completions of new rows given their y, under a fitted regression's stored draws."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive, shuffled
from skbayes_latent.models.regression import priors
from skbayes_latent.models.regression.answers import Regression
from skbayes_latent.models.regression.gap_step import GapStep
from skbayes_latent.models.regression.matrix import ModelMatrix, refuse_undefined
from skbayes_latent.models.regression.problem import Clustering, Problem
from skbayes_latent.models.simd.lanes import WIDTH

N_WARMUP, N_STEPS = 16, 4
"""Steps before a chain's first draw, and from each draw to the next, under other parameters."""
N_INTERVAL_DRAWS = 800
"""An interval's draws are one step apart."""


@dataclass(frozen=True)
class Completions:
    """A `Completer` for the rows whose `y` this is."""

    fit: Regression
    table: Predictive
    y: Floats

    def draws(self, query: Query, n_draws: int, seed: int, n_jobs: int | None = None) -> Floats:
        return self._chains(query, n_draws, N_STEPS, np.random.default_rng(seed))

    def intervals(
        self, query: Query, probabilities: tuple[float, float], n_jobs: int | None = None
    ) -> Floats:
        """Rows with no y need no draws. Unordered levels have no interval."""
        ends, missing = self.table.intervals(query, probabilities, n_jobs), np.isnan(query.values)
        draws = self._chains(query, N_INTERVAL_DRAWS, 1, np.random.default_rng(0))
        is_drawn = ~np.isnan(self.y)[np.nonzero(missing)[0]] & ~np.isnan(ends)
        return np.where(is_drawn, np.quantile(draws, probabilities, 0, method="inverted_cdf"), ends)

    def _chains(self, query: Query, n_draws: int, n_steps: int, rng: np.random.Generator) -> Floats:
        fit, missing, query = self.fit, np.isnan(query.values), self.table.with_traits(query)
        left: Booleans = np.isnan(query.values)
        draws = np.tile(query.values[missing].astype(float), (-(-n_draws // WIDTH), WIDTH, 1))
        if not left.any():
            return np.concatenate(draws)[:n_draws]
        # Each row is a cluster of its own, whose random effect the stored draws give.
        matrix, known = ModelMatrix(fit.design, fit.standard, query.values), ~np.isnan(self.y)
        rows = Clustering(np.arange(len(query)), len(query))
        problem = Problem(matrix, np.nan_to_num(self.y), fit.outcome, priors.Flat(), rows, known)
        step = GapStep(self.table, query, problem)
        state, parts = (each.split(each.zeros(WIDTH)) for each in (step.layout, problem.layout))
        step.start(rng)
        packs = shuffled(self.table.model.draws, WIDTH, rng)
        for row in np.flatnonzero(step.complete(state, parts, packs, rng)):
            refuse_undefined(matrix, parts.entries, row)
        self._choose(parts, query, rng)
        for number in range(N_WARMUP):
            if number & (number - 1) == 0:
                step.measure(state, parts)
            step.update(state, parts, packs, rng)
            step.tune()
        for result in draws:
            self._choose(parts, query, rng)
            for _ in range(n_steps):
                step.update(state, parts, packs, rng)
            result[:, left[missing]] = step.rounded(state.fills)
        return np.concatenate(draws)[:n_draws]

    def _choose(self, parts: SimpleNamespace, query: Query, rng: np.random.Generator) -> None:
        chosen = rng.integers(len(self.fit.coef), size=WIDTH)
        parts.coef[:], parts.noise[:] = self.fit.coef[chosen], self.fit.noise[chosen]
        parts.levels[:] = self.fit.offsets(query.groups, chosen)
