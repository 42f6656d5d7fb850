"""The multilevel Gaussian of rows in clusters, for eight walkers.

    row = mean + sum over groupings and effects of function(row) * effect + Normal(0, within)
    (traits, effects) of a cluster ~ Normal(its grouping's mean, between)

A cluster's effects are drawn with its rows' gaps integrated out. Otherwise the two would hold each
other in place wherever a cluster seldom shows a column.
"""

from itertools import pairwise
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Draws, Floats, Integers
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.effects import Blocks, Clustering, nested_shifts, nestings
from skbayes_latent.models.gaussian.one_gaussian import Gaussian
from skbayes_latent.models.gaussian.pilot import effort
from skbayes_latent.models.gaussian.rows import (
    factorise,
    new_pattern,
    pattern_order,
    read_pattern,
    solve_lower,
    solve_upper,
)
from skbayes_latent.models.gaussian.truncation import quantile
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.sampling.warmup import Settling
from skbayes_latent.models.simd.compiler import inner, kernel
from skbayes_latent.models.simd.lane_math import normal, uniform
from skbayes_latent.models.simd.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    lane_zeros,
    spread,
    sqrt,
    taken,
    view,
    zeros,
)

N_SWEEPS = 24
VARIANCE, HINGE_VARIANCE = 0.3, 0.01
"""To start from. A variance that is too large is slow to come down."""
BLOCK_LANES = 2**15
"""In the information of the clusters that are drawn at a time."""
PINNED = 1e15
"""The information that holds a value still."""


class ClusterRows(NamedTuple):
    cells: Floats
    """(row, varying dimension), less the trends"""
    basis: Floats
    groups: Integers
    """(row, grouping): its cluster, in one run of numbers over all groupings"""
    dimensions: Integers
    """(effect): among the varying ones"""
    functions: Integers
    variances: Floats
    """(effect): to start from"""
    censored: Integers
    """Dimensions whose cells, if they have `bounds`, are zero, and are held by the walkers."""
    bounds: Floats
    """(row, censored dimension, 2)"""


