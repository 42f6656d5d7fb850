"""Interactions: a few dimensions of a row lean on products of others.

    row - offsets(row) ~ mixture,   offsets(row)[r] = sum of c[r, i, j] row[i] row[j]

Each walker picks its own *responses* r and *factors* i and j. A response is a factor only of those
before it, so the map has a Jacobian of one. Every product of the factors has a coefficient. Its
prior is Cauchy, and about as wide as its standard error: a clear interaction stays whole, and a
faint one keeps about half its size even where no test could find it.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from skbayes_latent._typing import Booleans, Floats, Integers, Singles
from skbayes_latent.models.gaussian.batches import Batch, row_blocks
from skbayes_latent.models.sampling.metropolis import accepted
from skbayes_latent.models.simd.compiler import inner, kernel
from skbayes_latent.models.simd.lane_math import total
from skbayes_latent.models.simd.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    lane,
    lane_zeros,
    spread,
    view,
    with_lane,
)
from skbayes_latent.models.table.mixture import Mixture, gradients

OVERRELAXATION = 0.8
"""Coefficients and gaps hold each other in place, so a draw is thrown this far past its mean."""


class Products(NamedTuple):
    """One walker's. Its terms are the products of (1, factors), pair by pair."""

    responses: Integers
    factors: Integers
    basis: Floats
    """(product, term): each product less its regression on its factors, scaled to its prior"""
    families: Integers
    """(product): those of one pair of columns share the scale of their prior"""
    allowed: Booleans
    """(response, product)"""
    coef: Floats
    """(response, product)"""

    def _forms(self) -> Floats:
        """Return the offsets' coefficients, shaped (term, lane), with the responses in lanes."""
        forms = np.zeros((self.basis.shape[1], WIDTH))
        forms[:, : len(self.responses)] = (self.coef @ self.basis).T
        return forms

    def offsets(self, rows: Floats) -> Floats:
        """Return those of completed rows, shaped (row, response)."""
        forms, blocks = (self.coef @ self.basis).astype(np.float32), self._blocks(rows)
        found = np.hstack([forms @ product_terms(rows[b], self.factors) for b in blocks])
        return found.T.astype(float, order="C")

    def _blocks(self, rows: Floats) -> list[slice]:
        return row_blocks(len(rows), self.basis.shape[1])

    def weigh(
        self,
        rows: Floats,
        assumed: Floats,
        is_free: Booleans,
        labels: Integers,
        mixture: Mixture,
        *,
        are_net: bool,
    ) -> tuple[Floats, Floats]:
        """Return the log importance weights of rows whose gaps were drawn at `assumed` offsets,
        and their true offsets.

        Responses that `is_free` marks are gaps, and need no assumption. If they `are_net` of their
        offsets, they get them here, in place.
        """
        pulls, offsets = lane_zeros(*mixture.means.shape), np.empty_like(assumed)
        pulls[..., : len(self.responses)] = mixture.precisions[:, :, self.responses]
        weights = _weigh(
            rows, assumed, is_free, are_net, labels, mixture.means, pulls, self.responses,
            self.factors, self._forms(), offsets,
        )  # fmt: skip
        return weights, offsets

    def move_rows(
        self,
        batch: Batch,
        reference: Floats,
        rows: Floats,
        labels: Integers,
        mixture: Mixture,
        draw: Callable[[Floats], Integers],
        rng: np.random.Generator,
    ) -> Floats:
        """Let `draw` propose gaps and labels at the offsets of the `reference` rows, and accept
        them by Metropolis. Change `rows` and `labels` in place; return the rows less their offsets.
        """
        is_free = np.isnan(batch.rows).take(self.responses, axis=1)
        assumed, proposed = self.offsets(reference), rows.copy()
        proposed[:, self.responses] -= assumed
        new_labels = draw(proposed)
        for place, response in enumerate(self.responses):
            np.copyto(proposed[:, response], rows[:, response], where=~is_free[:, place])
        old, offsets = self.weigh(rows, assumed, is_free, labels, mixture, are_net=False)
        new, new_offsets = self.weigh(proposed, assumed, is_free, new_labels, mixture, are_net=True)
        moved = np.flatnonzero(accepted(new - old, rng))
        rows[moved], labels[moved] = proposed[moved], new_labels[moved]
        offsets[moved], net = new_offsets[moved], rows.copy()
        net[:, self.responses] -= offsets
        return net

    def draw(
        self,
        rows: Floats,
        net: Floats,
        labels: Integers,
        mixture: Mixture,
        rng: np.random.Generator,
    ) -> None:
        """Draw the `coef` of the first response and of one other, in place.

        `net` holds the `rows` less their offsets, and is kept so.
        """
        blocks = self._blocks(rows)
        terms_of = lru_cache(1)(lambda number: product_terms(rows[blocks[number]], self.factors))
        for place in (0, rng.integers(1, len(self.responses))):
            response, allowed = self.responses[place], self.allowed[place]
            basis, old, own = self.basis[allowed], self.coef[place, allowed], self.families[allowed]
            if not len(old):
                continue
            roots = np.sqrt(mixture.precisions[:, response, response], dtype=np.float32)[labels]
            pulls = (gradients(net, labels, mixture, response) / roots).astype(np.float32)
            gram, linear = np.zeros((basis.shape[1],) * 2), np.zeros(basis.shape[1])
            for number, block in enumerate(blocks):
                terms = terms_of(number) * roots[block]
                gram += terms @ terms.T
                linear += terms @ pulls[block]

            width = np.sum(roots**-2, dtype=float) / len(rows) ** 2
            squares = width + np.bincount(own, old**2)
            penalties = (rng.chisquare(1 + np.bincount(own)) / squares)[own]
            precision = basis @ gram @ basis.T
            # Rounding in float32 must not leave it indefinite.
            root = np.linalg.cholesky(
                precision + np.diag(penalties + 1e-5 * basis**2 @ gram.diagonal())
            )
            linear = (1 + OVERRELAXATION) * (basis @ linear - penalties * old)
            linear += np.sqrt(1 - OVERRELAXATION**2) * root @ rng.standard_normal(len(old))
            step = cho_solve((root, True), linear, check_finite=False)
            self.coef[place, allowed] += step
            for number, block in enumerate(blocks):
                net[block, response] -= (step @ basis).astype(np.float32) @ terms_of(number)


