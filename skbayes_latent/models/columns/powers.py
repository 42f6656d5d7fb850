"""Choose each numeric column's curve: straight, a root, a logarithm, or logarithms of both tails.

The choice maximises the likelihood of the column's observed values *given the other columns*.
Gaps at random skew a column's margin, but not that.
"""

from dataclasses import dataclass

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.columns.curves import STRAIGHT, Knots
from skbayes_latent.models.columns.shapes import Shape
from skbayes_latent.models.gaussian.truncation import truncated_moments

OFFSETS = np.array([0.01, 0.05, 0.2, 0.7, 2.5])
"""How far a root or a logarithm starts beyond the short side, in distances to the median."""
WIDTHS = np.array([0.5, 1.5, 4.0])
"""Where two tails turn logarithmic, in median absolute deviations."""
LEAST_GAIN = 5.0
"""The log likelihood by which a curve must beat the straight line. A normal sample seldom does."""
FEWEST_VALUES = 15
ROUGHNESS = 0.3
"""The log likelihood a row that a mild curve forgoes for each unit of variance in its log slope.
A mixture follows some skew by itself, and a strong power loosens the relations in the far tail."""
N_INNER, N_TAIL, TAIL_STEP = 16, 6, 0.8
"""Knots within the observed range, and beyond each end: those follow the power for 100-fold."""
N_CENSORED_STEPS = 12


@dataclass(frozen=True)
class _Powers:
    """Candidates, each shaped (candidate, 1). With u = sign (x - anchor), a `side` of 1 or -1
    gives log u or its root, and a side of 0 gives asinh(u / width)."""

    sides: Floats
    anchors: Floats
    widths: Floats
    roots: Floats

    def warp(self, values: Floats) -> Floats:
        """Return log u or asinh(u / width), ascending in the values."""
        reach = (values - self.anchors) / self.widths
        result, one_sided = np.empty_like(reach), self.sides[:, 0] != 0
        sides = self.sides[one_sided]
        result[one_sided] = sides * np.log(np.maximum(sides * reach[one_sided], 1e-9))
        result[~one_sided] = np.arcsinh(reach[~one_sided])
        return result

    def unwarp(self, warped: Floats) -> Floats:
        reach = np.where(self.sides, self.sides * np.exp(self.sides * warped), np.sinh(warped))
        return self.anchors + self.widths * reach

    def bend(self, warped: Floats) -> Floats:
        result, roots = warped.copy(), self.roots[:, 0] > 0
        result[roots] = 2 * self.sides[roots] * np.exp(0.5 * self.sides[roots] * warped[roots])
        return result

    def log_slopes(self, warped: Floats) -> Floats:
        """Return each candidate's log derivatives."""
        result, is_two_sided = -self.sides * warped * (1 - 0.5 * self.roots), self.sides[:, 0] == 0
        result[is_two_sided] = -np.log(np.cosh(warped[is_two_sided]))
        return result - np.log(self.widths)

    def pick(self, index: int) -> _Powers:
        return _Powers(*(field[index : index + 1] for field in vars(self).values()))


