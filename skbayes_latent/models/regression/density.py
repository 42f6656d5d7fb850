"""The regression's log-posterior for emcee's stock moves, as a check of `move` on small problems.

Each row's gaps are integrated out over fixed draws from the table model, so a position holds only
the coefficients, the log of the noise and one number for the prior.
"""

import numpy as np
from scipy.special import logsumexp

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.regression.outcomes import Outcome, Problem
from skbayes_latent.models.sampling.driver import Density
from skbayes_latent.models.sampling.layout import Layout

N_COMPLETIONS = 128
MOST_CELLS = 10**6
"""Of all the completions' incomplete rows, which every step reads."""


class IntegratedDensity(Density):
    """Records what `RegressionMove` does. Its noise is normal, and its rows have no clusters."""

    def __init__(self, problem: Problem, outcome: Outcome, entries: Floats) -> None:
        self.problem, self.outcome, matrix = problem, outcome, problem.matrix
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
        self.monitored = ("coef",) + ("noise_std",) * outcome.has_noise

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
                fits = self.outcome.log_likelihood(y, linear, noise[..., None])
                result += logsumexp(np.nan_to_num(fits, nan=-np.inf), axis=1).sum(axis=1)
        return np.where(np.isfinite(result), result, -np.inf)

    def record(self, positions: Floats) -> Draws:
        noise = self._noise(positions)
        return {
            "coef": self.layout.split(positions).coef,
            "noise_std": noise,
            "level_std": 0 * noise,
        }

    def snapshot(self, positions: Floats) -> Draws:
        coef, noise, level_std = self.record(positions).values()
        return {
            "kept_coef": coef,
            "kept_noise": noise,
            "kept_level_std": level_std,
            "kept_levels": coef[..., :0],
        }
