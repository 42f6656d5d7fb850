"""Move rows' gaps, given the table model and y. Each row's proposal is accepted by Metropolis.

`afresh` draws a row's component, levels and numbers from the table model alone. `tilted` holds the
first two, and moves the numbers with regard to y: see `tilting`.

A walker's `state` holds its gaps as `fills` of the table and as `latent` values, and the rows'
`labels`. Its `parts` are those of the outcome model, with the `entries` that the fills give.
"""

from types import SimpleNamespace

import numpy as np
from scipy import sparse

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.gaussian.effects import Clustering
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.factor_gaps import FactorGaps
from skbayes_latent.models.predictive.mixture_gaps import MixtureGaps
from skbayes_latent.models.predictive.predictive import Packs, Predictive, gaps_of
from skbayes_latent.models.regression import tilting
from skbayes_latent.models.regression.conditionals import ChosenGaps
from skbayes_latent.models.regression.matrix import refuse_undefined
from skbayes_latent.models.regression.problem import Problem
from skbayes_latent.models.regression.tilting import RowFit
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.sampling.metropolis import accepted
from skbayes_latent.models.simd.compiler import kernel
from skbayes_latent.models.simd.lanes import (
    WIDTH,
    lane_empty,
    put,
    side_by_side,
    taken,
    view,
    where,
)
from skbayes_latent.models.table.mixture import Mixture

MARGIN = 1.5
"""Proposals may leave the fitted range farther than fills, since y decides which are kept."""
N_ATTEMPTS = 200
"""At a start on which every term is defined."""
AFRESH_EVERY = 4
"""Where `tilted` can reach every gap, `afresh` is needed only to cross between modes."""
WANTED_ACCEPTANCE, REACHES = 0.6, (0.02, 1.5)
"""A row's reach is one less the autocorrelation of its proposal. Past one, it overrelaxes."""
LOCAL_EVERY, LOCAL_REACH = 4, 1e-3
"""A slope may be wrong where a gap has got to. So some steps take none, and reach down to this."""
N_GREEDY, FAR = 8, 5.0
"""In so many first steps, a proposal that gains this log likelihood is accepted. From far away,
the way back could be too unlikely to allow it."""
SECANT = 0.3
"""Slopes are measured over this distance, on the model's scale."""


