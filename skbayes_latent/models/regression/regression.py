"""The regressor's emcee move, and how many walkers and draws it gets.

One sweep moves the line with the missing entries integrated out, draws those entries, and then
draws the predictors' Gaussian and the line again from the completed rows.

A walker holds: the predictors' Gaussian (see `one_gaussian`), the penalty, the line (see
`outcome`), and the missing entries of the predictors and of y.
"""

import math

import numpy as np

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.regression import outcome
from skbayes_latent.models.regression.outcome import Options
from skbayes_latent.models.sampling.driver import Plan, Sweep
from skbayes_latent.models.simd.compiler import kernel
from skbayes_latent.models.simd.lane_math import total
from skbayes_latent.models.simd.lanes import WIDTH, lane_zeros, view, zeros

STORED_NUMBERS = 500_000
"""What the kept draws of the predictors' Gaussian may hold: 4 MB."""
TINY = 1e4
"""Below this much work, emcee's own step costs more than a sweep, so a step takes two."""
_SIZES = [(TINY, (8, 120)), (5e4, (2, 200)), (1e6, (1, 250)), (2e7, (1, 160)), (math.inf, (1, 100))]
"""Up to this much work: packs of walkers, and draws."""
N_SETTLING = 10
"""Sweeps over the fullest rows before the warm-up: see `Batch.fullest`."""


def add_outcome(mean: Floats, precision: Floats, line: Floats) -> tuple[Floats, Floats]:
    """Return the joint Gaussian of (x, y), for draws along the first axis."""
    coef, noise = line[:, :-2], line[:, -1:]
    root = np.column_stack([-coef, np.ones(len(coef))]) / noise
    joint = root[:, :, None] * root[:, None, :]
    joint[:, :-1, :-1] += precision
    return np.column_stack([mean, line[:, -2] + (coef * mean).sum(axis=1)]), joint