class ClusterMove(Settling):
    """It learns the Gaussians, unless it is told which clusters are new."""

    def __init__(
        self,
        rows: ClusterRows,
        traits: list[Floats],
        gaussians: list[Gaussian] | None = None,
        is_new: Booleans | None = None,
    ) -> None:
        """`traits` are each grouping's, by cluster. The first of the `gaussians` is `within`."""
        self.rows, self.traits, self.first, self.is_new = rows, traits, gaussians, is_new
        self.starts = np.cumsum([0, *map(len, traits)])
        self.clusterings = [
            Clustering(groups - start, len(own))
            for groups, start, own in zip(rows.groups.T, self.starts, traits, strict=False)
        ]
        self.nestings = nestings(self.clusterings)
        self.by_pattern = pattern_order(np.isnan(rows.cells))
        self.orders = [
            self.by_pattern[np.argsort(each.groups[self.by_pattern], kind="stable")]
            for each in self.clusterings
        ]
        self.layout = Layout(
            effects=(self.starts[-1], len(rows.dimensions)),
            held=rows.bounds.shape[:2],
            **{f"traits {k}": each.shape for k, each in enumerate(traits)},
        )

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        positions, (n_rows, size) = self.layout.lane_zeros(), self.rows.cells.shape
        parts, low, high = self.layout.lanes(positions), *np.moveaxis(self.rows.bounds, 2, 0)
        parts.held[:] = np.clip(0.0, low, high)[..., None]
        for k, each in enumerate(self.traits):
            getattr(parts, f"traits {k}")[:] = np.nan_to_num(each)[..., None]
        self.gaussians = self.first or [
            _diagonal(np.full(size, VARIANCE)),
            *(
                _diagonal(np.r_[np.ones(each.shape[1]), self.rows.variances])
                for each in self.traits
            ),
        ]
        n_censored = np.isfinite(self.rows.bounds).any(axis=2).sum(axis=0).max(initial=0)
        n_sweeps = N_SWEEPS * effort(Batch(self.rows.cells, self.rows.groups, self.by_pattern))
        n_sweeps /= 1 - n_censored / (n_rows + 1)
        errors = min(map(len, self.traits)) ** -0.5
        self.begin(0 if self.first else min(n_sweeps, 8 * N_SWEEPS), errors)
        return positions

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        parts, within = self.layout.lanes(positions), self.gaussians[0]
        self.draw_effects(parts, rng)
        if self.rows.functions.any():
            self._shift_means(parts, rng)
        every = [lane_zeros(*(len(within.mean) + 1,) * 2)]
        _complete(self.rows, self.by_pattern, parts.effects, parts.held, within, every[0], rng)
        for k in range(len(self.traits)):
            terms = np.ascontiguousarray(np.insert(self._vectors(parts, k), 0, 1.0, axis=1))
            every.append(np.ascontiguousarray((terms @ terms.mT).T))
        for gaussian, moments in zip(self.gaussians, every, strict=True):
            limit = one_gaussian.most_excess(len(gaussian.mean), moments[0, 0, 0])
            one_gaussian.update_gaussian(gaussian, moments, limit, rng)
        # The rows cannot tell this mean from that of the intercepts, so they get it.
        intercepts = np.flatnonzero(self.rows.functions == 0)
        shifts = within.mean[self.rows.dimensions[intercepts]]
        within.mean[self.rows.dimensions[intercepts]] = 0.0
        parts.effects[: self.starts[1], intercepts] += shifts
        self.gaussians[1].mean[self.traits[0].shape[1] + intercepts] += shifts

    def _shift_means(self, parts: SimpleNamespace, rng: np.random.Generator) -> None:
        """Move the effects with their mean. Where they hardly differ, they would hold it still."""
        size = parts.effects.shape[1]
        information, pulls = lane_zeros(1, size, size), lane_zeros(1, size)
        _weigh(
            self.rows, self.by_pattern, np.zeros_like(self.by_pattern), parts.effects, parts.held,
            self.gaussians[0], information, pulls,
        )  # fmt: skip
        mean, weak = self.gaussians[1].mean[-size:], np.tile(np.eye(size), (WIDTH, 1, 1))
        shifts = Blocks(information.T, weak).draw((pulls - mean).T[:, None], rng)[:, 0].T
        parts.effects[: self.starts[1]] += shifts
        mean += shifts[0]

    def _vectors(self, parts: SimpleNamespace, k: int) -> Floats:
        """Return a grouping's traits and effects, shaped (walker, dimension, cluster)."""
        effects = parts.effects[self.starts[k] : self.starts[k + 1]]
        return np.concatenate([getattr(parts, f"traits {k}"), effects], axis=1).T

    def _prior(self, parts: SimpleNamespace, k: int) -> tuple[Floats, Floats]:
        """Return its precision, and its gradient at each cluster's traits and effects."""
        mean, precision = (each.T for each in self.gaussians[1 + k][2:])
        return precision, np.ascontiguousarray(precision) @ np.subtract(
            mean[..., None], self._vectors(parts, k), order="C"
        )

    def draw_effects(self, parts: SimpleNamespace, rng: np.random.Generator | None) -> None:
        """Draw the effects, and the traits that no row shows. Without an `rng`, take modes."""
        n_effects, effects = parts.effects.shape[1], np.split(parts.effects, self.starts[1:-1])
        is_held = ~self.is_new if self.is_new is not None else np.zeros(self.starts[-1], dtype=bool)
        are_held = np.split(is_held, self.starts[1:-1])
        for k, (clustering, traits) in enumerate(zip(self.clusterings, self.traits, strict=True)):
            open_traits = np.flatnonzero(np.isnan(traits).any(axis=0))
            free = np.r_[traits.shape[1] + np.arange(n_effects), open_traits]
            precision, gradient = self._prior(parts, k)
            precision = precision[:, free[:, None], free]
            firsts = np.r_[0, clustering.sizes.cumsum()]
            pins = np.c_[
                are_held[k][:, None].repeat(n_effects, 1), ~np.isnan(traits[:, open_traits])
            ]
            length = BLOCK_LANES // (1 + len(free) ** 2) + 1
            for start, stop in pairwise([*range(0, len(traits), length), len(traits)]):
                information = lane_zeros(stop - start, len(free), len(free))
                pulls = np.ascontiguousarray(gradient[:, free, start:stop].T)
                own = self.orders[k][firsts[start] : firsts[stop]]
                _weigh(
                    self.rows, own, clustering.groups[own] - start, parts.effects, parts.held,
                    self.gaussians[0], information, pulls,
                )  # fmt: skip
                if pins.any():
                    np.einsum("giiw->giw", information)[pins[start:stop]] = PINNED
                steps = Blocks(information.T, precision).draw(pulls.T[:, None], rng)[:, 0].T
                steps[pins[start:stop]] = 0.0
                effects[k][start:stop] += steps[:, :n_effects]
                getattr(parts, f"traits {k}")[start:stop, open_traits] += steps[:, n_effects:]
        for outer, nested, parents in self.nestings if n_effects else ():
            priors, last = [self._prior(parts, k) for k in (outer, nested)], slice(-n_effects, None)
            priors = [(each[:, last, last], pulls[:, None, last]) for each, pulls in priors]
            stays = are_held[outer] | (parents.sums(are_held[nested].astype(float)) > 0)
            shifts = ~stays * nested_shifts(parents, priors[0], priors[1], rng)[:, 0]
            effects[outer] += shifts.T
            effects[nested] -= taken(shifts, parents.groups).T

    def summarise(self, positions: Floats) -> Floats:
        """Only the groupings' sum has a mean that the rows determine."""
        every = np.split(self.layout.split(positions).effects, self.starts[1:-1], axis=1)
        return np.hstack(
            [sum(each.mean(axis=1) for each in every), *(e.std(axis=1) for e in every)]
        )

    def record(self, positions: Floats) -> Draws:
        draws = {"effects": self.layout.split(positions).effects.astype(np.float32)}
        for k, each in enumerate(self.gaussians):
            draws |= {f"mean {k}": each.mean.T, f"precision {k}": each.precision.T}
        return draws


