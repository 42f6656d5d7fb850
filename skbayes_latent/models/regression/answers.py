"""What a fitted regression says of new rows: y, over draws of its parameters and of their gaps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.outcomes.base import Outcome
from skbayes_latent.models.outcomes.logistic import Logistic
from skbayes_latent.models.outcomes.noise import NoiseShape, sizes
from skbayes_latent.models.outcomes.normal import Normal
from skbayes_latent.models.predictive import marginals
from skbayes_latent.models.predictive.blocks import Query, cut_blocks, map_blocks
from skbayes_latent.models.predictive.conditioning import Terms
from skbayes_latent.models.predictive.gaps import stratified_scores
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.regression.designs import PlainDesign
from skbayes_latent.models.regression.extras import Extended
from skbayes_latent.models.regression.formulas import FormulaDesign
from skbayes_latent.models.regression.matrix import ModelMatrix, Standard, refuse_undefined
from skbayes_latent.models.regression.problem import split_effects
from skbayes_latent.models.simd.lanes import WIDTH

KEPT_DRAWS = 128
"""The draws that predictions use."""


def recentred(kept: Floats, every: Floats) -> Floats:
    """Shift some draws to the mean of them all."""
    return kept + every.mean(axis=0) - kept.mean(axis=0)


class Regression(NamedTuple):
    """The thinned draws that serve predictions, on the standardised scale."""

    design: PlainDesign | FormulaDesign | Extended
    standard: Standard
    shape: NoiseShape | None
    """None for classes."""
    coef: Floats
    """(draw, output, column)"""
    noise: Floats
    roots: Floats
    """(draw, grouping, effect, effect): see `random_effects`"""
    levels: Floats
    """(draw, output, all effects): perhaps of fewer draws, which then repeat"""
    counts: Integers
    """(grouping): its clusters"""
    slopes: Integers
    """The matrix's columns that have random slopes."""

    @property
    def outcome(self) -> Outcome:
        return Logistic(self.coef.shape[1] + 1) if self.shape is None else Normal(self.shape)

    def effects(self, groups: Integers, draws: Integers | None) -> Floats:
        """Return the sum of each row's clusters' effects, shaped (draw, output, effect, row).

        Those of a new cluster have the population's spread. Without `draws`, return the mean.
        """
        (n_draws, n_groupings, size, _), n_outputs = self.roots.shape, self.coef.shape[1]
        if draws is None:
            levels = self.levels.mean(axis=0, keepdims=True, dtype=float)
            new = np.zeros((1, n_groupings, size, n_outputs))
        else:
            scores = stratified_scores(
                self.roots[0, ..., 0].size * n_outputs, n_draws, np.random.default_rng(0)
            )
            new = (self.roots @ scores.T.reshape(n_draws, n_groupings, size, n_outputs))[draws]
            levels = self.levels
        result = np.zeros((len(new), n_outputs, size, len(groups)))
        for k, own in enumerate(split_effects(levels, self.counts, size)):
            known = own[..., np.minimum(groups[:, k], self.counts[k] - 1)]
            known = known if draws is None else known[draws % len(known)]
            result += np.where(groups[:, k] < self.counts[k], known, new[:, k].mT[..., None])
        return result


class Spread(NamedTuple):
    """Each row's y as a mixture of normals. The arrays are shaped (row, term)."""

    weights: Floats
    centres: Floats
    deviations: Floats

    def moments(self) -> Floats:
        """Return the mean and the standard deviation."""
        weights = self.weights / self.weights.sum(axis=1, keepdims=True)
        mean = np.vecdot(weights, self.centres)
        squares = (self.centres - mean[:, None]) ** 2 + self.deviations**2
        return np.array([mean, np.sqrt(np.vecdot(weights, squares))])

    def quantiles(self, probabilities: Floats) -> Floats:
        n_rows, n_terms = self.centres.shape[0], self.centres.shape[1] // WIDTH
        rows, bounds = np.arange(n_rows), np.tile([-np.inf, np.inf], (n_rows, 1))
        arrays = (np.ascontiguousarray(each).reshape(n_rows, n_terms, WIDTH) for each in self)
        terms = Terms(np.full(n_rows, n_terms), np.zeros((0, 0), dtype=np.intp), *arrays)
        cells = marginals.Cells(rows, rows, rows, bounds)
        return marginals.quantiles(terms, cells, probabilities, ndtri(probabilities))


def _of_block(function: Callable[[Query], Floats], query: Query, number: int) -> Floats:
    return function(query)


