"""Move the coefficients and the noise of a normal outcome with its linear gaps integrated out.

Where y all but determines the gaps, they and the coefficients hold each other in place. But a gap
that is normal, and enters the matrix as it is, leaves

    y ~ Normal(linear predictor at the gaps' means, noise^2 + w' C w),

with C the gaps' covariance and w their coefficients. After the step they are drawn again.
"""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.regression.conditionals import (
    ChosenGaps,
    Conditionals,
    backward,
    forward,
)
from skbayes_latent.models.regression.curvature import Primal
from skbayes_latent.models.regression.gap_step import GapStep
from skbayes_latent.models.regression.hamiltonian import Hamiltonian
from skbayes_latent.models.regression.problem import GRAM_FLOOR
from skbayes_latent.models.simd.compiler import inner, kernel
from skbayes_latent.models.simd.lane_math import log, normal
from skbayes_latent.models.simd.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    lane_empty,
    lane_zeros,
    put,
    side_by_side,
    spread,
    sqrt,
    taken,
    view,
    zeros,
)
from skbayes_latent.models.table.mixture import Mixture


class _Entered(NamedTuple):
    """How each linear gap enters the matrix: as `bases` + `gains` times its latent value."""

    cells: Integers
    """-1 if it is in no term"""
    terms: Integers
    bases: Floats
    gains: Floats
    known: Floats
    """(row): whether y is"""


class CollapsedStep:
    """A position is shaped (walker, 1, column + 1): the coefficients, and the log of the noise."""

    def __init__(self, step: GapStep) -> None:
        self.step, self.problem, self.hamiltonian = step, step.problem, Hamiltonian()
        gaps, matrix, own = step.gaps, step.problem.matrix, step.linear
        scales, columns = gaps.encoding.scales, gaps.cells.columns[own]
        self.chosen = ChosenGaps(gaps.batch, gaps.cells.slots[own])
        self.places = gaps.number_places[own]
        self.origins, self.units = (
            np.tile(each[columns, None], WIDTH).T for each in (scales.origins, scales.units)
        )
        cells = matrix.plain_cells(self.chosen.rows, gaps.encoding.numeric[columns])
        terms, origins = (np.append(each, 0)[cells] for each in (matrix.cells[1], matrix.origins))
        units, known = np.append(matrix.units, np.inf)[cells], np.ones(len(gaps.batch))
        self.entered = _Entered(
            cells, terms, (self.origins[0] - origins) / units, self.units[0] / units,
            self.problem.masked(known),
        )  # fmt: skip
        self.curvature: Primal | None = None

    def _residuals(self, position: Floats, parts: SimpleNamespace) -> Floats:
        own = SimpleNamespace(coef=position[..., :-1], levels=parts.levels)
        return side_by_side(self.problem.every_y - self.problem.linear(own, parts.entries)[:, 0])

    def update(
        self,
        state: SimpleNamespace,
        parts: SimpleNamespace,
        packs: Mixture,
        rng: np.random.Generator,
    ) -> None:
        problem, chosen, entered = self.problem, self.chosen, self.entered
        prior = chosen.given(packs, self.step.sides, state.latent, state.labels)
        latent = taken(state.latent, chosen.slots).T
        _centre(prior, entered, latent, parts.entries.T)
        position = np.concatenate([parts.coef, np.log(parts.noise)[..., None]], axis=2)
        if self.curvature is None:
            self.curvature = self._information(position, prior, parts)

        def target(position: Floats) -> tuple[Floats, Floats]:
            own = SimpleNamespace(coef=position[..., :-1], penalties=parts.penalties)
            own.noise, scores = np.exp(position[..., -1]), self._residuals(position, parts)
            variance, gradient = own.noise[:, 0] ** 2, lane_zeros(position.shape[2] + 1)
            _weigh(prior, entered, side_by_side(position[:, 0]), variance, scores, gradient)
            pull = problem.prior.penalty(own).times(own.coef)
            (freedom, extra), floor = problem.prior.noise_terms(own), problem.n_rows * GRAM_FLOOR
            height = gradient[-1] - np.vecdot(pull, own.coef)[:, 0]
            height -= floor / variance + freedom * np.log(variance)
            gradient[-2] += (floor + extra) / variance - freedom
            gradient = gradient[:-1].T[:, None]
            gradient[..., :-1] += problem.matrix.transposed(parts.entries, scores.T[:, None]) - pull
            return 0.5 * height, gradient

        position = self.hamiltonian.step(target, self.curvature, position, rng)
        parts.coef[:], parts.noise[:] = position[..., :-1], np.exp(position[..., -1])
        _draw(
            prior, entered, side_by_side(position[:, 0]), parts.noise[:, 0] ** 2,
            self._residuals(position, parts), latent, parts.entries.T, rng,
        )  # fmt: skip
        put(state.latent, chosen.slots, latent.T)
        put(state.fills, self.places, self.origins + self.units * latent.T)

    def _information(self, position: Floats, prior: Conditionals, parts: SimpleNamespace) -> Primal:
        """A row informs a position through the mean of its y, and through the variance."""
        problem, entered, rows = self.problem, self.entered, self.chosen.rows
        spreads, variances = lane_empty(len(rows)), lane_empty(len(entered.known))
        _spreads(prior, entered, side_by_side(position[:, 0]), spreads, variances)
        weights = problem.masked(np.mean(1 / (parts.noise.T**2 + variances), axis=1))[:, None]
        means = np.pad(problem.matrix.dense(parts.entries.mean(axis=0)), [(0, 0), (0, 1)])
        widths = np.zeros(means.shape)
        np.add.at(widths, (rows, entered.terms), entered.gains * spreads.mean(axis=1))
        widths[:, -1] = np.mean(parts.noise**2)
        result = (means * weights).T @ means + 2 * (widths * weights**2).T @ widths
        result[:-1, :-1] += problem.prior.penalty(parts).dense().mean(axis=0)
        diagonal = np.einsum("ii->i", result)
        diagonal += 1e-9 * diagonal + np.r_[np.full(len(result) - 1, GRAM_FLOOR), 1.0]
        return Primal(result[None])

    def measure(self) -> None:
        self.curvature = None


