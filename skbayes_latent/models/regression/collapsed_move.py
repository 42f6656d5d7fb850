"""The move of the special case in `collapsed`, and how many walkers and draws it gets."""

import math

import numpy as np

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.pilot import Pilot
from skbayes_latent.models.regression import collapsed
from skbayes_latent.models.regression.collapsed import Options, Tuning, Walkers
from skbayes_latent.models.sampling.driver import Plan, Sweep
from skbayes_latent.models.simd.lanes import WIDTH, lane_zeros

STORED_NUMBERS = 500_000
"""What the kept draws of the predictors' Gaussian may hold: 4 MB."""
SIZES = [(1e4, (8, 150)), (5e4, (2, 200)), (1e6, (1, 250)), (2e7, (1, 160)), (math.inf, (1, 100))]
"""Up to this much work in a sweep: packs of walkers, and draws. Cheap problems get many chains."""
MOST_WORK, MOST_DRAWS = 5e10, 5000
N_WARMUP, TUNING_STEPS = 20, (2, 10, 20)
"""The information is measured after these steps; collapsed steps begin after the first."""
WANTED_ACCEPTANCE = 0.55
OVERDISPERSION = 2.0


def n_predictor_draws(n_rows: int, size: int) -> int:
    """Return how many draws of the predictors' Gaussian to keep. Many rows pin it down."""
    wanted = np.clip(64_000 // n_rows, 16, 512)
    return int(max(1, min(wanted, STORED_NUMBERS // (size * size + 1)) // WIDTH)) * WIDTH


class CollapsedMove(Sweep):
    """Its batch has y as the last dimension, and the pilot is one of such rows."""

    monitored = ("theta",)

    def __init__(self, batch: Batch, options: Options, pilot: Pilot) -> None:
        self.batch, self.options, self.first_gaussian = batch, options, pilot.gaussian
        self.size = size = batch.rows.shape[1] - 1
        self.layout = one_gaussian.gaussian_layout(
            size, penalty=(1,), theta=(size + 2,), entries=(batch.n_gaps,)
        )
        self.tuning, self.is_tuned, self.acceptance = Tuning(np.eye(size + 2), 1.0), False, 1.0

    def plan(self, n_walkers: int | None, n_draws: int | None) -> Plan:
        batch, gaps = self.batch, self.batch.gap_counts.astype(float)
        work = (self.size + 1) ** 3 + np.sum(gaps * (gaps * gaps / 2 + 5 * self.size) + 50)
        n_packs, length = next(size for most, size in SIZES if work < most)
        n_walkers = n_walkers or WIDTH * n_packs
        n_snapshots = math.ceil(n_predictor_draws(len(batch), self.size) / n_walkers)
        return Plan(
            n_walkers=n_walkers,
            n_warmup=N_WARMUP if batch.n_gaps else N_WARMUP // 2,
            n_draws=n_draws or length,
            max_draws=0 if n_draws else int(np.clip(MOST_WORK / work, 2 * length, MOST_DRAWS)),
            stride=max(1, (n_draws or length) // n_snapshots),
            ensemble_size=None if n_packs > 1 else WIDTH,
            width=WIDTH,
        )

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        """Split the pilot's Gaussians of (x, y), and spread their regressions apart."""
        positions = lane_zeros(self.layout.size, n_walkers // WIDTH).reshape(-1, n_walkers).T
        parts, size = self.layout.split(positions), self.size
        excess, scale, mean, precision = (
            each.T[np.arange(n_walkers) % WIDTH] for each in self.first_gaussian
        )
        coef = -precision[:, size, :size] / precision[:, size, size:]
        intercept = mean[:, size] - np.vecdot(coef, mean[:, :size])
        theta = np.column_stack([coef, intercept, -0.5 * np.log(precision[:, size, size])])
        parts.theta[:] = theta.mean(axis=0) + OVERDISPERSION * (theta - theta.mean(axis=0))
        parts.theta[:, -1], parts.penalty[:] = np.exp(parts.theta[:, -1]), 1.0
        parts.excess[:], parts.scale[:] = np.minimum(excess, self.options.most_excess), scale
        parts.precision[:] = np.eye(size)
        if self.options.joint:
            parts.mean[:] = mean[:, :size]
            parts.precision[:] = (
                precision[:, :size, :size] + coef[..., None] * precision[:, size:, :size]
            )
        return positions

    def _packs(self, positions: Floats) -> Walkers:
        """Return views shaped (pack, ..., lane)."""
        parts = self.layout.split(positions.reshape(-1, WIDTH, self.layout.size))
        return Walkers(
            *(each.transpose(0, *range(2, each.ndim), 1) for each in vars(parts).values())
        )

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        views = self._packs(positions)
        walkers = Walkers(*map(np.ascontiguousarray, views))  # One pack needs no copy.
        n_moved = collapsed.sweep(
            self.batch.bundle, self.batch.observed_moments, walkers, self.options, self.is_tuned,
            self.tuning, rng,
        )  # fmt: skip
        self.acceptance = n_moved / len(positions)
        if len(positions) > WIDTH:
            for target, source in zip(views, walkers, strict=True):
                target[:] = source

    def tune(self, positions: Floats, step: int) -> bool:
        if self.is_tuned:
            reach = self.tuning.reach * math.exp(0.7 * (self.acceptance - WANTED_ACCEPTANCE))
            self.tuning = self.tuning._replace(reach=min(1.0, reach))
        if self.batch.n_gaps and step in TUNING_STEPS:
            self.tuning, self.is_tuned = self.tuning._replace(steps=self._steps(positions)), True
        return False

    def _steps(self, positions: Floats) -> Floats:
        """Return a root of theta's covariance, as the information and the prior imply it."""
        size, options, parts = self.size, self.options, self.layout.split(positions)
        in_lanes = lane_zeros(size + 2, size + 2)
        walkers = Walkers(*map(np.ascontiguousarray, self._packs(positions)))
        collapsed.add_information(self.batch.bundle, walkers, in_lanes)
        variances = parts.theta[:, -1] ** 2
        ridge = options.ridge * np.median(parts.penalty[:, 0] / variances)
        prior = np.concatenate([np.full(size, ridge), [0, 1 / variances.mean()]])
        curvature = one_gaussian.symmetric(in_lanes).mean(axis=0) + np.diag(prior)
        free = np.eye(size + 2)
        if not options.intercept:  # Undoing the centring ties the intercept to the coefficients.
            free[size, :size] = options.offsets[:size]
            free = np.delete(free, size, axis=1)
        curvature = free.T @ curvature @ free
        units = np.sqrt(np.diagonal(curvature)) + 1e-100
        values, vectors = np.linalg.eigh(curvature / units / units[:, None])
        return free @ (vectors / np.sqrt(np.maximum(values, 1e-14)) / units[:, None])

    def record(self, positions: Floats) -> Draws:
        return {"theta": positions[:, self.layout.spans["theta"]]}

    def snapshot(self, positions: Floats) -> Draws:
        parts = self.layout.split(positions)
        return {"mean": parts.mean, "precision": parts.precision, "own_theta": parts.theta}
