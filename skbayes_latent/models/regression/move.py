"""The regression's move, for any table model, design and outcome.

    completion   the table model, the gaps and a model of y: one posterior
    analysis     the user's model, on each completion. Nothing flows back from it

Either may stand alone: the analysis if nothing is to be completed, and the completion if its model
of y is the user's.
"""

import copy
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Draws, Floats, Integers
from skbayes_latent.models.regression.coefficients import PosteriorStep
from skbayes_latent.models.regression.collapsed import CollapsedStep
from skbayes_latent.models.regression.gap_step import GapStep
from skbayes_latent.models.regression.least_squares import LeastSquaresStep
from skbayes_latent.models.regression.problem import Problem
from skbayes_latent.models.regression.table_chain import HeldTable
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.sampling.warmup import Settling
from skbayes_latent.models.simd.lanes import taken
from skbayes_latent.models.table.mixture import Mixture

MOST_OVERRELAXATION = 0.7
"""Drawn gaps hold the coefficients near their last value, and this undoes part of that."""
MOST_COLLAPSED = 100
"""Terms. With more, one curvature would not serve all walkers."""
PLAIN_EVERY = 3
"""Beside the collapsed step, the plain one is needed only where that has stuck."""
KEPT = ("coef", "noise", "roots", "levels")


@dataclass(frozen=True)
class Completion:
    gaps: GapStep
    table: HeldTable
    first: SimpleNamespace | None = None
    """A state of the gaps to start from."""


@dataclass(frozen=True)
class Analysis:
    problem: Problem
    is_robust: bool
    cells: Integers | None = None
    """Those of the completion's matrix that are its own."""
    draws_y: bool = False
    """Whether it has every row, and takes y's gaps from the completion too."""


