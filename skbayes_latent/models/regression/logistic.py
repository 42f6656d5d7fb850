"""An outcome of two or more classes: logistic, or multinomial in contrasts that favour no class.

The coefficients move by Hamiltonian steps whose mass is about their posterior's curvature. A step
kicks by tan(angle / 2) and drifts by sin(angle), which is an exact rotation if the posterior is
normal, so few steps give an independent draw.
"""

import math
from collections.abc import Callable
from itertools import combinations_with_replacement
from types import SimpleNamespace

import numpy as np
from scipy import linalg, special

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian.normals import draw_normals
from skbayes_latent.models.regression.curvature import Curvature, Dual, Primal
from skbayes_latent.models.regression.outcomes import Outcome, Problem
from skbayes_latent.models.regression.priors import Scales

CURVATURE_STEPS = (4, 12, 22)
"""The steps of the warm-up after which the curvature is measured again."""
WANTED_ACCEPTANCE, FEWEST_LEAPS, MOST_LEAPS = 0.8, 2.0, 24
N_NEWTON_STEPS, OVERDISPERSION = 6, 1.3
MOST_JOINT = 300
"""Past this many coefficients, each output takes the same curvature, and none spans them."""
SEPARATED_LOSS = 3.0
"""Classes count as separated if the negative log likelihood is below this a coefficient."""
STRETCH_REACHES = (0.5, 0.15)
LEVEL_STD_SCALE = 2.5
"""The clusters' standard deviation is half-Cauchy with this scale, in log odds."""

Target = Callable[[Floats], tuple[Floats, Floats]]
"""From positions to their log density and its gradient."""


