"""A numeric outcome: y = matrix coef + level of the row's cluster + noise.

Where the noise is normal and even, the steps are those of its posterior. Where it is not, `noise`
describes it, and the coefficients are drawn about least squares with the sandwich covariance, so
that they keep that meaning and their intervals stay honest.
"""

from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.regression import noise
from skbayes_latent.models.regression.curvature import Primal
from skbayes_latent.models.regression.dual_normal import dual_step
from skbayes_latent.models.regression.noise import NORMAL, NoiseShape
from skbayes_latent.models.regression.outcomes import GRAM_FLOOR, Outcome, Problem
from skbayes_latent.models.regression.priors import Scales

SHAPE_STEPS = (10, 16, 22)
"""The steps of the warm-up after which the noise's shape is fitted. The first also tests it."""
LEVEL_STD_SCALE = 1.0
"""The clusters' standard deviation is half-Cauchy with this scale, in those of y."""
N_LEVEL_STEPS = 3


class Normal(Outcome):
    n_outputs, has_noise = 1, True
    scales = Scales(row_noise=1.0, weak=10.0, weak_levels=1.0)

    def __init__(self, *, robust: bool = False, shape: NoiseShape = NORMAL) -> None:
        self.robust, self.shape = robust, shape
        self.leverages: Floats | None = None

    def slopes(self, coef: Floats) -> Floats:
        if self.shape.is_normal:
            return coef
        return np.concatenate([coef, np.broadcast_to(self.shape.slopes, coef.shape)], axis=-2)

    def log_likelihood(self, y: Floats, linear: Floats, noise: Floats) -> Floats:
        sizes = noise * self.shape.sizes(linear)
        return self.shape.log_density((y - linear[..., 0, :]) / sizes) - np.log(sizes)

    def start(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        if problem.is_dual:
            parts.noise[:] = rng.uniform(0.2, 1.0, parts.noise.shape)
            return
        parts.noise[:] = 1.0
        parts.level_std[:] = np.exp(rng.normal(-1, 0.7, parts.level_std.shape))
        mean, deviation = self._conditional(problem, parts, rng)
        residuals = problem.y - problem.matrix.times(parts.entries, mean[:, None])[:, 0]
        parts.noise[:] = np.sqrt(np.mean(residuals**2, axis=1, keepdims=True) + GRAM_FLOOR)
        mean, deviation = self._conditional(problem, parts, rng)
        parts.coef[:, 0] = mean + 2 * deviation
        parts.noise[:] *= np.exp(rng.normal(0, 2 / np.sqrt(len(problem.y)), parts.noise.shape))
        parts.noise_std[:] = parts.noise

    def update(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        if problem.is_dual:
            return dual_step(problem, parts, rng)
        mean, deviation = self._conditional(problem, parts, rng)
        throw = problem.overrelaxation
        parts.coef[:, 0] = (
            mean - throw * (parts.coef[:, 0] - mean) + np.sqrt(1 - throw**2) * deviation
        )
        linear = problem.matrix.times(parts.entries, self.slopes(parts.coef))
        residuals = problem.y - linear[:, 0]
        if problem.clustering is not None:
            self._draw_levels(problem, parts, residuals, rng)
            residuals -= parts.levels[:, 0, problem.clustering.groups]
        squares, n_rows = residuals * residuals, len(problem.y)
        if self.shape.is_normal:
            freedom, extra = problem.prior.noise_terms(parts)
            total = squares.sum(axis=1) + extra + n_rows * GRAM_FLOOR
            parts.noise[:, 0] = np.sqrt(total / rng.chisquare(n_rows + freedom, len(total)))
            parts.noise_std[:] = parts.noise
        else:  # The Bayesian bootstrap, which needs no shape.
            weights = rng.standard_exponential(squares.shape)
            parts.noise_std[:, 0] = np.sqrt(np.vecdot(weights, squares) / weights.sum(axis=1))
            parts.noise[:, 0] = np.mean(np.abs(residuals) / self.shape.sizes(linear), axis=1)

    def _conditional(
        self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Return the coefficients' conditional mean, and a draw of their deviation from it."""
        matrix, n_walkers = problem.matrix, len(parts.coef)
        gram = matrix.gram(parts.entries)
        gram += len(problem.y) * GRAM_FLOOR * np.eye(gram.shape[1])
        target = matrix.transposed(parts.entries, np.tile(problem.y, (n_walkers, 1, 1)))[:, 0]
        if problem.clustering is not None:  # The levels are integrated out.
            sums, squares = problem.cluster_sums(parts.entries), parts.level_std**2
            weighted = (
                sums * (squares / (parts.noise**2 + problem.clustering.sizes * squares))[..., None]
            )
            gram -= weighted.mT @ sums
            target -= problem.clustering.sums(problem.y) @ weighted
        variance = (parts.noise if self.shape.is_normal else parts.noise_std) ** 2
        penalty = problem.prior.penalty(parts)
        curvature = Primal(gram / variance[..., None] + penalty.dense())
        mean = curvature.solve(target / variance)
        if self.leverages is None:
            return mean, curvature.solve(curvature.draw(mean.shape, rng))

        # A residual's square falls short of its variance by the leverage.
        linear = matrix.times(parts.entries, self.slopes(mean[:, None]))
        expected = np.sum(self.shape.weights * (self.shape.centres**2 + self.shape.deviations**2))
        expected = expected * (parts.noise * self.shape.sizes(linear)) ** 2
        spreads = np.sqrt((problem.y - linear[:, 0]) ** 2 + self.leverages * expected)
        spreads *= rng.standard_normal(spreads.shape)
        pull = matrix.transposed(parts.entries, spreads[:, None])[:, 0] / variance
        return mean, curvature.solve(pull + penalty.draw(1, rng)[:, 0])

    def _draw_levels(
        self, problem: Problem, parts: SimpleNamespace, residuals: Floats, rng: np.random.Generator
    ) -> None:
        """Move the clusters' spread with their levels integrated out; then draw those."""
        assert problem.clustering is not None
        sizes, sums = problem.clustering.sizes, problem.clustering.sums(residuals)
        variance = parts.noise**2

        def target(std: Floats) -> Floats:
            spread = variance + sizes * std**2
            evidence = np.sum(
                std**2 * sums**2 / (variance * spread) - np.log(spread), 1, keepdims=True
            )
            return 0.5 * evidence + np.log(std) - np.log1p((std / LEVEL_STD_SCALE) ** 2)

        current = target(parts.level_std)
        for _ in range(N_LEVEL_STEPS):
            reach = 2 * len(sizes) ** (-0.5 * rng.random(current.shape) ** 0.3)
            trial = parts.level_std * np.exp(reach * rng.standard_normal(current.shape))
            proposed = target(trial)
            accept = -rng.standard_exponential(current.shape) < proposed - current
            parts.level_std[accept], current[accept] = trial[accept], proposed[accept]
        precision = sizes / variance + 1 / parts.level_std**2
        parts.levels[:, 0] = (
            sums / variance + np.sqrt(precision) * rng.standard_normal(sums.shape)
        ) / precision

    def tune(self, problem: Problem, parts: SimpleNamespace, step: int) -> None:
        """Fit the noise's shape, if a completion's residuals are odd."""
        if not self.robust or problem.is_dual or step not in SHAPE_STEPS:
            return
        rows = slice(None, None, -(-len(problem.y) // noise.MOST_ROWS))
        matrix = problem.matrix.dense(parts.entries[0])
        coef = self._conditional(problem, parts, np.random.default_rng(0))[0][0]
        fitted = matrix[rows] @ coef
        residuals = problem.y[rows] - fitted
        if self.shape.is_normal:
            # A gap that has not yet found its place would pass for odd noise.
            own = ~np.isin(np.arange(len(problem.y))[rows], problem.matrix.cells.rows)
            own |= own.sum() < max(noise.ENOUGH_ROWS, noise.ROWS_PER_TERM * matrix.shape[1])
            self.robust = noise.is_odd(matrix[rows][own], residuals[own], fitted[own])
            if not self.robust:
                return
        self.shape = noise.fit_shape(matrix[rows], residuals)
        linear = matrix[rows] @ self.slopes(coef[None]).T
        parts.noise[:] = np.mean(np.abs(residuals) / self.shape.sizes(linear.T))
        if self.leverages is None:
            precision = (
                matrix.T @ matrix
                + parts.noise_std[0] ** 2 * problem.prior.penalty(parts).dense()[0]
            )
            self.leverages = np.vecdot(matrix @ np.linalg.pinv(precision, hermitian=True), matrix)
