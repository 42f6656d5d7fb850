"""The regression's log-posterior for emcee's stock moves, as a check of `move` on small problems.

The table model and the gaps are integrated out over fixed draws, given X alone. So a position holds
only the coefficients, the log of the noise and one number for the prior.
"""

import math

import numpy as np
from scipy.special import logsumexp

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.regression.problem import Problem
from skbayes_latent.models.sampling.driver import Density
from skbayes_latent.models.sampling.layout import Layout

N_TABLES, N_COMPLETIONS = 32, 16
"""Draws of the table model, and of the gaps under each."""
MOST_CELLS = 250_000
"""Of all the completions' incomplete rows, which every step reads."""


class IntegratedDensity(Density):
    """Records what `RegressionMove` does. Its noise is normal, and its rows have no clusters."""

    def __init__(self, problem: Problem, entries: Floats) -> None:
        """`entries` are shaped (completion, draw of the table model, cell)."""
        self.problem, self.outcome, matrix = problem, problem.outcome, problem.matrix
        outcome, self.n_tables, entries = problem.outcome, entries.shape[1], np.concatenate(entries)
        varies = np.isin(np.arange(len(problem.y)), matrix.cells.rows)
        if len(entries) * varies.sum() * matrix.fixed.shape[1] > MOST_CELLS:
            raise ValueError(
                f"emcee's stock moves cannot sample {varies.sum():,} incomplete rows in useful "
                "time. Use moves=None, the move made for this model."
            )
        self.parts = [
            (problem.y[~varies], matrix.fixed[None, ~varies]),
            (problem.y[varies], np.array([matrix.dense(each)[varies] for each in entries])),
        ]
        self.layout = Layout(
            coef=(outcome.n_outputs, matrix.fixed.shape[1]),
            free=(),
            log_noise=(int(outcome.has_noise),),
        )
        self.monitored = ("coef",) + ("noise",) * outcome.has_noise

    @classmethod
    def over(
        cls, problem: Problem, table: Predictive, query: Query, rng: np.random.Generator
    ) -> IntegratedDensity:
        """Each draw of the gaps takes the next stored draw, so those repeat in turn."""
        count = N_TABLES * N_COMPLETIONS
        entries = problem.matrix.entries(table.draws(query, count, int(rng.integers(2**63))))
        n_tables = math.gcd(len(table.model.draws[0]), count)
        return cls(problem, entries.reshape(count // n_tables, n_tables, -1))

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        return 0.1 * rng.normal(size=(n_walkers, self.layout.size))

    def _noise(self, positions: Floats) -> Floats:
        logs = self.layout.split(positions).log_noise
        return np.exp(logs) if logs.size else np.full((len(logs), 1), self.outcome.scales.row_noise)

    def log_prob(self, positions: Floats) -> Floats:
        parts, noise = self.layout.split(positions), self._noise(positions)
        with np.errstate(all="ignore"):  # Far proposals overflow, and are to be rejected.
            result = self.problem.prior.log_density(parts.coef, noise[:, 0], parts.free)
            for y, matrices in self.parts:
                linear = np.tensordot(parts.coef, matrices, (2, 2)).swapaxes(1, 2)
                fits = self.outcome.fit(y, linear, noise[..., None])[0]
                shape = (len(fits), -1, min(self.n_tables, len(matrices)), len(y))
                fits = np.nan_to_num(fits, nan=-np.inf).reshape(shape) if len(y) else fits[:, None]
                result += logsumexp(logsumexp(fits, axis=1).sum(axis=2), axis=1)
        return np.where(np.isfinite(result), result, -np.inf)

    def record(self, positions: Floats) -> Draws:
        coef, noise = self.layout.split(positions).coef, self._noise(positions)
        return {"coef": coef, "noise": noise, "covariances": np.zeros((len(noise), 0, 1, 1))}

    def snapshot(self, positions: Floats) -> Draws:
        draws = self.record(positions)
        draws |= {"levels": draws["coef"][..., :0], "roots": draws["covariances"]}
        return {f"answer {name}": each for name, each in draws.items()}
