"""The regression's move, for any table model, design and outcome.

The table model proposes each row's gaps from the rest of its predictors, and the outcome's
likelihood accepts them or not. Then the outcome moves its parameters, and the prior its own.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Draws, Floats, Integers
from skbayes_latent.models.gaussian.batches import summer
from skbayes_latent.models.regression.matrix import ModelMatrix
from skbayes_latent.models.regression.outcomes import Outcome, Problem
from skbayes_latent.models.sampling.driver import Plan, Sweep
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.simd.lanes import WIDTH

N_REPEATS, MOST_PROPOSED = 8, 2**22
"""Proposals that share a draw of the table's parameters, as far as this many cells hold them."""
MOST_TRIES = 4
"""Proposals in a sweep. They grow until a row's gaps have moved about once."""
N_WARMUP, N_DRAWS, MOST_DRAWS = 25, 110, 3000
WORK = 2e9
"""A run goes on for about this many operations on one walker's numbers, unless it has converged."""
KEPT_DRAWS, KEPT_LEVELS = 128, 2_000_000
"""The draws that predictions use, and the most numbers that those of cluster levels may hold."""


@dataclass(frozen=True)
class GapStep:
    """Independence Metropolis steps on the entries of a model matrix."""

    matrix: ModelMatrix
    draw_fills: Callable[[int, np.random.Generator], Floats]
    """Returns so many draws of the table's gaps for each walker, shaped (repeat, walker, gap)."""
    units: Integers
    """(row): rows that share a gap, that of a cluster's trait, share a unit and a decision"""

    def propose(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return fills, and the entries that they give. Both lead with (repeat, walker)."""
        size = WIDTH * max(1, len(self.matrix.cells.rows))
        fills = self.draw_fills(int(np.clip(MOST_PROPOSED // size, 1, N_REPEATS)), rng)
        entries = self.matrix.entries(fills.reshape(-1, fills.shape[2]))
        return fills, entries.reshape(len(fills), WIDTH, -1)

    def accepts(self, gains: Floats, rng: np.random.Generator) -> np.ndarray:
        """Decide each row from its gain in log likelihood. NaN, from an undefined term, loses."""
        if self.units.max() + 1 < len(self.units):
            gains = (summer(self.units, self.units.max() + 1) @ gains.T).T
        return (-rng.standard_exponential(gains.shape) < gains)[:, self.units]


def row_likelihood(
    outcome: Outcome,
    matrix: ModelMatrix,
    y: Floats,
    parts: SimpleNamespace,
    offsets: Floats | float,
) -> Callable[[Floats], Floats]:
    """Return each row's log likelihood as a function of the entries."""
    slopes = outcome.slopes(parts.coef)
    fixed = matrix.fixed_times(slopes)
    fixed[:, : outcome.n_outputs] += offsets

    def log_likelihood(entries: Floats) -> Floats:
        with np.errstate(all="ignore"):
            linear = matrix.times(entries, slopes, fixed)
            result = outcome.log_likelihood(y, linear, parts.noise)
            return np.where(np.isfinite(linear).all(axis=1), result, np.nan)

    return log_likelihood


class RegressionMove(Sweep):
    def __init__(self, problem: Problem, outcome: Outcome, gaps: GapStep, entries: Floats) -> None:
        """`entries` are the walkers' first, drawn given y."""
        self.problem, self.outcome, self.gaps, self.first_entries = problem, outcome, gaps, entries
        n_groups = 0 if problem.clustering is None else problem.clustering.n_groups
        self.layout = Layout(
            coef=(outcome.n_outputs, problem.matrix.fixed.shape[1]),
            noise=(1,),
            noise_std=(1,),
            level_std=(1,),
            penalties=(problem.prior.n_penalties,),
            levels=(outcome.n_outputs, n_groups),
            entries=entries.shape[1:],
        )
        self.monitored = (
            ("coef",) + ("noise_std",) * outcome.has_noise + ("level_std",) * bool(n_groups)
        )
        self.n_tries, self.acceptance = 1, 1.0
        self.waiting: list[Floats] = []

    def plan(self, n_walkers: int | None, n_draws: int | None) -> Plan:
        (n_rows, size), n_entries = self.problem.matrix.fixed.shape, self.first_entries.shape[1]
        size *= self.outcome.n_outputs
        work = 2e4 + n_rows * (size + 100) + n_entries * (size + 300) + size**3 / 10
        n_snapshots = np.clip(
            KEPT_LEVELS // max(1, np.prod(self.layout.shapes["levels"])), 16, KEPT_DRAWS
        )
        length, n_walkers = n_draws or N_DRAWS, n_walkers or WIDTH
        return Plan(
            n_walkers=n_walkers,
            n_warmup=N_WARMUP,
            n_draws=length,
            max_draws=0 if n_draws else int(np.clip(WORK / work, 2 * length, MOST_DRAWS)),
            stride=max(1, length * n_walkers // int(n_snapshots)),
            ensemble_size=WIDTH,
            width=WIDTH,
        )

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        self.outcome, self.waiting = copy.copy(self.outcome), []
        positions = self.layout.zeros(n_walkers)
        parts = self.layout.split(positions)
        parts.entries[:] = self.first_entries
        self.problem.prior.start(parts)
        self.outcome.start(self.problem, parts, rng)
        return positions

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        parts = self.layout.split(positions)
        self.outcome.update(self.problem, parts, rng)
        self.problem.prior.update(parts, rng)
        if parts.entries.size:
            self._draw_gaps(parts, rng)

    def _draw_gaps(self, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        problem, rows = self.problem, self.problem.matrix.cells.rows
        log_likelihood = row_likelihood(
            self.outcome, problem.matrix, problem.y, parts, problem.offsets(parts)
        )
        current = log_likelihood(parts.entries)
        for _ in range(self.n_tries):
            self.waiting = self.waiting or list(self.gaps.propose(rng)[1])
            entries = self.waiting.pop()
            proposed = log_likelihood(entries)
            accepted = self.gaps.accepts(proposed - current, rng)
            moves = np.take(accepted, rows, axis=1)
            parts.entries[:] = np.where(moves, entries, parts.entries)
            current = np.where(accepted, proposed, current)
        self.acceptance = float(moves.mean())

    def tune(self, positions: Floats, step: int) -> bool:
        self.outcome.tune(self.problem, self.layout.split(positions), step)
        self.n_tries = min(MOST_TRIES, round(1 / max(self.acceptance, 0.01)))
        return False

    def record(self, positions: Floats) -> Draws:
        parts = self.layout.split(positions)
        return {name: getattr(parts, name) for name in ("coef", "noise_std", "level_std")}

    def snapshot(self, positions: Floats) -> Draws:
        parts = self.layout.split(positions)
        return {
            f"kept_{name}": getattr(parts, name)
            for name in ("coef", "noise", "level_std", "levels")
        }
