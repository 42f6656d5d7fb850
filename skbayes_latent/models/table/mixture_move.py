"""The table's move, a walker at a time: a Gibbs sweep over the rows, and then the parameters."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from scipy.special import chdtri

from skbayes_latent._typing import Draws, Floats, Integers
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.conjugate import VARIANCE_FLOOR
from skbayes_latent.models.gaussian.one_gaussian import Gaussian
from skbayes_latent.models.gaussian.pilot import Pilot
from skbayes_latent.models.simd.lanes import pack
from skbayes_latent.models.table import components, product_choice, starts
from skbayes_latent.models.table.blocks import draw_in_blocks
from skbayes_latent.models.table.components import N_OUTLIER_COMPONENTS, Overall
from skbayes_latent.models.table.mixture import Mixture, as_mixture, count_rows
from skbayes_latent.models.table.move import Encoded, State, TableMove
from skbayes_latent.models.table.products import Products

CONCENTRATION, OUTLIER_CONCENTRATION = 4.0, 0.2
"""The weights' Dirichlet prior. It keeps learned components many and local, and outliers few.
Much more would have components straddle a cell that is empty, and draw it."""
FAR_CHANCE = 1e-12
"""A row starts as an outlier if the overall Gaussian gives so far a row this chance."""
PRODUCT_SWEEPS = 8
"""Products join a walker for this many last sweeps, once its components have found their rows."""
TIE_VARIANCE = 1e-4
"""The least that a component has in a dimension with point masses."""


class MixtureMove(TableMove):
    """One component is the overall Gaussian itself. More are followed by two for outliers."""

    waiting: list[Products]
    products: list[Products]
    """Each walker's, once its closing sweeps have begun. Until then they are `waiting`."""

    def __init__(self, table: Encoded, n_components: int, n_sweeps: float, n_factors: int) -> None:
        # Where no components follow an interaction too, the products have further to go.
        closing = PRODUCT_SWEEPS * (2 if n_components == 1 else 1) * bool(n_factors)
        super().__init__(table, n_sweeps, closing)
        self.n_components, self.n_factors, size = n_components, n_factors, self.size
        encoding, first_number = table.encoding, self.levels.n_dimensions
        self.noise = np.full(size, VARIANCE_FLOOR)
        self.noise[table.first : first_number] += components.EMBEDDING_FLOOR
        has_ties = table.has_ties & ~encoding.relations.involved
        self.noise[first_number + np.flatnonzero(has_ties)] += TIE_VARIANCE
        self.concentrations = np.repeat(
            [CONCENTRATION, OUTLIER_CONCENTRATION],
            [n_components, N_OUTLIER_COMPONENTS * (n_components > 1)],
        )
        total = len(self.concentrations)
        self.layout = one_gaussian.gaussian_layout(
            size,
            component_excess=(1,),
            component_scale=(size, size),
            constants=(total,),
            means=(total, size),
            precisions=(total, size, size),
            corrections=(total, len(self.levels.values)),
            coef=(product_choice.MOST_RESPONSES, n_factors * (n_factors + 1) // 2),
            labels=(len(table.batch),),
            entries=(table.batch.n_gaps,),
        )

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        pilot, positions = self.run_pilot(rng), self.layout.zeros(n_walkers)
        parts, self.products, self.waiting = self.layout.split(positions), [], []
        _from_lanes(pilot.gaussian, parts)
        self._take_rows(parts, pilot)
        if self.censored.rows:  # Else a component would take the cells on their bounds, and stay.
            for _ in range(self.censored.n_sweeps):
                gaussians = as_mixture(parts.mean, parts.precision, self.levels)
                own = self._sweep(parts, gaussians, rng)
                self.draw_overall(parts, _about_zero(own, gaussians.means), rng)
        if self.n_factors:
            evidence = product_choice.find_evidence(
                pilot, self.table, is_mixture=self.n_components > 1
            )
            self.waiting = [
                product_choice.pick_products(
                    evidence, pilot.completed(walker), self.table, self.n_factors, rng
                )
                for walker in range(n_walkers)
            ]
        moments = [self._start_components(parts, walker, rng) for walker in range(n_walkers)]
        self.draw_components(parts, np.array(moments), rng)
        return positions

    def _take_rows(self, parts: SimpleNamespace, pilot: Pilot) -> None:
        """Take a new batch's first completions."""
        self.censored = self.table.censoring.on(self.batch)
        parts.entries[:, : self.batch.n_gaps] = pilot.entries.T[: len(parts.entries)]
        if self.n_factors:
            self.reference = self.batch.completed(pilot.entries.mean(axis=1))

    def _start_components(
        self, parts: SimpleNamespace, walker: int, rng: np.random.Generator
    ) -> Floats:
        """Cut a walker's rows by k-means, and return the components' moments."""
        rows, first = self.batch.completed(parts.entries[walker]), self.table.first
        means, precision = parts.means[walker], parts.precision[walker]
        slopes = np.linalg.solve(precision[first:, first:], precision[first:, :first])
        labels, means[: self.n_components, first:] = starts.k_means(
            rows[:, first:] + rows[:, :first] @ slopes.T, self.n_components, rng
        )
        if self.n_components > 1:  # A typo that started in a small component would take it over.
            offsets = rows - parts.mean[walker]
            is_far = np.vecdot(offsets @ precision, offsets) > chdtri(self.size, FAR_CHANCE)
            labels[is_far] = self.n_components + 1
        parts.labels[walker, : len(rows)], moments = labels, count_rows(rows, labels, means)
        within = moments[: self.n_components].sum(axis=0)[1:, 1:] / len(rows) + np.diag(self.noise)
        parts.component_excess[walker] = excess = max(self.size, one_gaussian.LEAST_EXCESS)
        parts.component_scale[walker] = (self.size + excess) * within
        return moments

    def next_stage(self, positions: Floats) -> bool:
        """Start the new rows from the overall Gaussian, in their nearest component's block."""
        if not super().next_stage(positions):
            return False
        parts = self.layout.split(positions)
        self._take_rows(parts, Pilot.of(self.batch, _in_lanes(parts), self.rng))
        for labels, means in zip(parts.labels, parts.means[:, : self.n_components], strict=True):
            labels[: len(self.batch)] = starts.nearest(self.batch.rows, means, np.ones(self.size))
        return True

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        parts, self.positions = self.layout.split(positions), positions
        if self.is_closing:
            self.products = self.waiting
        self.draw_parameters(parts, self._sweep(parts, _mixture(parts), rng), rng)

    def _sweep(self, parts: SimpleNamespace, mixtures: Mixture, rng: np.random.Generator) -> Floats:
        """Draw the rows, and return the components' moments."""
        walkers = range(len(parts.labels))
        return np.array([self._draw_rows(parts, w, mixtures.at(w), rng) for w in walkers])

    def draw_parameters(
        self, parts: SimpleNamespace, moments: Floats, rng: np.random.Generator
    ) -> None:
        """`moments` are the components', about their means."""
        self.draw_overall(parts, _about_zero(moments, parts.means), rng)
        self.draw_components(parts, moments, rng)

    def draw_overall(
        self, parts: SimpleNamespace, moments: Floats, rng: np.random.Generator
    ) -> None:
        self.moments, gaussian = moments, _in_lanes(parts)
        one_gaussian.update_gaussian(gaussian, pack(moments)[0], self.limit, rng)
        _from_lanes(gaussian, parts)

    def _draw_rows(
        self, parts: SimpleNamespace, walker: int, mixture: Mixture, rng: np.random.Generator
    ) -> Floats:
        """Draw each row's component, gaps and censored cells, and then the products."""
        rows, labels = self._rows(parts, walker)
        net, censored = rows, self.censored.dimensions
        draw = partial(draw_in_blocks, self.censored.held, labels, mixture, rng)
        if self.products:
            own = self._own_products(parts, walker)
            net = own.move_rows(self.batch, self.reference, rows, labels, mixture, draw, rng)
        else:
            labels = draw(rows)
        self.censored.draw(net, labels, mixture, rng)
        rows[:, censored] = net[:, censored]
        parts.labels[walker, : len(rows)] = labels
        parts.entries[walker, : self.batch.n_gaps] = rows.take(self.batch.gap_places)
        if self.products:
            own.draw(rows, net, labels, mixture, rng)
        return count_rows(net, labels, mixture.means)

    def _rows(self, parts: SimpleNamespace, walker: int) -> tuple[Floats, Integers]:
        labels = parts.labels[walker, : len(self.batch)].astype(np.intp)
        return self.batch.completed(parts.entries[walker]), labels

    def draw_components(
        self, parts: SimpleNamespace, moments: Floats, rng: np.random.Generator
    ) -> None:
        """Draw the covariances given the means, then the means, and then the weights."""
        every, count, first = _mixture(parts), self.n_components, self.table.first
        if count == 1:
            one = as_mixture(parts.mean, parts.precision, self.levels)
            for target, source in zip(every, one, strict=True):
                target[:] = source
            return
        overall = Overall(parts.mean, parts.precision, first)
        counts, sums = moments[:, :count, 0, 0].copy(), moments[:, :count, 0, 1:]
        scatters = moments[:, :count, 1:, 1:].copy()
        np.einsum("wkii->wki", scatters)[:] += self.noise * counts[..., None]
        shared, every.precisions[:, count:], every.constants[:, count:] = components.split_overall(
            overall, self.levels.n_dimensions
        )
        for w in range(len(counts)):
            components.draw_precisions(
                scatters[w], counts[w], Overall(parts.mean[w], parts.precision[w], first),
                self.size + parts.excess[w, 0], parts.component_excess[w],
                parts.component_scale[w], every.precisions[w], every.constants[w], rng,
            )  # fmt: skip
        every.precisions[..., :first, :first] += shared[:, None]

        means, every.means[:, count:] = every.means[:, :count], parts.mean[:, None]
        sums[..., :first] += counts[..., None] * (means - parts.mean[:, None])[..., :first]
        means[..., :first] = parts.mean[:, None, :first]
        means[..., first:] = components.draw_means(
            every.precisions[:, :count], counts, sums, means, overall, rng
        )
        every.corrections[:] = components.level_corrections(self.levels, first, *every[1:3])
        weights = rng.standard_gamma(moments[..., 0, 0] + self.concentrations) + 1e-30
        every.constants[:] += np.log(weights / weights.sum(axis=1, keepdims=True))
        every.constants[:] += 0.5 * np.linalg.slogdet(shared)[1][:, None]

    def summarise(self, positions: Floats) -> Floats:
        if self.products:  # Walkers' net rows differ by their products, and their rows do not.
            every = (self.batch.completed(each) for each in self.layout.split(positions).entries)
            labels, origin = np.zeros(len(self.batch), dtype=np.intp), np.zeros((1, self.size))
            self.moments = np.concatenate([count_rows(rows, labels, origin) for rows in every])
        return super().summarise(positions)

    def record(self, positions: Floats) -> Draws:
        return _mixture(self.layout.split(positions))._asdict()

    def state(self, walker: int) -> State:
        parts = self.layout.split(self.positions)
        (rows, labels), mixture = self._rows(parts, walker), _mixture(parts).at(walker)
        if not self.products:
            return State(rows, np.broadcast_to(0.0, rows.shape), labels, mixture)
        own, offsets = self._own_products(parts, walker), np.zeros_like(rows)
        offsets[:, own.responses] = own.offsets(rows)
        return State(rows, offsets, labels, mixture, own)

    def _own_products(self, parts: SimpleNamespace, walker: int) -> Products:
        return self.products[walker]._replace(coef=parts.coef[walker])


def _mixture(parts: SimpleNamespace) -> Mixture:
    return Mixture(parts.constants, parts.means, parts.precisions, parts.corrections)


def _in_lanes(parts: SimpleNamespace) -> Gaussian:
    """Return a copy of the walkers' overall Gaussians."""
    return Gaussian(*(pack(each)[0] for each in Gaussian.within(parts)))


def _from_lanes(gaussian: Gaussian, parts: SimpleNamespace) -> None:
    for target, source in zip(Gaussian.within(parts), gaussian, strict=True):
        target[:] = np.moveaxis(source, -1, 0)[: len(target)]


def _about_zero(moments: Floats, means: Floats) -> Floats:
    """Add up the moments that components have about their `means`."""
    shifts = np.concatenate([np.zeros_like(moments[..., 0, :1]), means], axis=-1)
    cross = shifts.mT @ (moments[..., 0] + 0.5 * moments[..., 0, :1] * shifts)
    return moments.sum(axis=1) + cross + cross.mT
