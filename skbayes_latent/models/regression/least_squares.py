"""The analysis of a number under "auto": least squares on each completion, with sandwich draws.

    coef = estimate + inv(A) (sum over units u of z[u] score[u] + A[u] d[u])

A unit is a row, or a cluster. A[u] is its share of the information A, z is standard normal, and
d ~ Normal(0, inv(A)). The second term restores what fitting takes from a unit's residuals, so the
variance is unbiased if the noise is even, and is the sandwich in large samples whatever it is.
"""

from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.regression.curvature import Primal
from skbayes_latent.models.regression.problem import GRAM_FLOOR, Problem
from skbayes_latent.models.regression.random_effects import draw_effects
from skbayes_latent.models.simd.lanes import taken

LEAST_FREEDOM = 4
"""The draws are Student t, with the units' degrees of freedom or these."""


class LeastSquaresStep:
    def start(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        problem.prior.start(parts)
        parts.noise[:] = 1.0
        parts.level_std[:] = np.exp(rng.normal(-0.5, 0.5, parts.level_std.shape))
        self.measure(problem, parts)
        self.update(problem, parts, rng)

    def measure(self, problem: Problem, parts: SimpleNamespace) -> None:
        """Take the leverages from one completion."""
        self.matrix = problem.matrix.dense(parts.entries[0])
        if not problem.clustering:
            curvature = self._normal_equations(problem, parts)[0]
            root = np.linalg.inv(curvature.factors[0]) / parts.noise[0]
            self.leverages = np.sum((self.matrix @ root.T) ** 2, axis=1).clip(0, 1)

    def _decorrelated(self, problem: Problem, parts: SimpleNamespace, values: Floats) -> Floats:
        """Multiply values shaped (walker, row) by the inverse of the rows' covariance."""
        if clustering := problem.clustering:
            shares = _shares(problem, parts) * clustering.sums(values)
            values = values - taken(shares, clustering.groups)
        return values / parts.noise**2

    def _normal_equations(self, problem: Problem, parts: SimpleNamespace) -> tuple[Primal, Floats]:
        """Return A, and the estimate. Random effects are integrated out."""
        matrix, gram = problem.matrix, problem.matrix.gram(parts.entries)
        diagonal = np.einsum("wii->wi", gram)
        diagonal += GRAM_FLOOR * (diagonal + problem.n_rows)
        if clustering := problem.clustering:
            sums = np.array([clustering.sums(matrix.dense(each).T) for each in parts.entries])
            gram = gram - (sums * _shares(problem, parts)[:, None]) @ sums.mT
        curvature = Primal(
            gram / parts.noise[..., None] ** 2 + problem.prior.penalty(parts).dense()
        )
        y = problem.every_y
        pulls = matrix.transposed(parts.entries, self._decorrelated(problem, parts, y)[:, None])
        return curvature, curvature.solve(pulls)

    def update(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        matrix, (curvature, estimate) = problem.matrix, self._normal_equations(problem, parts)
        residuals = problem.every_y - matrix.times(parts.entries, estimate)[:, 0]
        scores, (n_walkers, _, size) = self._decorrelated(problem, parts, residuals), estimate.shape
        if clustering := problem.clustering:
            groups, freedom = clustering.groups, int(np.sum(clustering.sizes > 0)) - 1
            scores *= rng.standard_normal((n_walkers, clustering.n_groups)).take(groups, axis=1)
            lost = curvature.solve(curvature.draw((n_walkers, clustering.n_groups, size), rng))
            fitted = np.array([np.vecdot(self.matrix, each[groups]) for each in lost])
            scores += self._decorrelated(problem, parts, fitted)
        else:
            freedom = problem.n_rows - size
            scores = np.sqrt(scores * scores + self.leverages / parts.noise**2)
            scores *= rng.standard_normal(scores.shape[::-1]).T
        pulls = matrix.transposed(parts.entries, scores[:, None])
        freedom = max(freedom, LEAST_FREEDOM)
        pulls *= np.sqrt(freedom / rng.chisquare(freedom, (n_walkers, 1, 1)))
        parts.coef[:] = estimate + curvature.solve(
            pulls + problem.prior.penalty(parts).draw(1, rng)
        )

        if clustering:
            draw_effects(problem, parts, np.zeros(parts.levels.shape[1:]), rng)
        squares = (problem.every_y - problem.linear(parts)[:, 0]) ** 2 + GRAM_FLOOR
        mean = squares.mean(axis=1)
        # Heavy tails leave fewer degrees of freedom for the noise's variance.
        excess = np.maximum(np.vecdot(squares, squares) / mean**2 / problem.n_rows - 1, 2)
        own = np.maximum(2 * problem.n_rows / excess, LEAST_FREEDOM)
        parts.noise[:, 0] = np.sqrt(mean * own / rng.chisquare(own))
        problem.prior.update(parts, rng)

    def tune(self) -> None:
        """It has no step size."""


def _shares(problem: Problem, parts: SimpleNamespace) -> Floats:
    """Return the share of a cluster's summed residuals that its random effect takes."""
    assert problem.clustering is not None
    return 1 / (problem.clustering.sizes + (parts.noise / parts.level_std) ** 2)
