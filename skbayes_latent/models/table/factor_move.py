"""The Gibbs sweep of the factor model: see `docs/models/wide-tables.md` for its equations."""

from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Draws, Floats, Integers
from skbayes_latent.models.gaussian.factors import Factors
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.sampling.warmup import Settling
from skbayes_latent.models.table.factor_start import NOISE_FLOOR

NOISE_SHAPE = 2.0
"""Of the noise's inverse gamma prior, whose scale is learned: it weighs as four rows."""
REACH_SHAPE = 3.0
"""Of the prior of a dimension's reach, which makes its loadings a t of six degrees."""
STRENGTH_SHAPE, STRENGTH_SCALE = 0.5, 1e-4
"""Of the prior of a factor's strength. Thousands of loadings outweigh it."""


class FactorMove(Settling):
    judged = slice(-2, None)  # Among thousands of dimensions, some would drift by chance.

    def __init__(
        self, rows: Floats, first: Factors, scores: Floats, n_sweeps: float, traced: Integers
    ) -> None:
        self.rows, self.first, self.first_scores, self.traced = rows, first, scores, traced
        size, n_factors = first.loadings.shape
        self.gaps = np.flatnonzero(np.isnan(rows))
        self.gap_dimensions = self.gaps % size
        self.counts = len(rows) - np.bincount(self.gap_dimensions, minlength=size)
        self.layout = Layout(
            mean=(size,),
            loadings=(size, n_factors),
            expected=(size, n_factors),
            noise=(size,),
            reaches=(size,),
            strengths=(n_factors,),
            scores=scores.shape,
        )
        self.n_sweeps = n_sweeps

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        positions = self.layout.zeros(n_walkers)
        parts = self.layout.split(positions)
        parts.mean[:], parts.loadings[:], parts.noise[:] = self.first
        parts.scores[:], parts.reaches[:] = self.first_scores, 1.0
        parts.strengths[:] = np.mean(self.first.loadings**2, axis=0) + STRENGTH_SCALE
        self.begin(self.n_sweeps)
        return positions

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        for position in positions:
            walker = self.layout.split(position)
            completed = self._draw_noise_and_gaps(walker, rng)
            _draw_loadings(walker, completed, rng)
            _draw_scores(walker, completed, rng)
            _draw_shrinkage(walker, rng)

    def _draw_noise_and_gaps(self, walker: SimpleNamespace, rng: np.random.Generator) -> Floats:
        """Draw the noise from the observed cells alone, and return the rows completed."""
        fitted = walker.scores @ walker.loadings.T
        fitted += walker.mean
        centres = fitted.take(self.gaps)
        residuals = np.subtract(self.rows, fitted, out=fitted)
        residuals.put(self.gaps, 0.0)
        squares = np.einsum("ij,ij->j", residuals, residuals) + NOISE_FLOOR * self.counts
        scale = rng.gamma(NOISE_SHAPE * len(squares)) / np.sum(1 / walker.noise)
        walker.noise[:] = (scale + squares / 2) / rng.gamma(NOISE_SHAPE + self.counts / 2)
        deviations = np.sqrt(walker.noise)[self.gap_dimensions]
        completed = residuals
        completed[:] = self.rows
        completed.put(self.gaps, centres + deviations * rng.standard_normal(len(centres)))
        return completed

    def record(self, positions: Floats) -> Draws:
        parts = self.layout.split(positions)
        # Loadings are nearly all of a fitted model, and known to far fewer than seven digits.
        narrow = {
            name: getattr(parts, name).astype(np.float32) for name in ("loadings", "expected")
        }
        return {"mean": parts.mean, "noise": parts.noise, "scores": parts.scores, **narrow}

    def summarise(self, positions: Floats) -> Floats:
        """Return the traced dimensions' means, then their standard deviations, the average
        deviation of the noise, and last the root mean square of the correlations."""
        parts = self.layout.split(positions)
        common = np.vecdot(parts.loadings, parts.loadings)
        variances, size = common + parts.noise, common.shape[1]
        standard = parts.loadings / np.sqrt(variances)[..., None]
        squares = np.sum((standard.mT @ standard) ** 2, axis=(1, 2))
        squares -= np.sum((common / variances) ** 2, axis=1)
        return np.column_stack(
            [
                parts.mean[:, self.traced],
                np.sqrt(variances[:, self.traced]),
                np.sqrt(parts.noise).mean(axis=1),
                np.sqrt(np.maximum(squares, 0) / max(1, size * (size - 1))),
            ]
        )


def _draw_loadings(walker: SimpleNamespace, completed: Floats, rng: np.random.Generator) -> None:
    """Draw the loadings and the mean. One basis makes every dimension's precision diagonal."""
    centre, roots = walker.scores.mean(axis=0), np.sqrt(walker.strengths)
    scores = (walker.scores - centre) * roots
    squares, basis = np.linalg.eigh(scores.T @ scores)
    noise, back = walker.noise[:, None], basis.T * roots
    variances = 1 / (np.maximum(squares, 0) / noise + 1 / walker.reaches[:, None])
    rotated = completed.T @ (scores @ basis) * variances / noise
    walker.expected[:] = rotated @ back
    rotated += np.sqrt(variances) * rng.standard_normal(rotated.shape)
    walker.loadings[:] = rotated @ back
    errors = np.sqrt(walker.noise / len(scores)) * rng.standard_normal(len(noise))
    walker.mean[:] = completed.mean(axis=0) - walker.loadings @ centre + errors


def _draw_scores(walker: SimpleNamespace, completed: Floats, rng: np.random.Generator) -> None:
    weighted = walker.loadings / walker.noise[:, None]
    precision = np.eye(weighted.shape[1]) + weighted.T @ walker.loadings
    root = np.linalg.inv(np.linalg.cholesky(precision))
    shifts = (completed @ weighted - walker.mean @ weighted) @ root.T
    walker.scores[:] = (shifts + rng.standard_normal(shifts.shape)) @ root


def _draw_shrinkage(walker: SimpleNamespace, rng: np.random.Generator) -> None:
    halves = walker.loadings**2 / 2
    size, n_factors = halves.shape
    gammas = rng.gamma(REACH_SHAPE + n_factors / 2, size=size)
    walker.reaches[:] = (REACH_SHAPE + halves @ (1 / walker.strengths)) / gammas
    gammas = rng.gamma(STRENGTH_SHAPE + size / 2, size=n_factors)
    walker.strengths[:] = (STRENGTH_SCALE + (1 / walker.reaches) @ halves) / gammas
