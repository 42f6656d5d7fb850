"""The posterior's step for any outcome: coefficients, noise, random effects and the prior's scales.

The coefficients take a Hamiltonian step, whose mass is measured during the warm-up. Random effects
move with them, by as much as keeps each cluster's fit.
"""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian.effects import Blocks
from skbayes_latent.models.regression.covariances import precision_of
from skbayes_latent.models.regression.curvature import Curvature, Dual, Primal
from skbayes_latent.models.regression.dual_normal import dual_step
from skbayes_latent.models.regression.hamiltonian import Hamiltonian, Target
from skbayes_latent.models.regression.problem import GRAM_FLOOR, Problem
from skbayes_latent.models.regression.random_effects import (
    SPREAD_SCALE,
    Absorbed,
    Approximation,
    draw_effects,
    gram_of,
    start_effects,
)
from skbayes_latent.models.sampling.metropolis import accepted

MOST_NEWTON_STEPS, OVERDISPERSION = 12, 1.3
MOST_JOINT = 300
"""Past this many coefficients, each output takes the same curvature, and none spans them."""
SEPARATED_LOSS = 3.0
"""Classes count as separated if the negative log likelihood is below this a coefficient."""
FAR = 50.0
"""In a term's units. To a class, so far a row is a wall and no curvature."""
STRETCH_REACHES = (0.5, 0.15)