def _diagonal(variances: Floats) -> Gaussian:
    gaussian = one_gaussian.new_gaussian(len(variances))
    gaussian.excess[:], gaussian.scale[:] = 1.0, variances.min(initial=1.0)
    gaussian.precision[:] = np.diag(1 / variances)[..., None]
    return gaussian


@inner
def _residuals(
    rows: ClusterRows,
    n: int,
    gaps: Integers,
    effects: LaneArray,
    held: LaneArray,
    mean: LaneArray,
    result: LaneArray,
) -> None:
    """Write a row less its mean and its effects, with zeros at its gaps."""
    for j in range(len(result)):
        result[j] = rows.cells[n, j] - mean[j]
    for place in range(len(rows.censored)):
        result[rows.censored[place]] += held[n, place]
    for cluster in rows.groups[n]:
        for e in range(len(rows.dimensions)):
            result[rows.dimensions[e]] -= effects[cluster, e] * rows.basis[n, rows.functions[e]]
    for j in gaps:
        result[j] = spread(0.0)


@inner
def _pull(precision: LaneArray, residuals: LaneArray, j: int) -> Lanes:
    result = spread(0.0)
    for i in range(len(residuals)):
        result += precision[j, i] * residuals[i]
    return result


@kernel
def _weigh(
    rows: ClusterRows,
    order: Integers,
    targets: Integers,
    all_effects: Floats,
    all_held: Floats,
    within: Gaussian,
    all_information: Floats,
    all_pulls: Floats,
) -> None:
    """Add each row's information on a step in its effects, and its pull, to its `targets`."""
    effects = view(all_effects)
    held = view(all_held)
    information = view(all_information)
    pulls = view(all_pulls)
    mean, precision, size = view(within.mean), view(within.precision), rows.cells.shape[1]
    shifted = rows.dimensions[rows.functions == 0]
    pattern = new_pattern(size)
    factor = zeros((size, size))
    crosses = zeros((size, size))
    marginal = zeros((size, size))
    residuals, by_gap, scores = zeros((size,)), zeros((size,)), zeros((size,))
    for n, cluster in zip(order, targets):  # noqa: B905
        _, gaps, changed = read_pattern(rows.cells[n], pattern)
        if changed:  # The precision of the observed cells alone.
            factorise(precision, gaps, factor)
            for place, a in enumerate(shifted):
                for i in range(len(gaps)):
                    crosses[a, i] = precision[a, gaps[i]]
                solve_lower(factor, len(gaps), crosses[a])
                for b in shifted[: place + 1]:
                    entry = precision[a, b]
                    for i in range(len(gaps)):
                        entry -= crosses[a, i] * crosses[b, i]
                    marginal[a, b] = marginal[b, a] = entry * (1 - pattern[2, b])
        _residuals(rows, n, gaps, effects, held, mean, residuals)
        for i in range(len(gaps)):
            by_gap[i] = _pull(precision, residuals, np.intp(gaps[i]))
        solve_lower(factor, len(gaps), by_gap)
        for a in shifted:
            scores[a] = _pull(precision, residuals, a)
            for i in range(len(gaps)):
                scores[a] -= crosses[a, i] * by_gap[i]
        basis = rows.basis[n]
        for e, a in enumerate(rows.dimensions):
            if not pattern[2, a]:
                own, target = basis[rows.functions[e]], information[cluster, e]
                pulls[cluster, e] += own * scores[a]
                for other in range(e + 1):
                    target[other] += (
                        own * basis[rows.functions[other]] * marginal[a, rows.dimensions[other]]
                    )


