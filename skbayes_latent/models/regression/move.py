"""The regression's move, for any table model, design and outcome.

The table model proposes each row's gaps from the rest of its predictors, and the outcome's
likelihood accepts them or not. Then the outcome moves its parameters, and the prior its own.
"""

import copy
import math
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Draws, Floats, Integers
from skbayes_latent.models.regression.gap_step import GapStep, Proposals
from skbayes_latent.models.regression.outcomes import Outcome, Problem
from skbayes_latent.models.sampling.driver import Plan, Sweep
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.simd.lanes import WIDTH

TIERS = ((0.25, 4, 0.3), (0.03, 32, 0.2), (0.003, 300, 0.05))
"""Rows whose y is far from what their other cells suggest seldom accept a proposal. So up to this
share of the rows get this many more tries in a sweep, if their chance is below the last figure."""
TIER_STEPS = (2, 10)
"""The warm-up measures those chances between these steps."""
N_WARMUP, N_DRAWS, MOST_DRAWS = 25, 110, 3000
WORK = 2e9
"""A run goes on for about this many operations on one walker's numbers, unless it has converged."""
KEPT_DRAWS, KEPT_LEVELS = 128, 2_000_000
"""The draws that predictions use, and the most numbers that those of cluster levels may hold."""


@dataclass
class _Tier:
    """Some rows' step, and the proposals that wait for it."""

    step: GapStep
    rows: Integers | slice
    slots: Integers | slice
    """Their places among the entries."""
    n_tries: int
    waiting: list[Proposals] = field(default_factory=list)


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

    def plan(self, n_walkers: int | None, n_draws: int | None) -> Plan:
        (n_rows, size), n_entries = self.problem.matrix.fixed.shape, self.first_entries.shape[1]
        size *= self.outcome.n_outputs
        work = 2e4 + n_rows * (size + 100) + n_entries * (min(size, n_rows) + 300)
        work += size * min(size, n_rows) ** 2 / 10
        n_levels = max(1, math.prod(self.layout.shapes["levels"]))
        n_snapshots = np.clip(KEPT_LEVELS // n_levels, 16, KEPT_DRAWS)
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
        self.outcome = copy.copy(self.outcome)
        self.tiers = [_Tier(self.gaps, slice(None), slice(None), 1)]
        self.chances = self.summed_chances = np.zeros(len(self.problem.y))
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
        offsets = np.broadcast_to(
            self.problem.offsets(parts), (*parts.coef.shape[:2], len(self.problem.y))
        )
        for tier in reversed(self.tiers):
            tier.waiting = tier.waiting or tier.step.propose(tier.n_tries, rng)
            entries, proposed = parts.entries[:, tier.slots], tier.waiting.pop().entries
            decision = tier.step.decide(
                self.outcome, parts, offsets[..., tier.rows], entries, proposed, rng
            )
            parts.entries[:, tier.slots] = decision.applied(
                entries, proposed, tier.step.matrix.cells.rows
            )
        self.chances = decision.chances

    def tune(self, positions: Floats, step: int) -> bool:
        self.outcome.tune(self.problem, self.layout.split(positions), step)
        if self.first_entries.size and self.gaps.units is None and len(self.tiers) == 1:
            if TIER_STEPS[0] < step <= TIER_STEPS[1]:
                self.summed_chances = self.summed_chances + self.chances.mean(axis=0)
            if step == TIER_STEPS[1]:
                self._add_tiers(self.summed_chances / (TIER_STEPS[1] - TIER_STEPS[0]))
        return False

    def _add_tiers(self, chances: Floats) -> None:
        owners, hardest = self.problem.matrix.cells.rows, np.argsort(chances)
        for share, n_tries, below in TIERS:
            rows = hardest[: max(4, int(share * len(chances)))]
            rows = np.sort(rows[chances[rows] < below])
            if len(rows):
                slots = np.flatnonzero(np.isin(owners, rows))
                self.tiers.append(_Tier(self.gaps.of_rows(rows), rows, slots, n_tries))

    def record(self, positions: Floats) -> Draws:
        parts = self.layout.split(positions)
        return {name: getattr(parts, name) for name in ("coef", "noise_std", "level_std")}

    def snapshot(self, positions: Floats) -> Draws:
        parts = self.layout.split(positions)
        return {
            f"kept_{name}": getattr(parts, name)
            for name in ("coef", "noise", "level_std", "levels")
        }