@dataclass(frozen=True)
class Answers:
    """Predictions of standardised y, or of classes."""

    fit: Regression
    table: Predictive
    n_jobs: int | None

    def _map(
        self, method: Callable[..., Floats], n_results: int, query: Query, *more: Any
    ) -> Floats:
        """Return a `method` of all rows, shaped (result, row), a block at a time."""
        (table, query), result = self.table.seeing(query, 0), np.empty((n_results, len(query)))
        function = partial(method, replace(self, table=table), *more)
        cost = len(self.fit.coef) // WIDTH * self.fit.coef.shape[1]
        blocks = cut_blocks(query, np.arange(len(query)), cost)
        for rows, values in map_blocks(partial(_of_block, function), query, blocks, self.n_jobs):
            result[:, rows] = values
        return result

    def _linear(self, query: Query) -> tuple[Floats, Floats]:
        """Return linear predictors (draw, output, row), and weights that drop undefined draws.

        If the noise is uneven, the log of its size is a last output.
        """
        fit, coef = self.fit, self.fit.coef
        if fit.shape and not fit.shape.is_normal:
            coef = np.concatenate([coef, np.broadcast_to(fit.shape.slopes, coef.shape)], axis=1)
        matrix = ModelMatrix(fit.design, fit.standard, query.values)
        entries = np.zeros((len(coef), 0))
        if len(matrix.cells.rows):
            entries = matrix.entries(self.table.common_draws(query, len(coef)))
        with np.errstate(invalid="ignore", over="ignore"):
            linear = matrix.times(entries, coef)
            if query.groups is not None:
                effects = fit.effects(query.groups, np.arange(len(linear)))
                own = linear[:, : fit.coef.shape[1]]
                own += effects[:, :, 0]
                for place, column in enumerate(fit.slopes, 1):
                    own += effects[:, :, place] * matrix.column(entries, column)
        is_defined = np.asarray(np.isfinite(linear).all(axis=1))
        for row in np.flatnonzero(~is_defined.any(axis=0)):
            refuse_undefined(matrix, entries, row)
        return np.where(is_defined[:, None], linear, 0.0), is_defined.astype(float)

    def _spread(self, query: Query) -> Spread:
        (linear, weights), shape = self._linear(query), self.fit.shape
        assert shape is not None
        noises = (self.fit.noise * sizes(linear[:, 1:].sum(axis=1))).T[..., None]
        centres = shape.centres - shape.weights @ shape.centres
        centres = linear[:, 0].T[..., None] + noises * centres
        fields = weights.T[..., None] * shape.weights, centres, noises * shape.deviations
        return Spread(*(each.reshape(len(query), -1) for each in fields))

    def _moments(self, query: Query) -> Floats:
        return self._spread(query).moments()

    def _quantiles(self, probabilities: Floats, query: Query) -> Floats:
        return self._spread(query).quantiles(probabilities)

    @property
    def _needs_no_draws(self) -> bool:
        return isinstance(self.fit.design, PlainDesign) and not len(self.fit.slopes)

    def means(self, query: Query) -> Floats:
        """Plain columns need no draws: the mean of y follows from those of the gaps."""
        fit, design = self.fit, self.fit.design
        if not self._needs_no_draws:
            return self._map(Answers._moments, 2, query)[0]
        assert isinstance(design, PlainDesign)
        standard, coef = fit.standard, fit.coef.mean(axis=(0, 1))
        raw = np.zeros(len(design.columns))
        raw[standard.terms] = coef[int(standard.intercept) :] / standard.units
        effects, values = design.effects(raw), query.values.astype(float)
        missing = np.isnan(values)
        for column, effect in effects.items():
            values[:, column] = effect[np.nan_to_num(values[:, column]).astype(np.intp)]
        is_read = missing[:, design.columns].any(axis=1) | (query.groups is not None)
        values[missing], rows = 0.0, np.flatnonzero(is_read)
        values[missing & is_read[:, None]] = self.table.means(
            query.take(rows), self.n_jobs, effects
        )
        slopes, origins = np.zeros((2, values.shape[1]))
        is_number = np.isnan(design.levels)
        slopes[design.columns], own = np.where(is_number, raw, 1.0), is_number[standard.terms]
        origins[design.columns[standard.terms[own]]] = standard.origins[own]
        base = coef[0] * standard.intercept - raw[standard.terms[~own]] @ standard.origins[~own]
        result = base + np.vecdot(values - origins, slopes)
        if query.groups is not None:
            result += fit.effects(query.groups, None)[0, 0, 0]
        return result

    def moments(self, query: Query) -> Floats:
        """Return the mean and the standard deviation, shaped (2, row)."""
        result = self._map(Answers._moments, 2, query)
        if self._needs_no_draws:
            result[0] = self.means(query)
        return result

    def quantiles(self, query: Query, probabilities: tuple[float, ...]) -> Floats:
        levels = np.array(probabilities, dtype=float)
        return self._map(Answers._quantiles, len(levels), query, levels)

    def _shares(self, levels: tuple[float, ...], query: Query) -> Floats:
        linear, weights = self._linear(query)
        shares = Logistic(linear.shape[1] + 1).probabilities(linear)
        if not levels:
            by_row = np.ascontiguousarray((shares * weights[:, None]).T)
            return by_row.sum(axis=2).T / weights.sum(axis=0)
        weights = np.broadcast_to(weights[:, None], shares.shape)
        quantiles = np.quantile(shares, levels, axis=0, weights=weights, method="inverted_cdf")
        return np.concatenate(quantiles)

    def probabilities(self, query: Query, levels: tuple[float, ...] = ()) -> Floats:
        """Return each class's mean probability, or its quantiles, shaped (answer, row, class)."""
        shape = (len(levels) or 1, self.fit.coef.shape[1] + 1)
        result = self._map(Answers._shares, shape[0] * shape[1], query, levels)
        return result.reshape(*shape, -1).swapaxes(1, 2)
