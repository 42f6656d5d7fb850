"""A warm-up in stages, each of which runs on until its walkers have settled."""

import math
from abc import abstractmethod

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.sampling.diagnostics import MIN_DRAWS, has_settled
from skbayes_latent.models.sampling.driver import Sweep

PATIENCE = 4
"""A stage may run on to this many times its planned sweeps."""


class Settling(Sweep):
    """A move that decides its own warm-up. Its `start` calls `begin`."""

    settled: bool = True
    """Whether every stage did."""
    traces: tuple[Floats, ...] = ()
    """Those of the stages that have ended, each shaped (walker, step, quantity)."""
    judged = slice(None)
    """The quantities that must settle."""

    @abstractmethod
    def summarise(self, positions: Floats) -> Floats:
        """Return quantities shaped (walker, quantity), in standard deviations of a column."""

    def next_stage(self, positions: Floats) -> bool:
        """`begin` another stage, if there is one."""
        return False

    def begin(self, n_sweeps: float, errors: Floats | float = 0.0) -> None:
        """Start a stage, in which the data know the quantities to within these `errors`."""
        self._errors = errors
        self.planned = self._due = max(MIN_DRAWS, math.ceil(n_sweeps))
        self._steps: list[Floats] = []

    @property
    def n_left(self) -> int:
        """The sweeps to go, of those that this stage planned."""
        return self.planned - len(self._steps)

    def tune(self, positions: Floats, step: int) -> bool:
        self._steps.append(self.summarise(positions))
        if len(self._steps) < self._due:
            return True
        trace = np.stack(self._steps, axis=1)
        settled = has_settled(trace[..., self.judged], self._errors)
        if not settled and self._due < PATIENCE * self.planned:
            self._due = math.ceil(1.5 * self._due)
            return True
        self.settled, self.traces = self.settled and settled, (*self.traces, trace)
        return self.next_stage(positions)
