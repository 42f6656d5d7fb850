"""Completions of new rows given their y, under a fitted regression's stored draws."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian.effects import Clustering
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive, shuffled
from skbayes_latent.models.regression import priors
from skbayes_latent.models.regression.answers import Regression
from skbayes_latent.models.regression.gap_step import GapStep
from skbayes_latent.models.regression.matrix import ModelMatrix
from skbayes_latent.models.regression.problem import Problem, RandomEffects
from skbayes_latent.models.simd.lanes import WIDTH

N_WARMUP = 20
N_INTERVAL_PACKS, N_INTERVAL_STEPS = 4, 64
"""An interval's draws are one step apart, each under other coefficients."""


@dataclass(frozen=True)
class Completions:
    """A `Completer` for the rows whose `y` this is."""

    fit: Regression
    table: Predictive
    y: Floats

    def draws(self, query: Query, n_draws: int, seed: int, n_jobs: int | None = None) -> Floats:
        """Each comes from a chain of its own, under one stored draw."""
        return self._chains(query, -(-n_draws // WIDTH), 1, np.random.default_rng(seed))[:n_draws]

    def intervals(
        self, query: Query, probabilities: tuple[float, float], n_jobs: int | None = None
    ) -> Floats:
        """Rows with no y need no draws. Unordered levels have no interval."""
        ends, missing = self.table.intervals(query, probabilities, n_jobs), np.isnan(query.values)
        draws = self._chains(query, N_INTERVAL_PACKS, N_INTERVAL_STEPS, np.random.default_rng(0))
        is_drawn = ~np.isnan(self.y)[np.nonzero(missing)[0]] & ~np.isnan(ends)
        return np.where(is_drawn, np.quantile(draws, probabilities, 0, method="inverted_cdf"), ends)

    def _chains(self, query: Query, n_packs: int, length: int, rng: np.random.Generator) -> Floats:
        fit, missing = self.fit, np.isnan(query.values)
        table, query = self.table.seeing(query, int(rng.integers(2**63)))
        draws = np.tile(query.values[missing].astype(float), (n_packs, length, WIDTH, 1))
        left = np.isnan(query.values)[missing]
        if not left.any():
            return draws.reshape(n_packs * length * WIDTH, -1)
        # Each row is a cluster of its own, whose random effect the stored draws give.
        matrix, known = ModelMatrix(fit.design, fit.standard, query.values), ~np.isnan(self.y)
        rows = RandomEffects([Clustering(np.arange(len(query)), len(query))], fit.slopes)
        problem = Problem(matrix, np.nan_to_num(self.y), fit.outcome, priors.Flat(), rows, known)
        step = GapStep(table, query, problem)
        state, parts = (
            each.split(each.lane_zeros(), "F") for each in (step.layout, problem.layout)
        )
        every = shuffled(self.table.model.draws, n_packs * WIDTH, rng)
        for pack, results in enumerate(draws):
            packs = every.at(slice(pack, pack + 1))
            step.start(rng)
            step.complete(state, parts, packs, rng)
            self._choose(parts, query, rng)
            for number in range(N_WARMUP):
                if number.bit_count() <= 1:
                    step.measure(state, parts)
                step.update(state, parts, packs, rng)
                step.tune()
            for result in results:
                step.update(state, parts, packs, rng)
                result[:, left] = step.rounded(state.fills)
                self._choose(parts, query, rng)
        return draws.reshape(n_packs * length * WIDTH, -1)

    def _choose(self, parts: SimpleNamespace, query: Query, rng: np.random.Generator) -> None:
        chosen = rng.integers(len(self.fit.coef), size=WIDTH)
        parts.coef[:], parts.noise[:] = self.fit.coef[chosen], self.fit.noise[chosen]
        if query.groups is not None:
            effects = self.fit.effects(query.groups, chosen)
            parts.levels[:] = effects.reshape(parts.levels.shape, order="F")
