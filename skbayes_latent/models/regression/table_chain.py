"""The table model in a regression's walkers: learned from their completions, or held."""

from collections import deque
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import FIRST_ROWS, Batch
from skbayes_latent.models.predictive.predictive import Packs, Predictive, packed, shuffled
from skbayes_latent.models.regression.gap_step import GapStep
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.blocks import draw_in_blocks
from skbayes_latent.models.table.mixture import Mixture, count_rows
from skbayes_latent.models.table.mixture_move import MixtureMove
from skbayes_latent.models.table.move import Encoded

N_KEPT, KEEP_EVERY = 12, 8
"""A walker keeps so many of its last draws, this many sweeps apart, for new rows."""


class HeldTable:
    """Each walker holds one stored draw: of a wide table's factors, or of fixed normals."""

    layout = Layout()

    def __init__(self, table: Predictive) -> None:
        self.table = table

    def draw(self, rng: np.random.Generator) -> Packs:
        """Return stored draws, under which to complete the rows at first."""
        self.packs = shuffled(self.table.model.draws, WIDTH, rng)
        return self.packs

    def start(
        self, positions: Floats, step: GapStep, state: SimpleNamespace, rng: np.random.Generator
    ) -> None:
        """It has nothing to learn."""

    def update(
        self, positions: Floats, step: GapStep, state: SimpleNamespace, rng: np.random.Generator
    ) -> None:
        """Nor anything to move."""


class LearnedTable(HeldTable):
    """The parameters are drawn from the completed rows, so y informs them through the gaps."""

    def __init__(
        self, table: Predictive, encoded: Encoded, batch: Batch, n_components: int
    ) -> None:
        self.table, self.encoded, self.n_components = table, encoded, n_components
        self.limit = one_gaussian.excess_limit(batch)
        self.rows = np.arange(len(batch))[:: -(-len(batch) // FIRST_ROWS)]
        self.layout = self._move(np.zeros(batch.rows.shape), batch).layout

    def _move(self, rows: Floats, batch: Batch) -> MixtureMove:
        some = Batch(rows[self.rows], batch.codes[self.rows], batch.places[self.rows])
        move = MixtureMove(replace(self.encoded, batch=some), self.n_components, 1, 0)
        move.limit = self.limit
        return move

    def start(
        self, positions: Floats, step: GapStep, state: SimpleNamespace, rng: np.random.Generator
    ) -> None:
        """Each walker cuts one completion into components of its own, and so finds its own mode."""
        self.move = self._move(_completed(step, state, 0), step.gaps.batch)
        positions[:] = own = self.move.start(WIDTH, rng)
        mixture, batch = Mixture(**self.move.record(own)), step.gaps.batch
        for walker, labels in enumerate(state.labels if self.n_components > 1 else ()):
            rows, first = _completed(step, state, walker), np.zeros(len(batch), dtype=np.intp)
            labels[:] = draw_in_blocks(
                replace(batch, rows=rows), first, mixture.at(walker), rng, rows
            )
        self.packs, self.n_steps = packed(mixture), 0
        self.kept: deque[Mixture] = deque(maxlen=N_KEPT)

    def update(
        self, positions: Floats, step: GapStep, state: SimpleNamespace, rng: np.random.Generator
    ) -> None:
        own = np.ascontiguousarray(positions)  # This move takes a walker at a time.
        parts = self.layout.split(own)
        if self.n_components == 1 and not step.sides.size:
            self.move.draw_overall(
                parts, one_gaussian.moments_of(step.gaps.batch, state.latent), rng
            )
            self.move.draw_components(parts, np.zeros(0), rng)
        else:
            rows = (_completed(step, state, walker) for walker in range(WIDTH))
            moments = np.array(
                list(
                    map(
                        count_rows,
                        rows,
                        state.labels.astype(np.intp, order="C"),
                        parts.means,
                        strict=True,
                    )
                )
            )
            self.move.draw_parameters(parts, moments, rng)
        positions[:], mixture = own, Mixture(**self.move.record(own))
        lanes, self.n_steps = self.layout.lanes(positions), self.n_steps + 1
        self.packs = Mixture(*(getattr(lanes, name)[None] for name in Mixture._fields))
        if self.n_steps % KEEP_EVERY == 0:
            self.kept.append(Mixture(*map(np.copy, mixture)))


def _completed(step: GapStep, state: SimpleNamespace, walker: int) -> Floats:
    rows, sides = step.gaps.batch.completed(state.latent[walker]), step.sides[0, ..., walker]
    rows[:, rows.shape[1] - sides.shape[1] :] -= sides
    return rows