@inner
def _shift(
    factor: LaneArray,
    entered: _Entered,
    first: int,
    step: LaneArray,
    latent: LaneArray,
    entries: LaneArray,
) -> None:
    """Add a `step` in a row's scores to its `latent` values, and write their `entries`."""
    backward(factor, step)
    for gap in range(first, first + len(step)):
        latent[gap] += step[gap - first]
        if entered.cells[gap] >= 0:
            entries[entered.cells[gap]] = entered.bases[gap] + entered.gains[gap] * latent[gap]


@inner
def _direction(
    factor: LaneArray, entered: _Entered, first: int, coef: LaneArray, result: LaneArray
) -> Lanes:
    """Write inv(L) w, and return w'C w."""
    for i in range(len(result)):
        result[i] = coef[entered.terms[first + i]] * entered.gains[first + i]
    return forward(factor, result)


@kernel
def _centre(prior: Conditionals, entered: _Entered, latent: Floats, entries: Floats) -> None:
    """Move the gaps to their means."""
    factors, scores, room = view(prior.factors), view(prior.scores), zeros((prior.most_gaps,))
    values, cells = view(latent), view(entries)
    for n in range(len(entered.known)):
        first, step = prior.starts[n], room[: prior.starts[n + 1] - prior.starts[n]]
        for i in range(len(step)):
            step[i] = -scores[first + i]
        _shift(factors[prior.tops[n] :], entered, first, step, values, cells)


@kernel
def _spreads(
    prior: Conditionals, entered: _Entered, position: Floats, spreads: Floats, variances: Floats
) -> None:
    """Write C w, and w'C w."""
    factors = view(prior.factors)
    coef = view(position)
    every = view(spreads)
    result = view(variances)
    for n in range(len(result)):
        factor, own = factors[prior.tops[n] :], every[prior.starts[n] : prior.starts[n + 1]]
        result[n] = _direction(factor, entered, prior.starts[n], coef, own)
        backward(factor, own)


@kernel
def _weigh(
    prior: Conditionals,
    entered: _Entered,
    position: Floats,
    variance: Floats,
    residuals: Floats,
    result: Floats,
) -> None:
    """Turn the `residuals` into scores. Add the gradient that comes through the rows' variances
    to `result`, and last twice the log likelihood."""
    factors, coef, scores, sums = view(prior.factors), view(position), view(residuals), view(result)
    room, noise = zeros((prior.most_gaps,)), view(variance.reshape(1, -1))[0]
    for n in range(len(scores)):
        factor, first, known = factors[prior.tops[n] :], prior.starts[n], entered.known[n]
        own = room[: prior.starts[n + 1] - first]
        weight = 1 / (noise + _direction(factor, entered, first, coef, own))
        residual = scores[n]
        scores[n] = score = known * residual * weight
        width = score * score - known * weight  # twice the score of the row's variance
        backward(factor, own)
        for i in range(len(own)):
            sums[entered.terms[first + i]] += width * entered.gains[first + i] * own[i]
        sums[-2] += noise * width
        sums[-1] += known * log(weight) - score * residual


@kernel
def _draw(
    prior: Conditionals,
    entered: _Entered,
    position: Floats,
    variance: Floats,
    residuals: Floats,
    latent: Floats,
    entries: Floats,
    rng: np.random.Generator,
) -> None:
    """Move the gaps from their means to a draw given y, which tells only of one direction."""
    factors, coef, errors = view(prior.factors), view(position), view(residuals)
    values, cells, noise = view(latent), view(entries), view(variance.reshape(1, -1))[0]
    room, steps = zeros((prior.most_gaps,)), zeros((prior.most_gaps,))
    for n in range(len(errors)):
        factor, first, along = factors[prior.tops[n] :], prior.starts[n], spread(0.0)
        own = room[: prior.starts[n + 1] - first]
        total = noise + _direction(factor, entered, first, coef, own)
        for i in range(len(own)):
            steps[i] = normal(rng)
            along += own[i] * steps[i]
        shift = entered.known[n] * (errors[n] / total - along / (total + sqrt(total * noise)))
        for i in range(len(own)):
            steps[i] += own[i] * shift
        _shift(factor, entered, first, steps[: len(own)], values, cells)