class GapStep:
    """For eight walkers. The rows must have been through `Predictive.with_traits`."""

    def __init__(self, table: Predictive, query: Query, problem: Problem) -> None:
        self.problem, self.gaps = problem, gaps_of(table.model, query)
        gaps, encoding, clusters = self.gaps, table.model.encoding, table.model.clusters
        cells, scales, self.limits = gaps.cells, encoding.scales, gaps.limits_within(MARGIN)
        self.fill_rows, fill_columns = map(np.copy, np.nonzero(gaps.missing))
        self.sources = table.trait_sources(query)
        is_trait = np.isin(fill_columns, clusters.trait_columns if clusters else [])
        self.units: Clustering | None = None
        """Rows that share the gap of a cluster-level column share a decision."""
        if is_trait.any():
            links = self.fill_rows, self.fill_rows[self.sources]
            graph = sparse.coo_array((np.ones(len(self.sources)), links), (len(query),) * 2)
            count, units = sparse.csgraph.connected_components(graph, directed=False)
            self.units = Clustering(units.astype(np.intp), count)

        self.is_dense = isinstance(gaps, MixtureGaps)
        is_free = ~is_trait[gaps.number_places] & ~encoding.relations.involved[cells.columns]
        self.free = np.flatnonzero(is_free & self.is_dense)
        """The numeric cells that `tilted` moves."""
        is_straight = (np.diff(scales.back.starts) == 2) & np.isnan(scales.supports[:, 0])
        is_straight &= problem.is_linear[encoding.numeric] & ~encoding.graded
        self.is_linear = is_straight[cells.columns[self.free]]
        """Which of those enter the matrix as they are. They are neither rounded nor clipped."""
        self.chosen = ChosenGaps(gaps.batch, cells.slots[self.free])
        self.linear, self.curved = self.free[self.is_linear], self.free[~self.is_linear]
        self.layout = Layout(
            fills=(gaps.n_gaps,),
            latent=(gaps.batch.n_gaps * self.is_dense,),
            labels=(len(query) * self.is_dense,),
        )
        if isinstance(gaps, FactorGaps):
            gaps.keep_scores()

    def start(self, rng: np.random.Generator) -> None:
        """Begin an ensemble: each walker holds one draw of the clusters' effects on X."""
        self.turn, self.n_steps = int(rng.integers(2**31)), 0
        if isinstance(self.gaps, MixtureGaps):
            self.sides = self.gaps.sides(1, self.turn)
        self.reaches = np.ones(len(self.gaps.batch))
        self.accepts: Booleans | None = None
        self.slopes = np.zeros((WIDTH, len(self.free)), order="F")

    def complete(
        self, state: SimpleNamespace, parts: SimpleNamespace, packs: Packs, rng: np.random.Generator
    ) -> None:
        """Draw first gaps, with no regard to y. Refuse a row whose terms stay undefined."""
        left = np.ones((WIDTH, len(self.reaches)), dtype=bool)
        for _ in range(N_ATTEMPTS):
            self._adopt(left, state, parts, self._drawn(packs, rng))
            undefined = np.nonzero(~np.isfinite(parts.entries))
            left[:] = False
            left[undefined[0], self.problem.matrix.cells.rows[undefined[1]]] = True
            if not left.any():
                return
        refuse_undefined(self.problem.matrix, parts.entries, left.any(axis=0).argmax())

    def update(
        self,
        state: SimpleNamespace,
        parts: SimpleNamespace,
        packs: Packs,
        rng: np.random.Generator,
        *,
        linear_are_drawn: bool = False,
    ) -> None:
        is_whole = isinstance(packs, Mixture) and packs.means.shape[1] == 1
        is_whole &= len(self.free) == self.gaps.batch.n_gaps
        self.n_steps += 1
        refreshes = not is_whole or (len(self.curved) and self.n_steps % AFRESH_EVERY == 0)
        tilts = len(self.curved if linear_are_drawn else self.free)
        if refreshes or tilts:
            fit = self._fit(parts, parts.entries)
            if refreshes:
                self._afresh(state, parts, fit, packs, rng)
            if tilts and isinstance(packs, Mixture):
                self._tilted(state, parts, fit, packs, rng)

    def _drawn(self, packs: Packs, rng: np.random.Generator) -> SimpleNamespace:
        gaps, (latent, labels, numbers, codes) = self.gaps, self.gaps.propose(packs, self.turn, rng)
        fills = taken(gaps.decoded(numbers, codes, self.limits), self.sources)
        self._decode(taken(numbers, self.linear), self.linear, fills)
        entries = self.problem.matrix.entries(fills)
        return SimpleNamespace(fills=fills, latent=latent, labels=labels, entries=entries)

    def _decode(self, latent: Floats, cells: Integers, fills: Floats) -> None:
        """Write the `fills` of the `linear` cells, or of the `curved` ones, which are rounded."""
        if len(cells):
            scales, columns = self.gaps.encoding.scales, self.gaps.cells.columns[cells]
            values = scales.backward(latent, columns)
            if cells is self.curved:
                values = scales.rounded(values, columns, self.limits.take(cells, axis=0))
            put(fills, self.gaps.number_places[cells], values)

    def rounded(self, fills: Floats) -> Floats:
        """Return fills in which the linear cells too hold values that their columns can take."""
        gaps, own, result = self.gaps, self.linear, fills.copy()
        places, scales = gaps.number_places[own], gaps.encoding.scales
        result[:, places] = scales.rounded(
            fills[:, places], gaps.cells.columns[own], self.limits[own]
        )
        return result

    def _moved(self, state: SimpleNamespace, values: Floats) -> SimpleNamespace:
        """Return the state with these latent `values` in the free cells."""
        fills, latent = state.fills.copy("F"), state.latent.copy("F")
        put(latent, self.chosen.slots, values)
        for cells in (self.linear, self.curved):
            self._decode(taken(latent, self.gaps.cells.slots[cells]), cells, fills)
        entries = self.problem.matrix.entries(fills)
        return SimpleNamespace(fills=fills, latent=latent, labels=state.labels, entries=entries)

    def _adopt(
        self, accept: Booleans, state: SimpleNamespace, parts: SimpleNamespace, new: SimpleNamespace
    ) -> None:
        targets = [
            (self.fill_rows, new.fills, state.fills),
            (self.problem.matrix.cells.rows, new.entries, parts.entries),
        ]
        if self.is_dense:
            targets.append((self.gaps.batch.gap_cells[0], new.latent, state.latent))
            targets.append((np.arange(accept.shape[1]), new.labels, state.labels))
        chosen = side_by_side(accept.astype(float))
        for rows, source, target in targets:
            _copy_rows(chosen, rows, side_by_side(source), target.T)

    def _fit(self, parts: SimpleNamespace, entries: Floats) -> RowFit:
        """Return it shaped (row, walker). With several outputs, y tilts no direction."""
        problem = self.problem
        with np.errstate(all="ignore"):  # An undefined term makes NaN, even where y is unknown.
            linear, noises = problem.linear(parts, entries), problem.noises(parts, entries)
            heights, scores = problem.fit(linear, noises)
            heights += 0 * linear[:, 0]
            weights = (
                0 * scores if problem.outcome.n_outputs > 1 else problem.weights(linear, noises)
            )
        return RowFit(*(each.T.copy() for each in (heights, scores[:, 0], weights[:, 0])))

    def _afresh(
        self,
        state: SimpleNamespace,
        parts: SimpleNamespace,
        fit: RowFit,
        packs: Packs,
        rng: np.random.Generator,
    ) -> None:
        """It keeps the rows' `fit` up to date."""
        new = self._drawn(packs, rng)
        new_fit = self._fit(parts, new.entries)
        logs = new_fit.heights - fit.heights
        if self.units is None:
            accept = accepted(logs, rng)
        else:
            accept = accepted(self.units.sums(logs.T).T, rng)[self.units.groups]
        self._adopt(accept.T, state, parts, new)
        chosen, rows = accept.astype(float), np.arange(len(accept))
        for source, target in zip(new_fit, fit, strict=True):
            _copy_rows(chosen, rows, source, target)

    def _tilted(
        self,
        state: SimpleNamespace,
        parts: SimpleNamespace,
        fit: RowFit,
        packs: Mixture,
        rng: np.random.Generator,
    ) -> None:
        prior = self.chosen.given(packs, self.sides, state.latent, state.labels)
        is_local = bool(self.n_steps % LOCAL_EVERY == 0 and len(self.curved))
        kept = 1 - self.reaches * rng.uniform(0.7, 1.1)
        if is_local:
            kept = 1 - LOCAL_REACH ** rng.random(len(kept))
        values, notes = taken(state.latent, self.chosen.slots), lane_empty(len(kept), 5)
        tilting.propose(prior, self.slopes.T, fit, kept, not is_local, values.T, notes, rng)
        new = self._moved(state, values)
        new_fit = self._fit(parts, new.entries)
        logs = new_fit.heights - fit.heights
        is_greedy = self.n_steps <= N_GREEDY and logs > FAR
        tilting.log_ratios(notes, kept, new_fit, logs)
        accept = accepted(logs, rng) | is_greedy
        self.accepts = None if is_local else accept
        self._adopt(accept.T, state, parts, new)

    def measure(self, state: SimpleNamespace, parts: SimpleNamespace) -> None:
        """Measure the linear predictor's slope in each free cell.

        Its size is the walkers' average. Its sign is each one's own, as a square has two roots.
        """
        if self.problem.outcome.n_outputs > 1 or not len(self.free):
            return
        chosen, linear = self.chosen, self.problem.linear(parts)[:, 0]
        turns = np.arange(len(chosen.rows)) - chosen.starts[chosen.rows]
        values, steps = taken(state.latent, chosen.slots), SECANT * np.resize([1, -1], (WIDTH, 1))
        changes = np.empty_like(values)
        for turn in range(chosen.most_gaps):  # One cell of each row at a time.
            own, moved = np.flatnonzero(turns == turn), values.copy("F")
            put(moved, own, taken(values, own) + steps)
            with np.errstate(all="ignore"):
                moved = self.problem.linear(parts, self._moved(state, moved).entries)[:, 0]
                put(changes, own, taken(moved - linear, chosen.rows[own]) / steps)
        changes = np.nan_to_num(changes, posinf=0, neginf=0)
        self.slopes = np.asfortranarray(np.sign(changes) * np.abs(changes).mean(axis=0))

    def tune(self) -> None:
        if self.accepts is not None:
            change = np.exp(self.accepts.mean(axis=1) - WANTED_ACCEPTANCE)
            self.reaches = np.clip(self.reaches * change, *REACHES)


@kernel
def _copy_rows(accept: Floats, rows: Integers, source: Floats, target: Floats) -> None:
    chosen, new, old = view(accept), view(source), view(target)
    for cell in range(len(rows)):
        old[cell] = where(chosen[np.uintp(rows[cell])] > 0, new[cell], old[cell])