@dataclass(frozen=True)
class Bender:
    """One column's candidates, and its values less any piles. All are standardised."""

    shape: Shape
    body: Floats
    """The least and the greatest value that is on no pile."""
    powers: _Powers

    @classmethod
    def of(cls, shape: Shape, censored_within: Floats | None) -> Bender | None:
        """Return None for a column that must stay straight.

        `censored_within` holds the range, in the column's units, that its censored gaps may take.
        """
        origin, unit = shape.standard
        inner = slice(int(shape.piles[0]), len(shape.distinct) - int(shape.piles[1]))
        values, counts = (shape.distinct[inner] - origin) / unit, shape.counts[inner]
        if shape.is_rating or len(values) < 4 or counts.sum() < FEWEST_VALUES:
            return None
        shares = np.cumsum(counts) / counts.sum()
        lower, median, upper = values[np.searchsorted(shares, [0.25, 0.5, 0.75])]
        half_step = max(shape.step / unit / 2, 1e-6)
        ends = values[[0, -1]] + [-half_step, half_step]
        anchors = ends[:, None] + (ends - median)[:, None] * OFFSETS
        if censored_within is not None:
            outer = (censored_within - origin) / unit
            is_beyond = np.isfinite(outer) & ((outer - ends) * [-1, 1] > 0)
            anchors[is_beyond] = (outer + (ends - median) * 1e-3)[is_beyond, None]
        widths = WIDTHS * max((upper - lower) / 2, 2 * half_step)
        n_sided, sides = 4 * len(OFFSETS), np.repeat([1.0, -1.0], len(OFFSETS))
        fields = (
            np.concatenate([sides, sides, np.zeros(len(WIDTHS))]),
            np.concatenate([anchors.ravel(), anchors.ravel(), np.full(len(WIDTHS), median)]),
            np.concatenate([np.ones(n_sided), widths]),
            (np.arange(n_sided + len(WIDTHS)) < n_sided // 2) * 1.0,
        )
        return cls(shape, values[[0, -1]], _Powers(*np.array(fields)[..., None]))

    def choose(
        self, values: Floats, index: Floats | None, bounds: Floats | None, *, mildness: float = 1.0
    ) -> Knots:
        """Return the best curve for standardised `values`, given one `index` of them or more.

        Gaps are NaN. Where `bounds`, shaped (row, 2), are finite, they are censored.
        """
        seen = (values >= self.body[0] - 1e-9) & (values <= self.body[1] + 1e-9)
        if np.count_nonzero(seen) < FEWEST_VALUES:
            return STRAIGHT
        terms = np.ones((len(values), 1))
        if index is not None:
            terms = np.column_stack([terms, index - index[seen].mean(axis=0)])
        warped = self.powers.warp(values[seen])
        targets = np.vstack([values[seen], self.powers.bend(warped)])
        if bounds is None:
            basis = np.linalg.qr(terms[seen])[0]
            residuals = targets - targets @ basis @ basis.T
            scores = -0.5 * seen.sum() * np.log(np.vecdot(residuals, residuals) + 1e-300)
        else:
            hidden = np.isnan(values) & np.isfinite(bounds).any(axis=1)
            low, high = (
                np.vstack([ends, self.powers.bend(self.powers.warp(ends))])
                for ends in np.clip(bounds[hidden], -1e9, 1e9).T
            )
            scores = _censored_likelihood(targets, terms[seen], low, high, terms[hidden])
        slopes = self.powers.log_slopes(warped)
        roughness = ROUGHNESS * slopes.var(axis=1) * mildness
        scores[1:] += seen.sum() * (slopes.mean(axis=1) - roughness) - LEAST_GAIN
        best = int(np.nan_to_num(scores, nan=-np.inf).argmax())
        return self._knots(self.powers.pick(best - 1)) if best else STRAIGHT

    def _knots(self, power: _Powers) -> Knots:
        shape, (low, high) = self.shape, power.warp(self.body)[0]
        tail = TAIL_STEP * np.arange(1, N_TAIL + 1)
        below, above = (tail[: 0 if is_pile else N_TAIL] for is_pile in shape.piles)
        warped = np.concatenate([low - below[::-1], np.linspace(low, high, N_INNER), high + above])
        inputs, outputs = power.unwarp(warped[None])[0], power.bend(warped[None])[0]

        origin, unit = shape.standard
        values = (shape.distinct - origin) / unit
        if shape.piles[0]:  # A pile lies where the curve would go straight on.
            first = _extend(values[0], inputs, outputs)
            inputs, outputs = np.r_[values[0], inputs], np.r_[first, outputs]
        if shape.piles[1]:
            last = _extend(values[-1], inputs[::-1], outputs[::-1])
            inputs, outputs = np.r_[inputs, values[-1]], np.r_[outputs, last]
        bent = np.interp(values, inputs, outputs)
        bent -= (mean := np.average(bent, weights=shape.counts))
        return inputs, (outputs - mean) / np.sqrt(np.average(bent**2, weights=shape.counts))


def _extend(value: float, inputs: Floats, outputs: Floats) -> float:
    return outputs[0] + (value - inputs[0]) * (outputs[1] - outputs[0]) / (inputs[1] - inputs[0])


def _censored_likelihood(
    seen: Floats, seen_terms: Floats, low: Floats, high: Floats, hidden_terms: Floats
) -> Floats:
    """Return each candidate's log likelihood under a censored regression, fitted by EM."""
    terms, n_seen = np.vstack([seen_terms, hidden_terms]), seen.shape[1]
    solver = np.linalg.pinv(terms)
    hidden, spreads = np.clip(seen.mean(axis=1, keepdims=True), low, high), np.zeros(low.shape)
    for _ in range(N_CENSORED_STEPS):
        targets = np.hstack([seen, hidden])
        fitted = targets @ solver.T @ terms.T
        squares = (targets - fitted) ** 2
        deviation = np.sqrt((squares.sum(axis=1) + np.vecdot(spreads, spreads)) / len(terms))[
            :, None
        ]
        masses, hidden, spreads = truncated_moments(fitted[:, n_seen:], deviation, low, high)
    log_density = -0.5 * squares[:, :n_seen] / deviation**2 - np.log(deviation)
    return log_density.sum(axis=1) + np.log(masses).sum(axis=1)