class PosteriorStep:
    def __init__(self, overrelaxation: float = 0.0) -> None:
        self.hamiltonian, self.sharpens = Hamiltonian(overrelaxation), False
        self.about: Approximation | None = None
        self.is_tuning = False

    def start(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        """Find each walker's mode by Newton's method, and set the walkers apart around it."""
        problem.prior.start(parts)
        parts.noise[:] = problem.outcome.scales.row_noise
        start_effects(problem, parts, rng)
        if _is_integrated(problem):
            parts.noise[:] *= rng.uniform(0.2, 1.0, parts.noise.shape)
            return self.update(problem, parts, rng)
        for _ in range(MOST_NEWTON_STEPS):
            self.measure(problem, parts, np.inf)
            target, curvature, move = self._posterior(problem, parts)
            step, gain = _newton_step(target, curvature, parts.coef)
            move(parts.coef + step)
            if problem.outcome.has_noise:
                linear, noises = problem.linear(parts), problem.noises(parts)
                _, squares, extra, freedom = _noise_posterior(problem, parts, linear, noises)
                parts.noise[:] = np.sqrt((squares + extra) / freedom)
            if gain < 0.1 * parts.coef[0].size:
                break
        self.measure(problem, parts)
        target, curvature, move = self._posterior(problem, parts)
        step = OVERDISPERSION * curvature.solve(curvature.draw(parts.coef.shape, rng))
        least = target(parts.coef)[0] - 5 * step[0].size
        factors = np.zeros((len(step), 1, 1))
        for factor in (-1, 1):  # The mode may lie against a wall.
            with np.errstate(all="ignore"):
                factors[target(parts.coef + factor * step)[0] > least] = factor
        move(parts.coef + factors * step)
        return None

    def measure(self, problem: Problem, parts: SimpleNamespace, far: float = FAR) -> None:
        """Measure the likelihood's curvature for a noise of one, at the walkers' mean.

        An average of their own curvatures would follow the one walker that is near a steep edge.
        """
        if _is_integrated(problem):
            return
        matrix = problem.matrix.dense(parts.entries[0])
        linear, noises = problem.linear(parts), problem.noises(parts)
        information = problem.outcome.information(linear.mean(axis=0), noises.mean(axis=0))
        information = problem.masked(information) * parts.noise.mean() ** 2
        is_far = (np.abs(matrix) > far) & (not problem.outcome.has_noise)
        is_near, (fits, scores) = ~is_far.any(axis=1), problem.fit(linear, noises)
        # Coefficients that the other rows press against a wall stay as near as they are pressed.
        pressures = np.mean(((scores.mean(axis=0) * is_near) @ matrix) ** 2, axis=0)
        pressures *= is_far.any(axis=0) * parts.noise.mean() ** 2
        information *= is_near
        weights, n_outputs = np.einsum("aan->n", information).clip(0), len(information)
        weights /= n_outputs
        if problem.is_dual:
            self.curvatures = [(matrix * np.sqrt(weights)[:, None])[weights > 0]]
            return
        if parts.coef[0].size > MOST_JOINT:
            information = weights[None, None]
        self.absorbed = [Absorbed(problem, k, matrix, weights) for k in range(parts.roots.shape[1])]
        self.curvatures = []
        for rows in [each.within for each in self.absorbed] or [matrix]:
            result = np.block([[(rows.T * w) @ rows for w in own] for own in information])
            diagonal = np.einsum("ii->i", result)
            diagonal += GRAM_FLOOR * (diagonal + len(rows)) + np.tile(pressures, len(information))
            self.curvatures.append(result)
        # Under a flat prior, separated coefficients would be scaled until they overflowed.
        if problem.prior.n_penalties and not problem.outcome.has_noise:
            loss = -fits.sum(axis=1).mean()
            self.sharpens = bool(problem.effects) or loss < SEPARATED_LOSS * parts.coef[0].size

    def _posterior(
        self, problem: Problem, parts: SimpleNamespace, k: int = 0
    ) -> tuple[Target, Curvature, Callable[[Floats], None]]:
        """Return the coefficients' target, about its curvature, and a function to move them.

        The effects of grouping `k` move with them.
        """
        penalty, noises = problem.prior.penalty(parts), problem.noises(parts)
        effects, variances = problem.effects, parts.noise[..., None] ** 2
        if effects:
            own, precision = self.absorbed[k], precision_of(parts.roots[:, k])
            blocks = Blocks(own.information, precision * variances)
            slopes = problem.slopes(parts.entries)

        def moved(coef: Floats) -> SimpleNamespace:
            levels = parts.levels.copy("F")
            if effects:
                effects.split(levels)[k] -= blocks.solve(own.times(coef - parts.coef))
            return SimpleNamespace(coef=coef, levels=levels, entries=parts.entries)

        def move(coef: Floats) -> None:
            parts.levels[:], parts.coef[:] = moved(coef).levels, coef

        def target(coef: Floats) -> tuple[Floats, Floats]:
            new, pull = moved(coef), penalty.times(coef)
            fits, scores = problem.fit(problem.linear(new), noises)
            height = fits.sum(axis=1) - 0.5 * np.sum(pull * coef, axis=(1, 2))
            gradient = problem.matrix.transposed(parts.entries, scores) - pull
            if effects:
                levels = np.ascontiguousarray(effects.split(new.levels)[k])
                pull = precision[:, None] @ levels
                height -= 0.5 * np.sum(pull * levels, axis=(1, 2, 3))
                gradient -= own.transposed(blocks.solve(effects.collect(k, scores, slopes) - pull))
            return height, gradient

        if problem.is_dual:
            return target, Dual(self.curvatures[0] / parts.noise.mean(), penalty), move
        shared = penalty.dense()
        if effects:
            shared += (own.between - gram_of(blocks.whiten(own.sums))) / variances
        n_blocks = len(self.curvatures[k]) // parts.coef.shape[2]
        each = np.kron(np.eye(n_blocks), shared) if n_blocks > 1 else shared
        return target, Primal(self.curvatures[k] / variances + each), move

    def update(self, problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        if _is_integrated(problem):
            dual_step(problem, parts, rng)
        else:
            for k in range(len(self.curvatures)):
                target, curvature, move = self._posterior(problem, parts, k)
                move(self.hamiltonian.step(target, curvature, parts.coef, rng))
            if problem.prior.shrinks:  # Extra terms are few beside the rows.
                _stretch(problem, parts, rng)
            if self.sharpens:
                _sharpen(problem, parts, rng)
            if problem.effects:
                draw_effects(problem, parts, self._approximation(problem, parts), rng)
            if problem.outcome.has_noise:
                _draw_noise(problem, parts, rng)
        problem.prior.update(parts, rng)

    def _approximation(self, problem: Problem, parts: SimpleNamespace) -> Approximation | None:
        if problem.outcome.is_gaussian:
            return None
        if self.about is None:
            self.about = Approximation(problem, parts)
        elif self.is_tuning:
            self.about.learn(problem, parts)
        self.is_tuning = False
        return self.about

    def tune(self) -> None:
        self.hamiltonian.tune()
        self.is_tuning = True


def _is_integrated(problem: Problem) -> bool:
    return problem.is_dual and problem.outcome.is_gaussian


def _newton_step(target: Target, curvature: Curvature, coef: Floats) -> tuple[Floats, float]:
    """Return a step, and the most that it gains.

    Rare classes make a whole step overshoot, and a gross outlier makes it far too short.
    """
    start, gradient = target(coef)
    step = curvature.solve(gradient)
    best = target(coef + step)[0]
    factors = np.where(best >= start, 2.0, 0.5)
    for _ in range(40):
        trial = target(coef + factors[:, None, None] * step)[0]
        goes_on = (trial > best + 1e-9) | ~(best >= start - 1e-6)
        if not goes_on.any():
            break
        step[goes_on] *= factors[goes_on, None, None]
        best[goes_on] = trial[goes_on]
    return step, float(np.max(best - start))


def _noise_posterior(
    problem: Problem, parts: SimpleNamespace, linear: Floats, noises: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """Return the log likelihood, and a scaled inverse chi-square for the noise's square.

    That has the posterior's slope: the rows' sum of squares, the prior's, and a freedom. For a
    normal outcome it is exact.
    """
    fits = problem.outcome.noise_fit(problem.every_y, linear, noises)
    height, score = (problem.masked(each).sum(axis=1, keepdims=True) for each in fits)
    freedom, extra = problem.prior.noise_terms(parts)
    extra = np.reshape(extra, (-1, 1)) + problem.n_rows * GRAM_FLOOR
    return (
        height,
        (score + problem.n_rows).clip(0) * parts.noise**2,
        extra,
        problem.n_rows + freedom,
    )


def _draw_noise(problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
    linear, noises = problem.linear(parts), problem.noises(parts)
    height, squares, extra, freedom = _noise_posterior(problem, parts, linear, noises)
    noise = np.sqrt((squares + extra) / rng.chisquare(freedom, squares.shape))
    if not problem.outcome.is_gaussian:

        def weight(own: Floats, fit: Floats, other_squares: Floats) -> Floats:
            """Return the posterior over the density with which the other noise proposes this."""
            fit = fit + problem.n_rows * np.log(own) + 0.5 * other_squares / own**2
            return fit - 0.5 * freedom * np.log(other_squares + extra)

        trial = SimpleNamespace(**vars(parts) | {"noise": noise})
        new, back, *_ = _noise_posterior(problem, trial, linear, noises * (noise / parts.noise))
        accept = accepted(weight(noise, new, squares) - weight(parts.noise, height, back), rng)
        noise = np.where(accept, noise, parts.noise)
    parts.noise[:] = noise


def _stretch(problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
    """Stretch the coefficients with their scale. Where rows say little, neither moves alone."""
    prior, linear, noises = problem.prior, problem.linear(parts), problem.noises(parts)
    own = problem.matrix.times(parts.entries, parts.coef * prior.is_stretched)

    def height(stretch: Floats) -> Floats:
        fits = problem.fit(linear + (stretch - 1)[:, None, None] * own, noises)[0]
        return fits.sum(axis=1) + prior.log_stretch(parts, stretch, 1)

    stretch = np.ones(len(own))
    current = height(stretch)
    for reach in STRETCH_REACHES:
        trial = stretch * np.exp(reach * rng.standard_normal(len(own)))
        proposed = height(trial)
        accept = accepted(proposed - current, rng)
        stretch[accept], current[accept] = trial[accept], proposed[accept]
    parts.coef[..., prior.is_stretched] *= stretch[:, None, None]
    prior.stretch(parts, stretch, 1)


def _sharpen(problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
    """Scale the whole linear predictor, which rows may hold loosely: they may be separated, or
    their random effects may grow with the coefficients."""
    linear, scale = problem.linear(parts), SPREAD_SCALE * problem.outcome.scales.row_noise
    squares = np.sum(parts.coef * problem.prior.penalty(parts).times(parts.coef), axis=(1, 2))
    spreads = np.linalg.norm(parts.roots, axis=3).reshape(len(linear), -1) / scale

    def height(factor: Floats) -> Floats:
        fits = problem.fit(factor[:, None, None] * linear, parts.noise)[0].sum(axis=1)
        fits -= np.log1p((factor[:, None] * spreads) ** 2).sum(axis=1) + 0.5 * factor**2 * squares
        return fits + (parts.coef[0].size + spreads.shape[1]) * np.log(factor)

    # Separated rows leave it to the prior. Others know it to about a root of their number.
    count = parts.coef[0].size * (problem.n_rows / parts.coef[0].size) ** rng.random(len(linear))
    factor = np.exp(2 * rng.standard_normal(len(linear)) / np.sqrt(count))
    factor = np.where(accepted(height(factor) - height(factor**0), rng), factor, 1.0)
    for each in (parts.coef, parts.levels, parts.roots):
        each.T[:] *= factor