@kernel
def _sweep(
    packs: Floats,
    rows: Floats,
    observed: Floats,
    most_gaps: int,
    options: Options,
    n_sweeps: int,
    update_predictors: bool,
    steps: Floats,
    reach: float,
    information: Floats,
    rng: np.random.Generator,
) -> float:
    """Advance walkers shaped (pack, dimension, lane), and return how many collapsed steps moved."""
    size, n_moved = rows.shape[1] - 1, 0.0
    joint_mean, joint, root = zeros((size + 1,)), zeros((size + 1, size + 1)), zeros((size + 1,))
    moments = zeros((size + 2, size + 2))
    for turn in range(n_sweeps * len(packs)):
        position = view(packs)[turn // n_sweeps]
        mean, precision, rest = one_gaussian.gaussian_of(position, size)
        penalty, line, entries = rest[:1], rest[1 : size + 3], rest[size + 3 :]
        if reach > 0:
            moved = outcome.collapsed_step(
                rows, most_gaps, options.ridge, steps, reach, mean, precision, line, penalty,
                entries, view(information), rng,
            )  # fmt: skip
            n_moved += total(moved)

        joint_mean[size], root[size] = line[size], 1 / line[size + 1]
        for i in range(size):
            joint_mean[i], root[i] = mean[i], 0 - line[i] * root[size]
            joint_mean[size] += line[i] * mean[i]
        for i in range(size + 1):
            for j in range(size + 1):
                joint[i, j] = root[i] * root[j]
                if i < size and j < size:
                    joint[i, j] += precision[i, j]
        one_gaussian.draw_gaps(rows, observed, most_gaps, joint_mean, joint, entries, moments, rng)

        if update_predictors:
            one_gaussian.update_gaussian(position, size, moments, rng)
        outcome.conjugate_step(moments, options, line, penalty, rng)
    return n_moved / n_sweeps


def _work(batch: Batch) -> float:
    """Return roughly the vector operations in one sweep of eight walkers."""
    n_rows, size = batch.rows.shape
    gaps = batch.gap_counts.astype(float)
    return size**3 + (
        np.sum(gaps * (gaps * gaps / 2 + 5 * size)) + 50 * n_rows if gaps.any() else 0
    )


def regression_plan(batch: Batch, n_walkers: int | None, n_draws: int | None) -> Plan:
    """Give cheap problems many long chains, and dear ones the fewest that R-hat can judge."""
    work = _work(batch)
    n_packs, length = next(size for most, size in _SIZES if work < most)
    return Plan(
        n_walkers=n_walkers or WIDTH * n_packs,
        n_warmup=(30 if work > TINY else 12) if batch.n_gaps else 15,
        n_draws=n_draws or length,
        max_draws=0 if n_draws else int(np.clip(5e10 / work, 2 * length, 5000)),
        ensemble_size=None if work < 1e5 else WIDTH,
        width=WIDTH,
    )


def n_predictor_draws(n_rows: int, size: int) -> int:
    """Return how many draws of the predictors' Gaussian to keep. Many rows pin it down."""
    wanted = np.clip(64_000 // n_rows, 16, 512)
    return int(max(1, min(wanted, STORED_NUMBERS // (size * size + 1)) // WIDTH)) * WIDTH


class RegressionSweep(Sweep):
    """Records `line` at every step, and `gaussian` (with its own line after it) now and then."""

    monitored = ("line",)

    def __init__(self, batch: Batch, options: Options, plan: Plan) -> None:
        self.batch, self.options = batch, options
        self.size = size = batch.rows.shape[1] - 1
        self.line = slice(3 + size + size * size, 5 + 2 * size + size * size)
        per_walker = math.ceil(n_predictor_draws(len(batch), size) / plan.n_walkers)
        self.n_sweeps = 2 if _work(batch) < TINY else 1
        self.stride = max(1, plan.n_draws // per_walker)

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        gaussian = one_gaussian.gaussian_start(self.batch, self.size, learned=self.options.joint)
        first = np.concatenate([gaussian, [1], np.zeros(self.size + 1), [1]])
        positions = lane_zeros(len(first) + self.batch.n_gaps, n_walkers // WIDTH)
        positions = positions.reshape(-1, n_walkers).T
        positions[:, : len(first)] = first
        # With no steps, a collapsed step only measures the information.
        self.steps, self.reach = np.zeros((self.size + 2, 0)), 1.0
        self.n_steps = self.n_kept = 0
        fullest = self.batch.fullest(rng)
        if self.options.ridge and self.batch.n_gaps and not np.isnan(fullest.rows[:, -1]).all():
            for _ in range(N_SETTLING):
                self._advance(positions, fullest, 0.0, lane_zeros(0, 0), True, rng)
        return positions

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        self.n_steps += 1
        warming = self.warmup_left >= 0
        if warming:
            self.n_kept = 0
        # With no gaps the Gaussian has no say in the line, and on a wide table it is dear.
        period = 4 if self.size > 200 or not self.batch.n_gaps else 1
        predictors = self.n_steps % period == 0 or (not warming and self.n_kept % self.stride == 0)
        if not self.batch.n_gaps:
            self._advance(positions, self.batch, 0.0, _NOTHING, predictors, rng)
            return
        tunes = warming and (self.n_steps == 3 or self.warmup_left in (0, 10, 20))
        information = lane_zeros(self.size + 2, self.size + 2) if tunes else _NOTHING
        is_ready = self.steps.size > 0
        reach = self.reach if tunes or is_ready else 0.0
        moved = self._advance(positions, self.batch, reach, information, predictors, rng)
        if warming and is_ready:
            self.reach = min(1.0, self.reach * math.exp(0.7 * (moved / len(positions) - 0.55)))
        if tunes:
            self._tune(information.sum(axis=-1) / len(positions), positions)

    def _advance(
        self,
        positions: Floats,
        batch: Batch,
        reach: float,
        information: Floats,
        update_predictors: bool,
        rng: np.random.Generator,
    ) -> float:
        by_pack = positions.reshape(-1, WIDTH, positions.shape[1]).transpose(0, 2, 1)
        packs = np.ascontiguousarray(by_pack)  # No copy for one pack, as in every large fit.
        n_sweeps = self.n_sweeps if reach and not information.size else 1
        moved = _sweep(
            packs, batch.rows, batch.observed_moments, batch.most_gaps, self.options, n_sweeps,
            update_predictors and self.options.joint, self.steps, reach,
            information, rng,
        )  # fmt: skip
        by_pack[...] = packs
        return float(moved)

    def _tune(self, information: Floats, positions: Floats) -> None:
        """Set `steps` to a root of the line's covariance, as the information and prior imply it."""
        size, options = self.size, self.options
        lines, penalties = positions[:, self.line], positions[:, self.line.start - 1]
        ridge = options.ridge * np.median(penalties / lines[:, -1] ** 2)
        prior = np.concatenate([np.full(size, ridge), [0, 1 / np.mean(lines[:, -1] ** 2)]])
        curvature = information + np.tril(information, -1).T + np.diag(prior)
        free = np.eye(size + 2)
        if not options.intercept:  # Undoing the centring ties the intercept to the coefficients.
            free[size, :size] = options.offsets[:size]
            free = np.delete(free, size, axis=1)
        curvature = free.T @ curvature @ free
        units = np.sqrt(np.diagonal(curvature)) + 1e-100
        values, vectors = np.linalg.eigh(curvature / units / units[:, None])
        self.steps = free @ (vectors / np.sqrt(np.maximum(values, 1e-14)) / units[:, None])

    def record(self, positions: Floats) -> Draws:
        draws = {"line": positions[:, self.line]}
        if self.n_kept % self.stride == 0:
            draws["gaussian"] = positions[:, : self.line.stop]
        self.n_kept += 1
        return draws


_NOTHING = np.zeros((0, 0, WIDTH))