def product_terms(rows: Floats, factors: Integers) -> Singles:
    """Return the products of (1, factors), shaped (term, row)."""
    size = len(factors) + 1
    values = np.ones((size, len(rows)), dtype=np.float32)
    values[1:], terms = rows.T[factors], np.empty((size * (size + 1) // 2, len(rows)), np.float32)
    for i in range(size):
        np.multiply(values[: i + 1], values[i], out=terms[i * (i + 1) // 2 :][: i + 1])
    return terms


@inner
def _evaluate(row: Floats, factors: Integers, forms: LaneArray, values: Floats) -> Lanes:
    result, term = forms[0], 1
    for i in range(len(factors)):
        values[i], entry = row[factors[i]], forms[term]
        for j in range(i + 1):
            entry += forms[term + 1 + j] * values[j]
        result, term = result + entry * values[i], term + i + 2
    return result


@kernel
def _weigh(
    rows: Floats,
    assumed: Floats,
    is_free: Booleans,
    are_net: bool,
    labels: Integers,
    means: Floats,
    all_pulls: Floats,
    responses: Integers,
    factors: Integers,
    all_forms: Floats,
    found: Floats,
) -> Floats:
    result, values = np.empty(len(rows)), np.empty(len(factors))
    pulls, forms = view(all_pulls), view(all_forms)
    for n in range(len(rows)):
        row, k, gradient, change = rows[n], labels[n], spread(0.0), spread(0.0)
        offsets = _evaluate(row, factors, forms, values)
        for r in range(len(responses) - 1, -1, -1):
            if are_net and is_free[n, r]:
                row[responses[r]] += lane(offsets, r)
                if r > 0:
                    offsets = _evaluate(row, factors, forms, values)
            found[n, r] = lane(offsets, r)
            error = 0.0 if is_free[n, r] else found[n, r] - assumed[n, r]
            change = with_lane(change, error, r)
            gradient -= pulls[k, responses[r]] * (found[n, r] - 0.5 * error)
        for j in range(len(row)):
            gradient += pulls[k, j] * (row[j] - means[k, j])
        result[n] = total(change * gradient)
    return result
