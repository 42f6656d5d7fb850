"""What a fitted table model says of new rows: fills, intervals, completions and densities."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.factors import Factors
from skbayes_latent.models.predictive.blocks import Query, cut_blocks, gap_places, map_blocks
from skbayes_latent.models.predictive.factor_gaps import FactorGaps, Lineup
from skbayes_latent.models.predictive.gaps import Gaps
from skbayes_latent.models.predictive.mixture_gaps import MixtureGaps
from skbayes_latent.models.simd.lanes import WIDTH, pack
from skbayes_latent.models.table.cluster_fitting import with_new_clusters
from skbayes_latent.models.table.clusters import cluster_values
from skbayes_latent.models.table.mixture import Mixture
from skbayes_latent.models.table.model import TableModel
from skbayes_latent.models.table.products import Products

type Packs = Mixture | Lineup


def packed(draws: Mixture | Factors, chosen: Integers | None = None) -> Packs:
    """Return the `chosen` draws, or all, in packs of eight."""
    if isinstance(draws, Mixture):
        return Mixture(*map(pack, draws if chosen is None else draws.at(chosen)))
    chosen = np.arange(len(draws.mean)) if chosen is None else chosen
    return Lineup(draws, pack(chosen).astype(np.intp))


def shuffled(draws: Mixture | Factors, n_draws: int, rng: np.random.Generator) -> Packs:
    return packed(draws, np.resize(rng.permutation(len(draws[0])), n_draws))


def gaps_of(model: TableModel, query: Query, *, scoring: bool = False) -> Gaps[Any]:
    kind = MixtureGaps if isinstance(model.draws, Mixture) else FactorGaps
    return kind(model, query, scoring=scoring)


class Completer(Protocol):
    """Whatever completes rows. Fills are shaped (fill, gap), with the gaps in row-major order."""

    def intervals(
        self, query: Query, probabilities: tuple[float, float], n_jobs: int | None = None
    ) -> Floats: ...

    def draws(self, query: Query, n_draws: int, seed: int, n_jobs: int | None = None) -> Floats: ...


class Predictive:
    """A table model as a `Completer`, with its draws packed in lanes."""

    def __init__(self, model: TableModel, products: Sequence[Products] = ()) -> None:
        """Only `draws` follows `products`, of which there is one for each of up to eight draws."""
        self.model, self.products = model, products

    @cached_property
    def packs(self) -> Packs:
        return packed(self.model.draws)

    @cached_property
    def _centre(self) -> Packs:
        return packed(self.model.centre) if len(self.model.centre[0]) else self.packs

    def means(
        self, query: Query, n_jobs: int | None = None, effects: dict[int, Floats] | None = None
    ) -> Floats:
        """Return each gap's mean, or its likeliest level: see `Gaps.means`."""
        function = partial(_means, self._centre, effects)
        return self._fill(query, 1, _n_terms(self._centre), function, n_jobs, None, effects)[0]

    def intervals(
        self, query: Query, probabilities: tuple[float, float], n_jobs: int | None = None
    ) -> Floats:
        """Return a lower and an upper quantile; NaN for unordered levels."""
        function = partial(_intervals, self.packs, np.array(probabilities, dtype=float))
        return self._fill(query, 2, _n_terms(self.packs), function, n_jobs, 0)

    def draws(self, query: Query, n_draws: int, seed: int, n_jobs: int | None = None) -> Floats:
        """Return joint draws. Each takes one stored draw for all its rows."""
        rng, stored = np.random.default_rng(seed), self.model.draws
        packs = self.packs if self.products else shuffled(stored, n_draws, rng)
        turn = int(rng.integers(2**31))
        function = partial(_draws, self.products, packs, n_draws, turn, seed)
        fills = self._fill(query, n_draws, 4 * _n_packs(packs), function, n_jobs, turn)
        clusters = self.model.clusters
        if clusters is not None and self.model.encoding.relations.involved.any():
            self._restore_beside_traits(query, clusters.trait_columns, fills)
        return fills

    def _restore_beside_traits(self, query: Query, traits: Integers, fills: Floats) -> None:
        """A cluster's rows took one row's draw of a trait, which may break an exact relation."""
        encoding, missing = self.model.encoding, np.isnan(query.values)
        free = (missing & ~np.isin(np.arange(missing.shape[1]), traits))[:, encoding.numeric]
        for own in fills:
            table = query.values.astype(float)
            table[missing] = own
            numbers = table[:, encoding.numeric]
            encoding.relations.restore(numbers, free, encoding.scales, rounded=True)
            table[:, encoding.numeric[~encoding.graded]] = numbers[:, ~encoding.graded]
            own[:] = table[missing]

    def common_draws(self, query: Query, n_draws: int) -> Floats:
        """Return a multiple of eight draws whose noise is the same for every row, in one block."""
        n_packs = math.gcd(n_draws // WIDTH, _n_packs(self.packs))
        packs = self.packs.at(slice(n_packs))
        function = partial(_common_draws, packs, n_draws // (WIDTH * n_packs))
        return self._fill(query, n_draws, 1, function, None, 0)

    def log_densities(self, query: Query, n_jobs: int | None = None) -> Floats:
        """Return the log density of each row's observed cells, in the table's units.

        A row is scored as one of a new cluster, whose levels were not fitted to it.
        """
        result, rows = np.empty(len(query)), np.arange(len(query))
        if query.groups is not None:
            query = Query(query.values, np.full(query.groups.shape, np.iinfo(np.intp).max))
        function = partial(_log_densities, self.model, self.packs)
        blocks = cut_blocks(query, rows, _n_terms(self.packs))
        for block, values in map_blocks(function, query, blocks, n_jobs):
            result[block] = values
        return result

    def _fill(
        self,
        query: Query,
        n_fills: int,
        cost: int,
        function: Callable[[TableModel, Query, int], Floats],
        n_jobs: int | None,
        seed: int | None,
        effects: dict[int, Floats] | None = None,
    ) -> Floats:
        own, shared = self.seeing(query, seed)
        counts = np.r_[0, np.isnan(shared.values).sum(axis=1).cumsum()]
        fills = np.empty((n_fills, counts[-1]))
        blocks = cut_blocks(shared, np.flatnonzero(np.diff(counts)), cost)
        for block, values in map_blocks(partial(function, own.model), shared, blocks, n_jobs):
            fills[:, gap_places(counts, block)] = values
        if shared.values is query.values:
            return fills
        known = shared.values.copy()
        for column, values in (effects or {}).items():
            known[:, column] = np.append(values, np.nan)[
                np.nan_to_num(known[:, column], nan=-1).astype(int)
            ]
        missing, left = np.isnan(query.values), np.isnan(shared.values)
        result = np.tile(known[missing], (n_fills, 1))
        result[:, left[missing]] = fills[:, self.trait_sources(shared)]
        return result

    def seeing(self, query: Query, seed: int | None) -> tuple[Predictive, Query]:
        """Return a model that has learned the rows' new clusters, and the rows `with_traits`."""
        if self.model.clusters is None or query.groups is None:
            return self, query
        own, shared = copy.copy(self), self.with_traits(query)
        clusters, groups = with_new_clusters(
            self.model.clusters, self.model.encoding, shared.values, query.groups, seed
        )
        own.model = self.model._replace(clusters=clusters)
        return own, replace(shared, groups=groups)

    def with_traits(self, query: Query) -> Query:
        """Give each row the traits that the fit, or another row of its cluster, shows."""
        clusters = self.model.clusters
        if clusters is None or query.groups is None or not len(clusters.trait_columns):
            return query
        values = query.values.copy()
        for grouping, groups in zip(clusters.groupings, query.groups.T, strict=True):
            columns, fitted = grouping.traits
            cells, count = values[:, columns], max(len(fitted), int(groups.max(initial=-1)) + 1)
            known = cluster_values(cells, groups, count)
            np.copyto(known[: len(fitted)], fitted, where=~np.isnan(fitted))
            values[:, columns] = np.where(np.isnan(cells), known[groups], cells)
        return replace(query, values=values)

    def trait_sources(self, query: Query) -> np.ndarray:
        """Return, for each gap, the gap whose fill it takes: one a cluster, if it is of a trait."""
        clusters, (rows, columns) = self.model.clusters, np.nonzero(np.isnan(query.values))
        sources = np.arange(len(rows))
        if clusters is not None and query.groups is not None:
            for grouping, groups in zip(clusters.groupings, query.groups.T, strict=True):
                own = np.flatnonzero(np.isin(columns, grouping.traits.columns))
                keys = groups[rows[own]] * query.values.shape[1] + columns[own]
                _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
                sources[own] = own[firsts[which]]
        return sources


def _n_packs(packs: Packs) -> int:
    return len(packs.constants if isinstance(packs, Mixture) else packs.chosen)


def _n_terms(packs: Packs) -> int:
    return _n_packs(packs) * (packs.constants.shape[1] if isinstance(packs, Mixture) else 1)


def _means(
    packs: Packs, effects: dict[int, Floats] | None, model: TableModel, query: Query, number: int
) -> Floats:
    return gaps_of(model, query).means(packs, effects)


def _intervals(
    packs: Packs, probabilities: Floats, model: TableModel, query: Query, number: int
) -> Floats:
    return gaps_of(model, query).intervals(packs, probabilities)


def _draws(
    products: Sequence[Products],
    packs: Packs,
    n_draws: int,
    turn: int,
    seed: int,
    model: TableModel,
    query: Query,
    number: int,
) -> Floats:
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))
    gaps: Gaps = MixtureGaps(model, query, products=products) if products else gaps_of(model, query)
    return gaps.draws(packs, 1, turn, rng, common=False)[:n_draws]


def _common_draws(
    packs: Packs, n_repeats: int, model: TableModel, query: Query, number: int
) -> Floats:
    return gaps_of(model, query).draws(packs, n_repeats, 0, np.random.default_rng(0), common=True)


def _log_densities(model: TableModel, packs: Packs, query: Query, number: int) -> Floats:
    return gaps_of(model, query, scoring=True).log_densities(packs)