class RegressionMove(Settling):
    def __init__(
        self, completion: Completion | None, analysis: Analysis | None, n_sweeps: float
    ) -> None:
        self.completion, self.analysis, self.n_sweeps = completion, analysis, n_sweeps
        self.layouts = {"analysis": analysis.problem.layout} if analysis else {}
        if completion:
            self.layouts |= {"model": completion.gaps.problem.layout}
            self.layouts |= {"state": completion.gaps.layout, "table": completion.table.layout}
        self.layout = Layout(**{name: (each.size,) for name, each in self.layouts.items()})
        self.problem = analysis.problem if analysis else completion.gaps.problem  # type: ignore[union-attr]
        self.monitored = ("coef",) + ("noise",) * self.problem.outcome.has_noise
        self.monitored += ("covariances",) * bool(self.problem.effects)

    def split(self, positions: Floats) -> SimpleNamespace:
        """Return the parts of `analysis`, `model` and `state`, and the `table`'s positions."""
        own = self.layout.split(positions)
        for name in self.layouts.keys() - {"table"}:
            setattr(own, name, self.layouts[name].split(getattr(own, name), "F"))
        own.answer, own.positions = own.analysis if self.analysis else own.model, positions
        return own

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        positions = self.layout.lane_zeros()
        own = self.split(positions)
        if self.completion:
            self._start_completion(self.completion, own, rng)
        if self.analysis:
            self.analyst = LeastSquaresStep() if self.analysis.is_robust else PosteriorStep()
            self.analyst.start(self._analysed(self.analysis, own, rng), own.analysis, rng)
        self.begin(self.n_sweeps)
        return positions

    def _start_completion(
        self, completion: Completion, own: SimpleNamespace, rng: np.random.Generator
    ) -> None:
        self.gaps, self.table = copy.copy(completion.gaps), copy.copy(completion.table)
        gaps, problem, packs = self.gaps, self.gaps.problem, self.table.draw(rng)
        gaps.start(rng)
        if completion.first is None:
            gaps.complete(own.state, own.model, packs, rng)
        else:
            own.state.fills[:] = completion.first.fills
            own.state.latent[:] = completion.first.latent
            own.model.entries[:] = problem.matrix.entries(completion.first.fills)
        self.table.start(own.table, gaps, own.state, rng)

        is_collapsed = problem.outcome.is_gaussian and gaps.is_linear.any()
        is_collapsed &= own.model.coef[0].size <= min(MOST_COLLAPSED, problem.n_rows)
        self.collapsed = CollapsedStep(gaps) if is_collapsed else None
        incomplete = len(np.unique(problem.matrix.cells.rows)) / len(problem.y)
        self.step = PosteriorStep(0.0 if is_collapsed else min(MOST_OVERRELAXATION, incomplete))
        self.step.start(problem, own.model, rng)
        self._measure_gaps(own)

    def _analysed(
        self, analysis: Analysis, own: SimpleNamespace, rng: np.random.Generator
    ) -> Problem:
        """Hand the completion to the analysis, and return its problem."""
        if self.completion:
            own.analysis.entries[:] = taken(own.model.entries, analysis.cells)
        if not analysis.draws_y:
            return analysis.problem
        model = self.gaps.problem
        drawn = model.outcome.draw(model.linear(own.model), model.noises(own.model), rng)
        return replace(analysis.problem, y=drawn + model.masked(model.y - drawn))

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        own = self.split(positions)
        if self.completion:
            packs = self.table.packs
            if self.collapsed and isinstance(packs, Mixture):
                self.collapsed.update(own.state, own.model, packs, rng)
            self.gaps.update(
                own.state, own.model, packs, rng, linear_are_drawn=bool(self.collapsed)
            )
            self.table.update(own.table, self.gaps, own.state, rng)
            problem = self.gaps.problem
            if (
                self.collapsed
                and self.traces
                and not problem.effects
                and self.gaps.n_steps % PLAIN_EVERY
            ):
                problem.prior.update(own.model, rng)
            else:
                self.step.update(problem, own.model, rng)
        if self.analysis:
            self.analyst.update(self._analysed(self.analysis, own, rng), own.analysis, rng)

    def _measure_gaps(self, own: SimpleNamespace) -> None:
        if self.collapsed:
            self.collapsed.measure()
        if not (self.collapsed and self.gaps.is_linear.all()):
            self.gaps.measure(own.state, own.model)

    def adapt(self, own: SimpleNamespace, *, measures: bool = False) -> None:
        """Adapt step sizes. If it `measures`, take curvatures and slopes anew."""
        if self.analysis:
            self.analyst.tune()
            if measures:
                self.analyst.measure(self.analysis.problem, own.analysis)
        if self.completion:
            for each in (self.step, self.gaps, self.collapsed and self.collapsed.hamiltonian):
                if each:
                    each.tune()
            if measures:
                self.step.measure(self.gaps.problem, own.model)
                self._measure_gaps(own)

    def tune(self, positions: Floats, step: int) -> bool:
        self.adapt(self.split(positions), measures=step > 1 and step.bit_count() == 1)
        return super().tune(positions, step)

    def summarise(self, positions: Floats) -> Floats:
        """Return the size of the coefficients, the noise and the spread of the random effects."""
        own = self.split(positions)
        parts = own.model if self.completion else own.analysis
        sizes = np.sqrt(np.sum(parts.coef**2, axis=(1, 2)))
        spreads = parts.noise + np.linalg.norm(parts.roots, axis=3).reshape(len(sizes), -1)
        return np.log(np.c_[sizes + parts.noise[:, 0], parts.noise, spreads])

    def record(self, positions: Floats) -> Draws:
        parts = self.split(positions).answer
        return {
            "coef": parts.coef,
            "noise": parts.noise,
            "covariances": parts.roots @ parts.roots.mT,
        }

    def snapshot(self, positions: Floats) -> Draws:
        own = self.split(positions)
        stages = {"answer": own.answer} | ({"model": own.model} if self.completion else {})
        return {
            f"{stage} {name}": getattr(stages[stage], name) for stage in stages for name in KEPT
        }