class Logistic(Outcome):
    has_noise = False
    scales = Scales(row_noise=2.0, weak=2.5, weak_levels=1.5)

    def __init__(self, n_classes: int) -> None:
        self.n_outputs = n_classes - 1
        self.contrasts = -linalg.helmert(n_classes) / math.sqrt(2)
        """(output, class): scaled so that for two classes the output is the log odds"""
        self.n_leaps, self.acceptance, self.is_separated = 2.0, 1.0, False

    def effective_rows(self, y: Floats) -> float:
        shares = np.bincount(y.astype(np.intp)) / len(y)
        return float(2 * len(y) * (1 - shares @ shares) / self.n_outputs)

    def probabilities(self, linear: Floats) -> Floats:
        """Take (..., output, row) to (..., class, row)."""
        if self.n_outputs == 1:
            return special.expit(linear * [[-1], [1]])
        return special.softmax(self.contrasts.T @ linear, axis=-2)

    def log_likelihood(self, y: Floats, linear: Floats, noise: Floats) -> Floats:
        return self._fit(y, linear)[0]

    def _fit(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """Return each row's log likelihood, and its gradient in the linear predictors."""
        if self.n_outputs == 1:
            signs = 2 * y - 1
            margins = signs * linear
            small = np.exp(-np.abs(margins))
            wrong = np.where(margins > 0, small, 1.0) / (1 + small)
            return (np.minimum(margins, 0) - np.log1p(small))[..., 0, :], signs * wrong
        logits, own = self.contrasts.T @ linear, self.contrasts[:, y.astype(np.intp)]
        top = logits.max(axis=-2, keepdims=True)
        weights = np.exp(logits - top)
        total = weights.sum(axis=-2, keepdims=True)
        result = np.sum(own * linear, axis=-2) - (top + np.log(total))[..., 0, :]
        return result, own - self.contrasts @ (weights / total)

    def _measure(self, problem: Problem, parts: SimpleNamespace) -> None:
        """Measure the likelihood's curvature at the walkers' mean: by row, and as a whole.

        An average of their own curvatures would follow the one walker that is near a steep edge.
        """
        matrix = problem.matrix.dense(parts.entries[0])
        shares = self.probabilities(problem.linear(parts).mean(axis=0))
        means, size, n_outputs = self.contrasts @ shares, matrix.shape[1], self.n_outputs

        def weights(a: int, b: int) -> Floats:
            products = (self.contrasts[a] * self.contrasts[b]) @ shares
            return products - means[a] * means[b]

        self.row_curvature = np.mean([weights(a, a) for a in range(n_outputs)], axis=0).clip(0)
        if problem.is_dual:
            self.curvature = matrix * np.sqrt(self.row_curvature)[:, None]
        elif size * n_outputs > MOST_JOINT:
            self.curvature = (matrix.T * (self.row_curvature + 1e-9)) @ matrix
        else:
            blocks = np.empty((n_outputs, size, n_outputs, size))
            for a, b in combinations_with_replacement(range(n_outputs), 2):
                blocks[a, :, b] = blocks[b, :, a] = (matrix.T * weights(a, b)) @ matrix
            self.curvature = blocks.reshape(n_outputs * size, -1)
            self.curvature += 1e-9 * len(matrix) * np.eye(len(self.curvature))

    def _posterior(self, problem: Problem, parts: SimpleNamespace) -> tuple[Target, Curvature]:
        """Return the coefficients' target, and about its curvature."""
        penalty, offsets = problem.prior.penalty(parts), problem.offsets(parts)
        entries = np.ascontiguousarray(parts.entries)

        def target(coef: Floats) -> tuple[Floats, Floats]:
            fits, slopes = self._fit(problem.y, problem.matrix.times(entries, coef) + offsets)
            pull = penalty.times(coef)
            height = fits.sum(axis=1) - 0.5 * np.sum(pull * coef, axis=(1, 2))
            return height, problem.matrix.transposed(entries, slopes) - pull

        if problem.is_dual:
            return target, Dual(self.curvature, penalty)
        prior, n_blocks = penalty.dense(), len(self.curvature) // parts.coef.shape[2]
        return target, Primal(
            self.curvature + (np.kron(np.eye(n_blocks), prior) if n_blocks > 1 else prior)
        )

    def start(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        parts.noise[:], coef = self.scales.row_noise, parts.coef
        parts.level_std[:] = np.exp(rng.normal(-0.5, 0.5, parts.level_std.shape))
        for _ in range(N_NEWTON_STEPS):
            self._measure(problem, parts)
            target, curvature = self._posterior(problem, parts)
            height, gradient = target(coef)
            step = curvature.solve(gradient)
            for _ in range(10):  # Rare classes make a whole step overshoot.
                is_worse = ~(target(coef + step)[0] >= height - 1e-6)
                if not is_worse.any():
                    break
                step[is_worse] /= 2
            coef += step
        coef += OVERDISPERSION * curvature.solve(curvature.draw(coef.shape, rng))

    def update(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        target, curvature = self._posterior(problem, parts)
        angle = math.acos(-problem.overrelaxation) * rng.uniform(0.85, 1.1)
        momentum = curvature.draw(parts.coef.shape, rng)
        coef, chances = _trajectory(
            target, curvature.solve, parts.coef, momentum, angle, round(self.n_leaps), (1, 2)
        )
        accept = rng.random(len(chances)) < chances
        parts.coef[accept], self.acceptance = coef[accept], float(chances.mean())
        if problem.prior.is_stretched.any():
            self._stretch(problem, parts, rng)
        if self.is_separated:
            self._sharpen(problem, parts, rng)
        if problem.clustering is not None:
            self._draw_levels(problem, parts, rng)

    def _stretch(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        """Stretch the coefficients with their scale. Where rows say little, neither moves alone."""
        prior, linear = problem.prior, problem.linear(parts)
        own = problem.matrix.times(parts.entries, parts.coef * prior.is_stretched)
        stretch = np.ones(len(own))
        current = self._fit(problem.y, linear)[0].sum(axis=1) + prior.log_stretch(parts, stretch, 1)
        for reach in STRETCH_REACHES:
            trial = stretch * np.exp(reach * rng.standard_normal(len(own)))
            proposed = self._fit(problem.y, linear + (trial - 1)[:, None, None] * own)[0].sum(
                axis=1
            )
            proposed += prior.log_stretch(parts, trial, 1)
            accept = -rng.standard_exponential(len(own)) < proposed - current
            stretch[accept], current[accept] = trial[accept], proposed[accept]
        parts.coef[..., prior.is_stretched] *= stretch[:, None, None]
        prior.stretch(parts, stretch, 1)

    def _sharpen(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        """Scale all the coefficients, which separated classes leave to the prior's long tail."""
        own, offsets = problem.matrix.times(parts.entries, parts.coef), problem.offsets(parts)
        squares = np.sum(parts.coef * problem.prior.penalty(parts).times(parts.coef), axis=(1, 2))

        def height(factor: Floats) -> Floats:
            fits = self._fit(problem.y, factor[:, None, None] * own + offsets)[0].sum(axis=1)
            return fits - 0.5 * factor**2 * squares + parts.coef[0].size * np.log(factor)

        factor = np.exp(rng.standard_normal(len(own)) / math.sqrt(parts.coef[0].size))
        accept = -rng.standard_exponential(len(own)) < height(factor) - height(np.ones(len(own)))
        parts.coef[accept] *= factor[accept, None, None]

    def _draw_levels(
        self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator
    ) -> None:
        """Move each cluster's level, and then their spread, both centred and not.

        The first suits large clusters and the second small ones.
        """
        clustering = problem.clustering
        assert clustering is not None
        fixed = problem.matrix.times(parts.entries, parts.coef)
        variance = parts.level_std[..., None] ** 2
        masses = clustering.sums(self.row_curvature) + 1 / variance

        def target(levels: Floats) -> tuple[Floats, Floats]:
            fits, slopes = self._fit(problem.y, fixed + levels[..., clustering.groups])
            heights = clustering.sums(fits) - 0.5 * np.sum(levels**2 / variance, axis=1)
            return heights, clustering.sums(slopes) - levels / variance

        momentum = np.sqrt(masses) * rng.standard_normal(parts.levels.shape)
        levels, chances = _trajectory(
            target, lambda each: each / masses, parts.levels, momentum, math.pi / 2, 2, (1,)
        )
        np.copyto(parts.levels, levels, where=(rng.random(chances.shape) < chances)[:, None])

        def height(stretch: Floats) -> Floats:
            offsets = stretch[..., None] * parts.levels[..., clustering.groups]
            std = (stretch * parts.level_std)[:, 0]
            prior = np.log(std) - np.log1p((std / LEVEL_STD_SCALE) ** 2)
            return self._fit(problem.y, fixed + offsets)[0].sum(axis=1) + prior

        ones = np.ones_like(parts.level_std)
        reach = len(problem.y) ** (-0.5 * rng.random(ones.shape) ** 0.5) * 4
        stretch = np.exp(np.minimum(reach, 1.5) * rng.standard_normal(ones.shape))
        accept = -rng.standard_exponential(len(ones)) < height(stretch) - height(ones)
        parts.levels[accept] *= stretch[accept, None]
        parts.level_std[accept] *= stretch[accept]
        _recentre(problem, parts, rng)

    def tune(self, problem: Problem, parts: SimpleNamespace, step: int) -> None:
        change = math.exp(0.8 * (WANTED_ACCEPTANCE - self.acceptance))
        self.n_leaps = min(MOST_LEAPS, max(FEWEST_LEAPS, self.n_leaps * change))
        if step in CURVATURE_STEPS:
            self._measure(problem, parts)
            loss = -self._fit(problem.y, problem.linear(parts))[0].sum(axis=1).mean()
            # Under a flat prior they would grow until they overflowed.
            is_proper = problem.prior.n_penalties > 0
            self.is_separated = is_proper and loss < SEPARATED_LOSS * parts.coef[0].size


def _trajectory(
    target: Target,
    velocity: Callable[[Floats], Floats],
    position: Floats,
    momentum: Floats,
    angle: float,
    n_leaps: int,
    axes: tuple[int, ...],
) -> tuple[Floats, Floats]:
    """Return where a trajectory ends, and the chance that it is accepted. `axes` move as one."""
    height, gradient = target(position)
    energy = 0.5 * np.sum(momentum * velocity(momentum), axis=axes) - height
    kick, drift = math.tan(angle / n_leaps / 2), math.sin(angle / n_leaps)
    for _ in range(n_leaps):
        momentum = momentum + kick * gradient
        position = position + drift * velocity(momentum)
        height, gradient = target(position)
        momentum += kick * gradient
    gain = energy - 0.5 * np.sum(momentum * velocity(momentum), axis=axes) + height
    return position, np.exp(np.minimum(np.nan_to_num(gain, nan=-np.inf), 0))


def _recentre(problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
    """Trade the levels against the terms that are constant in a cluster; then draw their spread.

    Neither changes any row's linear predictor, so both are plain Gibbs steps.
    """
    assert problem.clustering is not None
    own, variance = problem.clustering.constant, parts.level_std[..., None] ** 2
    terms = (
        problem.cluster_sums(parts.entries)[..., own]
        / np.maximum(problem.clustering.sizes, 1)[:, None]
    )
    prior = problem.prior.penalty(parts).dense()
    precision = terms.mT @ terms / variance + prior[:, own][:, :, own] + 1e-9 * np.eye(len(own))
    linear = parts.levels @ terms / variance - (parts.coef @ prior)[..., own]
    shifts = draw_normals(np.repeat(precision[:, None], linear.shape[1], axis=1), linear, rng)
    parts.coef[..., own] += shifts
    parts.levels[:] -= shifts @ terms.mT
    # A half-Cauchy's square is inverse gamma, with a rate that is gamma itself.
    rate = rng.exponential(1 / (1 / variance[:, 0] + 1 / LEVEL_STD_SCALE**2))
    rate += 0.5 * np.sum(parts.levels**2, axis=(1, 2))[:, None]
    parts.level_std[:] = np.sqrt(
        rate / rng.gamma(0.5 * (parts.levels[0].size + 1), size=rate.shape)
    )
