"""Move the coefficients and the noise of a normal outcome with its linear gaps integrated out.

Where y all but determines the gaps, they and the coefficients hold each other in place. But a gap
that is normal, and enters the matrix as it is, leaves

    y ~ Normal(linear predictor at the gaps' means, noise^2 + w' C w),

with C the gaps' covariance and w their coefficients. After the step they are drawn again.
"""

from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.regression.conditionals import ChosenGaps, Conditionals
from skbayes_latent.models.regression.curvature import Primal
from skbayes_latent.models.regression.gap_step import GapStep
from skbayes_latent.models.regression.hamiltonian import Hamiltonian
from skbayes_latent.models.regression.problem import GRAM_FLOOR
from skbayes_latent.models.table.mixture import Mixture


class CollapsedStep:
    """A position is shaped (walker, 1, column + 1): the coefficients, and the log of the noise."""

    def __init__(self, step: GapStep) -> None:
        self.step, self.problem, self.hamiltonian = step, step.problem, Hamiltonian()
        gaps, matrix, own = step.gaps, step.problem.matrix, step.free[step.is_linear]
        scales, columns = gaps.encoding.scales, gaps.cells.columns[own]
        self.chosen = ChosenGaps(gaps.batch, gaps.cells.slots[own])
        self.places, self.origins = gaps.number_places[own], scales.origins[columns]
        self.units = scales.units[columns]
        cells = matrix.plain_cells(self.chosen.rows, gaps.encoding.numeric[columns])
        self.used = np.flatnonzero(cells >= 0)
        self.cells = cells[self.used]
        self.terms, self.gains = np.zeros(len(own), dtype=np.intp), np.zeros(len(own))
        self.terms[self.used] = matrix.cells.columns[self.cells]
        self.gains[self.used] = self.units[self.used] / matrix.units[self.cells]
        self.bases = (self.origins[self.used] - matrix.origins[self.cells]) / matrix.units[
            self.cells
        ]
        self.curvature: Primal | None = None

    def _write(self, latent: Floats, entries: Floats) -> None:
        entries[:, self.cells] = self.bases + (self.gains * latent).take(self.used, axis=1)

    def _moments(
        self, position: Floats, prior: Conditionals, parts: SimpleNamespace
    ) -> tuple[SimpleNamespace, Floats, Floats, Floats, Floats]:
        """Return the parts at a position, w, C w, and the rows' residuals and precisions."""
        own = SimpleNamespace(**vars(parts) | {"coef": position[..., :-1]})
        own.noise = np.exp(position[..., -1])
        slopes = position[:, 0].take(self.terms, axis=1) * self.gains
        spread = prior.times(slopes)
        weights = 1 / (own.noise**2 + self.chosen.sums(slopes * spread))
        return own, slopes, spread, self.problem.y - self.problem.linear(own)[:, 0], weights

    def update(
        self,
        state: SimpleNamespace,
        parts: SimpleNamespace,
        packs: Mixture,
        rng: np.random.Generator,
    ) -> None:
        problem, chosen = self.problem, self.chosen
        prior = Conditionals(chosen, packs, self.step.sides, state.latent, state.labels)
        self._write(prior.means, parts.entries)
        position = np.concatenate([parts.coef, np.log(parts.noise)[..., None]], axis=2)
        if self.curvature is None:
            self.curvature = self._information(position, prior, parts)

        def target(position: Floats) -> tuple[Floats, Floats]:
            own, _, spread, residuals, weights = self._moments(position, prior, parts)
            scores, variance = problem.masked(residuals * weights), own.noise[:, 0] ** 2
            widths = scores * scores - problem.masked(weights)  # twice the score of the variance
            pull, (freedom, extra) = (
                problem.prior.penalty(own).times(own.coef),
                problem.prior.noise_terms(own),
            )
            floor = problem.n_rows * GRAM_FLOOR / variance
            height = problem.masked(np.log(weights)).sum(axis=1) - np.vecdot(scores, residuals)
            height -= np.vecdot(pull, own.coef)[:, 0] + floor + freedom * np.log(variance)
            by_cell = np.zeros(parts.entries.shape)
            by_cell[:, self.cells] = (self.gains * spread).take(self.used, axis=1)
            gradient = problem.matrix.transposed(parts.entries, scores[:, None]) - pull
            problem.matrix.add_transposed(by_cell, widths[:, None], gradient)
            by_noise = variance * widths.sum(axis=1) + floor + extra / variance - freedom
            return 0.5 * height, np.concatenate([gradient, by_noise[:, None, None]], axis=2)

        position = self.hamiltonian.step(target, self.curvature, position, rng)
        own, slopes, spread, residuals, weights = self._moments(position, prior, parts)
        deviations = prior.deviations(rng)
        residuals -= chosen.sums(slopes * deviations) + own.noise * rng.standard_normal(
            weights.shape
        )
        shifts = problem.masked(residuals * weights).take(chosen.rows, axis=1)
        latent = prior.means + deviations + spread * shifts
        parts.coef[:], parts.noise[:], state.latent[:, chosen.slots] = own.coef, own.noise, latent
        state.fills[:, self.places] = self.origins + self.units * latent
        self._write(latent, parts.entries)

    def _information(self, position: Floats, prior: Conditionals, parts: SimpleNamespace) -> Primal:
        """A row informs a position through the mean of its y, and through the variance."""
        problem, (own, _, spread, _, weights) = self.problem, self._moments(position, prior, parts)
        weights = problem.masked(weights.mean(axis=0))[:, None]
        means = np.pad(problem.matrix.dense(parts.entries.mean(axis=0)), [(0, 0), (0, 1)])
        widths = np.zeros(means.shape)
        np.add.at(widths, (self.chosen.rows, self.terms), self.gains * spread.mean(axis=0))
        widths[:, -1] = np.mean(own.noise**2)
        result = (means * weights).T @ means + 2 * (widths * weights**2).T @ widths
        result[:-1, :-1] += problem.prior.penalty(own).dense().mean(axis=0)
        diagonal = np.einsum("ii->i", result)
        diagonal += 1e-9 * diagonal + np.r_[np.full(len(result) - 1, GRAM_FLOOR), 1.0]
        return Primal(result[None])

    def measure(self) -> None:
        self.curvature = None
