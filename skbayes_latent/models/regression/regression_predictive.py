"""A fitted regression's draws, and what they say of new rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.columns.scales import Scales, column_scale, join_scales
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import row_blocks
from skbayes_latent.models.predictive import marginals
from skbayes_latent.models.predictive.predictive import Predictive, map_blocks
from skbayes_latent.models.regression import outcome
from skbayes_latent.models.regression.regression import add_outcome, n_predictor_draws
from skbayes_latent.models.simd.lanes import WIDTH, lane_zeros, pack, unpack
from skbayes_latent.models.table.mixture import Mixture, as_mixture


class Kept(NamedTuple):
    """The thinned draws that serve predictions, packed in lanes, on the model's scale."""

    constants: Floats
    means: Floats
    precisions: Floats
    corrections: Floats
    """The four above are the predictors' Gaussian, as a `Mixture`."""
    lines: Floats
    """(pack, line, p + 2). The first line of a pack was drawn with its Gaussian."""


def keep(draws: Draws, encoding: Encoding, n_rows: int) -> Kept:
    size = encoding.n_dimensions
    lines = np.concatenate(draws["line"])
    gaussians = np.concatenate(draws["gaussian"].swapaxes(0, 1))
    n_kept = n_predictor_draws(n_rows, size)
    gaussians = gaussians[np.linspace(0, len(gaussians) - 1, n_kept).round().astype(int)]
    mixture = as_mixture(*one_gaussian.parameters_of(gaussians, size), encoding.levels)

    # Wide tables can keep few Gaussians, yet their lines are the least certain.
    n_lines = max(1, int(np.clip(2000 * size // n_rows, 0, 256)) // n_kept)
    others = lines[np.linspace(0, len(lines) - 1, n_kept * (n_lines - 1)).astype(int)]
    chosen = np.concatenate([gaussians[:, -size - 2 :], others])
    # Centred on all the draws, so that complete rows are predicted by `coef_` exactly.
    chosen[:, :-1] += lines[:, :-1].mean(axis=0) - chosen[:, :-1].mean(axis=0)
    return Kept(*map(pack, [*mixture, chosen.reshape(n_lines, n_kept, -1).swapaxes(0, 1)]))


@dataclass(frozen=True)
class OutcomePredictive:
    """Predictions of standardised y."""

    encoding: Encoding
    kept: Kept
    n_jobs: int | None

    def means(self, table: Floats) -> Floats:
        """Return the means. Complete rows need only the mean line, and one product."""
        line, result = self.kept.lines.mean(axis=(0, 1, 3)), np.empty(len(table))
        for block in row_blocks(len(table), len(line)):
            rows = self.encoding.encode(table[block]).rows
            result[block] = np.vecdot(rows, line[:-2]) + line[-2]
        incomplete = np.flatnonzero(np.isnan(result))
        result[incomplete] = self._map(self._moments, 2, table, incomplete)[0]
        return result

    def moments(self, table: Floats) -> Floats:
        """Return the mean and the standard deviation, shaped (2, row)."""
        return self._map(self._moments, 2, table, np.arange(len(table)))

    def quantiles(self, table: Floats, probabilities: tuple[float, ...]) -> Floats:
        function = partial(self._quantiles, np.array(probabilities, dtype=float))
        return self._map(function, len(probabilities), table, np.arange(len(table)))

    def _map(self, function: Any, n_results: int, table: Floats, rows: np.ndarray) -> Floats:
        result = np.empty((n_results, len(table)))
        cost = max(1, self.kept.lines.shape[0] * self.kept.lines.shape[1] // 4)
        for block, values in map_blocks(function, table, rows, cost, self.n_jobs):
            result[:, block] = values
        return result[:, rows]

    def _terms(self, table: Floats) -> tuple[Floats, Floats]:
        batch, kept = self.encoding.encode(table), self.kept
        centres, deviations = (lane_zeros(len(table), *kept.lines.shape[:2]) for _ in range(2))
        outcome.predict(
            batch.rows, batch.most_gaps, kept.means[:, 0], kept.precisions[:, 0], kept.lines,
            centres, deviations,
        )  # fmt: skip
        return centres.reshape(len(table), -1, WIDTH), deviations.reshape(len(table), -1, WIDTH)

    def _moments(self, table: Floats, number: int) -> Floats:
        centres, deviations = (each.reshape(len(table), -1) for each in self._terms(table))
        mean = centres.mean(axis=1)
        centres -= mean[:, None]
        squares = np.vecdot(centres, centres) + np.vecdot(deviations, deviations)
        return np.array([mean, np.sqrt(squares / centres.shape[1])])

    def _quantiles(self, probabilities: Floats, table: Floats, number: int) -> Floats:
        centres, deviations = self._terms(table)
        weights, owners = np.ones_like(centres[:1]), np.zeros(len(table), dtype=np.intp)
        bounds = np.tile([-np.inf, np.inf], (len(table), 1))
        return marginals.quantiles(
            weights, centres, deviations, owners, bounds, probabilities, ndtri(probabilities)
        )

    def predictors(self) -> Predictive:
        """Return the model of the predictors alone."""
        return Predictive(self.encoding, Mixture(*self.kept[:4]), self.n_jobs)

    def with_outcome(self, n_columns: int) -> Predictive:
        """Return the model of a table that has standardised y after its `n_columns`."""
        kept, encoding = self.kept, self.encoding
        means, precisions = add_outcome(
            unpack(kept.means)[:, 0], unpack(kept.precisions)[:, 0], unpack(kept.lines)[:, 0]
        )
        packs = Mixture(
            kept.constants, pack(means[:, None]), pack(precisions[:, None]), kept.corrections
        )
        identity = join_scales([column_scale(np.array([-1.0, 0.0, 1.0]), np.ones(3), bend=False)])
        scales = Scales(*map(np.concatenate, zip(encoding.scales, identity, strict=True)))
        extended = encoding._replace(
            numeric=np.append(encoding.numeric, n_columns),
            tame=np.vstack([encoding.tame, [-np.inf, np.inf]]),
            scales=scales,
        )
        return Predictive(extended, packs, self.n_jobs)
