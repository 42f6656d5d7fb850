"""Move rows' gaps, given the table model and y. Each row's proposal is accepted by Metropolis.

`afresh` draws a row's component, levels and numbers from the table model alone. `tilted` holds the
first two, and moves the numbers under their normal distribution times a normal approximation of
the likelihood, in the one direction in which they change the linear predictor.

A walker's `state` holds its gaps as `fills` of the table and as `latent` values, and the rows'
`labels`. Its `parts` are those of the outcome model, with the `entries` that the fills give.
"""

from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.gaussian.batches import summer
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.factor_gaps import FactorGaps
from skbayes_latent.models.predictive.mixture_gaps import MixtureGaps
from skbayes_latent.models.predictive.predictive import Packs, Predictive, gaps_of
from skbayes_latent.models.regression.conditionals import ChosenGaps, Conditionals
from skbayes_latent.models.regression.hamiltonian import accepted
from skbayes_latent.models.regression.problem import Problem
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.simd.lanes import WIDTH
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
        self.fill_rows, fill_columns = np.nonzero(gaps.missing)
        self.sources = table.trait_sources(query)
        is_trait = np.isin(fill_columns, clusters.traits.columns if clusters else [])
        self.units: Integers | None = None
        """(row): rows that share the gap of a cluster-level column share a decision"""
        if query.groups is not None and is_trait.any():
            shares = np.isin(np.arange(len(query)), self.fill_rows[is_trait])
            keys = np.where(shares, -1 - query.groups, np.arange(len(query)))
            self.units = np.unique(keys, return_inverse=True)[1]

        self.is_dense = isinstance(gaps, MixtureGaps)
        is_free = ~is_trait[gaps.number_places] & ~encoding.relations.involved[cells.columns]
        self.free = np.flatnonzero(is_free & self.is_dense)
        """The numeric cells that `tilted` moves."""
        is_straight = (np.diff(scales.back.starts) == 2) & np.isnan(scales.supports[:, 0])
        is_straight &= problem.matrix.is_linear[encoding.numeric] & ~encoding.graded
        self.is_linear = is_straight[cells.columns[self.free]]
        """Which of those enter the matrix as they are. They are neither rounded nor clipped."""
        self.chosen = ChosenGaps(gaps.batch, cells.slots[self.free])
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
        self.reaches, self.chances = np.ones(len(self.gaps.batch)), None
        self.slopes = np.zeros((WIDTH, len(self.free)))

    def complete(
        self, state: SimpleNamespace, parts: SimpleNamespace, packs: Packs, rng: np.random.Generator
    ) -> Booleans:
        """Draw first gaps, with no regard to y. Return the rows whose terms stay undefined."""
        left = np.ones((WIDTH, len(self.reaches)), dtype=bool)
        for _ in range(N_ATTEMPTS):
            self._adopt(left, state, parts, self._drawn(packs, rng))
            undefined = np.nonzero(~np.isfinite(parts.entries))
            left[:] = False
            left[undefined[0], self.problem.matrix.cells.rows[undefined[1]]] = True
            if not left.any():
                break
        return left.any(axis=0)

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
        is_done, self.n_steps = linear_are_drawn and self.is_linear.all(), self.n_steps + 1
        if not is_whole or (self.n_steps % AFRESH_EVERY == 0 and not self.is_linear.all()):
            self.afresh(state, parts, packs, rng)
        if isinstance(packs, Mixture) and not (is_done or not len(self.free)):
            self.tilted(state, parts, packs, rng)

    def _drawn(self, packs: Packs, rng: np.random.Generator) -> SimpleNamespace:
        gaps, (latent, labels, numbers, codes) = self.gaps, self.gaps.propose(packs, self.turn, rng)
        fills = gaps.decoded(numbers, codes, self.limits)[:, self.sources]
        own = self.free[self.is_linear]
        fills[:, gaps.number_places[own]] = self._unrounded(numbers[:, own], own)
        entries = self.problem.matrix.entries(fills)
        return SimpleNamespace(fills=fills, latent=latent, labels=labels, entries=entries)

    def _unrounded(self, latent: Floats, cells: Integers) -> Floats:
        return self.gaps.encoding.scales.backward(latent, self.gaps.cells.columns[cells])

    def rounded(self, fills: Floats) -> Floats:
        """Return fills in which the linear cells too hold values that their columns can take."""
        gaps, own, result = self.gaps, self.free[self.is_linear], fills.copy()
        places, scales = gaps.number_places[own], gaps.encoding.scales
        result[:, places] = scales.rounded(
            fills[:, places], gaps.cells.columns[own], self.limits[own]
        )
        return result

    def _moved(self, state: SimpleNamespace, values: Floats) -> SimpleNamespace:
        """Return the state with these latent `values` in the free cells."""
        gaps, fills, latent = self.gaps, state.fills.copy(), state.latent.copy()
        numbers, own = self._unrounded(values, self.free), np.flatnonzero(~self.is_linear)
        if len(own):
            cells, scales = self.free[own], gaps.encoding.scales
            numbers[:, own] = scales.rounded(
                numbers.take(own, axis=1), gaps.cells.columns[cells], self.limits[cells]
            )
        fills[:, gaps.number_places[self.free]], latent[:, self.chosen.slots] = numbers, values
        entries = self.problem.matrix.entries(fills)
        return SimpleNamespace(fills=fills, latent=latent, labels=state.labels, entries=entries)

    def _adopt(
        self, accept: Booleans, state: SimpleNamespace, parts: SimpleNamespace, new: SimpleNamespace
    ) -> None:
        targets = [
            (state.fills, new.fills, self.fill_rows),
            (parts.entries, new.entries, self.problem.matrix.cells.rows),
        ]
        if self.is_dense:
            targets.append((state.latent, new.latent, self.gaps.batch.gap_cells[0]))
            state.labels[:] = np.where(accept, new.labels, state.labels)
        for target, source, rows in targets:
            target[:] = np.where(accept.take(rows, axis=1), source, target)

    def _fit(self, parts: SimpleNamespace, entries: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each row's log likelihood, and its first output's score and information."""
        problem = self.problem
        with np.errstate(all="ignore"):  # An undefined term makes NaN, even where y is unknown.
            linear, noises = problem.linear(parts, entries), problem.noises(parts, entries)
            heights, scores = problem.fit(linear, noises)
            heights += 0 * linear.sum(axis=1)
            if problem.outcome.n_outputs > 1:
                return heights, np.zeros(1), np.zeros(1)
            return heights, scores[:, 0], problem.weights(linear, noises)[:, 0]

    def afresh(
        self, state: SimpleNamespace, parts: SimpleNamespace, packs: Packs, rng: np.random.Generator
    ) -> None:
        new = self._drawn(packs, rng)
        logs = self._fit(parts, new.entries)[0] - self._fit(parts, parts.entries)[0]
        if self.units is None:
            return self._adopt(accepted(logs, rng), state, parts, new)
        sums = (summer(self.units, int(self.units.max()) + 1) @ logs.T).T
        return self._adopt(accepted(sums, rng)[:, self.units], state, parts, new)

    def tilted(
        self,
        state: SimpleNamespace,
        parts: SimpleNamespace,
        packs: Mixture,
        rng: np.random.Generator,
    ) -> None:
        chosen, rows, slopes = self.chosen, self.chosen.rows, self.slopes
        prior = Conditionals(chosen, packs, self.sides, state.latent, state.labels)
        offsets = state.latent.take(chosen.slots, axis=1) - prior.means
        directions = prior.times(slopes)
        spreads = np.sqrt(chosen.sums(slopes * directions) + 1e-200)
        is_local = self.n_steps % LOCAL_EVERY == 0 and not self.is_linear.all()
        kept = 1 - self.reaches * rng.uniform(0.7, 1.1)
        if is_local:
            kept = 1 - LOCAL_REACH ** rng.random(len(kept))
        fresh, tilts = np.sqrt(1 - kept**2), spreads * (not is_local)

        def proposal(place: Floats, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
            """Return the next place's mean and deviation. A priori, a place is standard normal."""
            precision = 1 + weights * tilts**2
            mode = (scores * tilts + (precision - 1) * place) / precision
            return mode + kept * (place - mode), fresh / np.sqrt(precision)

        place, (heights, *shape) = (
            chosen.sums(slopes * offsets) / spreads,
            self._fit(parts, parts.entries),
        )
        (mean, deviation), noise = proposal(place, *shape), rng.standard_normal(place.shape)
        new_place = mean + deviation * noise
        offsets = kept[rows] * offsets + fresh[rows] * prior.deviations(rng)
        shifts = (new_place - chosen.sums(slopes * offsets) / spreads) / spreads
        new = self._moved(state, prior.means + offsets + directions * shifts.take(rows, axis=1))

        new_heights, *shape = self._fit(parts, new.entries)
        with np.errstate(all="ignore"):
            back, back_deviation = proposal(new_place, *shape)
            logs = place**2 - new_place**2 + noise**2 - ((place - back) / back_deviation) ** 2
            logs = new_heights - heights + 0.5 * logs + np.log(deviation / back_deviation)
        accept = accepted(logs, rng) | ((new_heights > heights + FAR) & (self.n_steps <= N_GREEDY))
        self.chances = None if is_local else accept.mean(axis=0)
        self._adopt(accept, state, parts, new)

    def measure(self, state: SimpleNamespace, parts: SimpleNamespace) -> None:
        """Measure the linear predictor's slope in each free cell.

        Its size is the walkers' average. Its sign is each one's own, as a square has two roots.
        """
        if self.problem.outcome.n_outputs > 1 or not len(self.free):
            return
        chosen, linear, slopes = self.chosen, self.problem.linear(parts)[:, 0], self.slopes.copy()
        turns = np.arange(len(chosen.rows)) - chosen.starts[chosen.rows]
        values, steps = state.latent[:, chosen.slots], SECANT * np.resize([1.0, -1.0], (WIDTH, 1))
        for turn in range(turns.max() + 1):  # One cell of each row at a time.
            own = turns == turn
            with np.errstate(all="ignore"):
                moved = self.problem.linear(parts, self._moved(state, values + own * steps).entries)
                changes = (moved[:, 0] - linear)[:, chosen.rows[own]] / steps
            changes = np.nan_to_num(changes, posinf=0, neginf=0)
            slopes[:, own] = np.sign(changes) * np.abs(changes).mean(axis=0)
        self.slopes = slopes

    def tune(self) -> None:
        if self.chances is not None:
            self.reaches = np.clip(
                self.reaches * np.exp(self.chances - WANTED_ACCEPTANCE), *REACHES
            )
