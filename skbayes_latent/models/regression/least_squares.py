"""The analysis of a number under "auto": least squares on each completion, with sandwich draws.

    coef = estimate + inv(A) (sum over units u of z[u] score[u] + sign(z[u]) A[u] d)

A unit is a row, or a cluster. A[u] is its share of the information A, z is standard normal, and
d ~ Normal(0, inv(A)). The second term restores what fitting takes from a unit's residuals, so the
variance is unbiased if the noise is even, and is the sandwich in large samples whatever it is.
"""

from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian.effects import Blocks
from skbayes_latent.models.regression.covariances import precision_of
from skbayes_latent.models.regression.curvature import Primal
from skbayes_latent.models.regression.problem import GRAM_FLOOR, Problem
from skbayes_latent.models.regression.random_effects import draw_effects, gram_of, start_effects
from skbayes_latent.models.simd.lanes import WIDTH, taken

LEAST_FREEDOM = 4
"""The draws are Student t, with the units' degrees of freedom or these."""
REFACTOR_EVERY = 8
"""Where only the weak prior changes A."""


class _Equations:
    """Generalised least squares, with one grouping's random effects integrated out."""

    def __init__(self, problem: Problem, parts: SimpleNamespace) -> None:
        self.effects, self.variances = problem.effects, parts.noise[..., None] ** 2
        self.penalty, gram = problem.prior.penalty(parts), problem.matrix.gram(parts.entries)
        diagonal = np.einsum("wii->wi", gram)
        diagonal += GRAM_FLOOR * (diagonal + problem.n_rows)
        if effects := self.effects:
            self.slopes = problem.slopes(parts.entries)
            ones = np.ones((WIDTH, 1, problem.n_rows), order="F")
            precision = precision_of(parts.roots[:, 0]) * self.variances
            self.blocks = Blocks(effects.information(0, ones[:, None], self.slopes), precision)
            own = effects.clusterings[0]
            sums = [
                problem.matrix.cluster_sums(parts.entries, each, own)
                for each in (ones, *self.slopes)
            ]
            gram = gram - gram_of(self.blocks.whiten(np.stack([each.T for each in sums], axis=1).T))
        self.curvature = Primal(gram / self.variances + self.penalty.dense())

    def weighted(self, values: Floats) -> Floats:
        """Multiply (walker, 1, row) by the rows' inverse covariance, for a noise of one."""
        if effects := self.effects:
            fitted = self.blocks.solve(effects.collect(0, values, self.slopes))
            return values - effects.spread(0, fitted, self.slopes)
        return values


class LeastSquaresStep:
    def start(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        problem.prior.start(parts)
        parts.noise[:], self.age = 1.0, 0
        start_effects(problem, parts, rng)
        self.update(problem, parts, rng)

    def measure(self, problem: Problem, parts: SimpleNamespace) -> None:
        self.age = 0

    def update(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        if problem.effects or parts.entries.size or self.age % REFACTOR_EVERY == 0:
            self.equations = _Equations(problem, parts)
        own = self.equations
        matrix = problem.matrix
        y = problem.every_y[:, None]
        self.age = self.age + 1

        def pulls(weighted: Floats) -> Floats:
            return matrix.transposed(parts.entries, weighted) / own.variances

        estimate = own.curvature.solve(pulls(own.weighted(y)))
        lost = own.curvature.solve(own.curvature.draw(estimate.shape, rng))
        if effects := problem.effects:
            units = effects.clusterings[0]
            luck = taken(rng.standard_normal((units.n_groups, 1, WIDTH)).T, units.groups)
            freedom = int(np.sum(units.sizes > 0)) - 1
        else:
            luck, freedom = rng.standard_normal(y.shape[::-1]).T, problem.n_rows - estimate.shape[2]
        errors = luck * (y - matrix.times(parts.entries, estimate))
        errors += np.copysign(1.0, luck) * matrix.times(parts.entries, lost)
        freedom = max(freedom, LEAST_FREEDOM)
        tails = np.sqrt(freedom / rng.chisquare(freedom, (WIDTH, 1, 1)))
        parts.coef[:] = estimate + own.curvature.solve(
            tails * pulls(own.weighted(errors)) + own.penalty.draw(1, rng)
        )

        if effects:
            draw_effects(problem, parts, None, rng)
        squares = np.square(y - problem.linear(parts), order="C")[:, 0] + GRAM_FLOOR
        mean = squares.mean(axis=1)
        # Heavy tails leave fewer degrees of freedom for the noise's variance.
        excess = np.maximum(np.vecdot(squares, squares) / mean**2 / problem.n_rows - 1, 2)
        freedoms = np.maximum(2 * problem.n_rows / excess, LEAST_FREEDOM)
        parts.noise[:, 0] = np.sqrt(mean * freedoms / rng.chisquare(freedoms))
        problem.prior.update(parts, rng)

    def tune(self) -> None:
        """It has no step size."""