@kernel
def _complete(
    rows: ClusterRows,
    order: Integers,
    all_effects: Floats,
    all_held: Floats,
    within: Gaussian,
    all_moments: Floats,
    rng: np.random.Generator,
) -> None:
    """Draw the gaps and the censored cells, and add up the moments of rows less their effects."""
    effects, held, moments = view(all_effects), view(all_held), view(all_moments)
    mean, precision, size = view(within.mean), view(within.precision), rows.cells.shape[1]
    pattern, factor = new_pattern(size), zeros((size, size))
    residuals, values = zeros((size,)), zeros((size,))
    for n in order:
        _, gaps, changed = read_pattern(rows.cells[n], pattern)
        if changed:
            factorise(precision, gaps, factor)
        _residuals(rows, n, gaps, effects, held, mean, residuals)
        for i in range(len(gaps)):
            values[i] = -_pull(precision, residuals, np.intp(gaps[i]))
        solve_lower(factor, len(gaps), values)
        for i in range(len(gaps)):
            values[i] += normal(rng)
        solve_upper(factor, len(gaps), values)
        for i in range(len(gaps)):
            residuals[gaps[i]] = values[i]
        for place, j in enumerate(rows.censored):
            low, high = rows.bounds[n, place, 0], rows.bounds[n, place, 1]
            if low > -np.inf or high < np.inf:
                centre = held[n, place] - _pull(precision, residuals, j) / precision[j, j]
                deviation, old = 1 / sqrt(precision[j, j]), held[n, place]
                held[n, place] = quantile(
                    centre, deviation, spread(low), spread(high), uniform(rng)
                )[0]
                residuals[j] += held[n, place] - old
        moments[0, 0] += 1.0
        for i in range(size):
            residuals[i] += mean[i]
            moments[i + 1, 0] += residuals[i]
            for j in range(i + 1):
                moments[i + 1, j + 1] += residuals[i] * residuals[j]
