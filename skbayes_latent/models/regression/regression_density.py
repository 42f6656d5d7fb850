"""The regression's log-posterior written out, for emcee's stock moves.

It shares no arithmetic with `regression`, so each is a check of the other. A position holds the
coefficients, the intercept, log s, log penalty, the predictors' Gaussian, and the missing
predictors, less whatever the options leave out.
"""

import numpy as np
from scipy.special import gammaln

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.conjugate import VARIANCE_FLOOR
from skbayes_latent.models.gaussian.one_gaussian import LEVEL_PRIOR, PRIOR_WEIGHT
from skbayes_latent.models.regression.outcome import NOISE_FLOOR, Options
from skbayes_latent.models.sampling.driver import Density

STRIDE = 50


class RegressionDensity(Density):
    """Records what `RegressionSweep` does."""

    monitored = ("line",)

    def __init__(self, batch: Batch, options: Options) -> None:
        self.predictors, self.y, self.options = batch.rows[:, :-1], batch.rows[:, -1], options
        self.gaps, self.size = np.isnan(self.predictors), self.predictors.shape[1]
        size, joint = self.size, options.joint
        lengths = {
            "coef": size,
            "intercept": options.intercept,
            "log_noise": 1,
            "log_penalty": options.ridge,
            "log_excess": joint,
            "log_level": joint,
            "mean": joint * size,
            "root": joint * size * (size + 1) // 2,
            "entries": self.gaps.sum(),
        }
        stops = np.cumsum(list(lengths.values()))
        self.parts = {
            name: slice(stop - n, stop)
            for (name, n), stop in zip(lengths.items(), stops, strict=True)
        }
        self.n_dimensions, self.n_kept = int(stops[-1]), 0

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        return 0.1 * rng.normal(size=(n_walkers, self.n_dimensions))

    def _line(self, positions: Floats) -> Floats:
        coef, offsets = positions[:, self.parts["coef"]], self.options.offsets
        intercept = positions[:, self.parts["intercept"]]
        if not self.options.intercept:
            intercept = coef @ offsets[:-1] - offsets[-1]
        return np.column_stack([coef, intercept, np.exp(positions[:, self.parts["log_noise"]])])

    def _gaussian(self, positions: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the precision's Cholesky factor, whose diagonal is held as logs."""
        size = self.size
        mean, root = np.zeros((len(positions), size)), np.zeros((len(positions), size, size))
        if self.options.joint:
            mean = positions[:, self.parts["mean"]]
            root[:, *np.tril_indices(size)] = positions[:, self.parts["root"]]
        root[:, range(size), range(size)] = np.exp(root[:, range(size), range(size)])
        return mean, root

    def log_prob(self, positions: Floats) -> Floats:
        with np.errstate(all="ignore"):  # Far proposals overflow, and are to be rejected.
            result = self._log_prob(positions)
        return np.where(np.isfinite(result), result, -np.inf)

    def _log_prob(self, positions: Floats) -> Floats:
        line, size, n_rows = self._line(positions), self.size, len(self.y)
        coef, noise, labelled = line[:, :-2], line[:, -1], ~np.isnan(self.y)
        x = np.tile(self.predictors, (len(positions), 1, 1))
        x[:, self.gaps] = positions[:, self.parts["entries"]]
        errors = self.y[labelled] - line[:, -2:-1] - (x[:, labelled] @ coef[:, :, None])[..., 0]
        length = (coef**2).sum(axis=1)
        squares = (errors**2).sum(axis=1) + n_rows * NOISE_FLOOR * (1 + length)
        result = -labelled.sum() * np.log(noise) - 0.5 * squares / noise**2
        if self.options.ridge:
            penalty = np.exp(positions[:, self.parts["log_penalty"].start])
            result += 0.5 * size * np.log(penalty / noise**2) - 0.5 * penalty * length / noise**2
            result += 0.5 * np.log(penalty) - np.log(size + penalty)
        else:
            result += np.log(noise)

        mean, root = self._gaussian(positions)
        log_diagonal = np.log(np.diagonal(root, axis1=1, axis2=2))
        result += n_rows * log_diagonal.sum(axis=1)
        result -= 0.5 * (((x - mean[:, None]) @ root) ** 2).sum(axis=(1, 2))
        if self.options.joint:
            result += self._log_gaussian_prior(positions, mean, root, log_diagonal)
        return result

    def _log_gaussian_prior(
        self, positions: Floats, mean: Floats, root: Floats, log_diagonal: Floats
    ) -> Floats:
        size = self.size
        excess = np.exp(positions[:, self.parts["log_excess"].start])
        log_level = positions[:, self.parts["log_level"].start]
        freedom = size + excess
        scale, log_det = freedom * np.exp(log_level), 2 * log_diagonal.sum(axis=1)
        result = np.log(excess) - 2 * np.log(freedom) - 0.5 * LEVEL_PRIOR * log_level**2
        # The Wishart density of the precision, and the Jacobian of its log-Cholesky form.
        result += 0.5 * freedom * size * np.log(scale / 2) + 0.5 * (excess - 1) * log_det
        result -= gammaln((freedom[:, None] - np.arange(size)) / 2).sum(axis=1)
        result -= 0.5 * (scale + len(self.y) * VARIANCE_FLOOR) * (root**2).sum(axis=(1, 2))
        result += log_diagonal @ (size + 1 - np.arange(size))
        distance = ((mean[:, None] @ root) ** 2).sum(axis=(1, 2))
        return result + 0.5 * log_det - 0.5 * PRIOR_WEIGHT * distance

    def record(self, positions: Floats) -> Draws:
        draws = {"line": self._line(positions)}
        if self.n_kept % STRIDE == 0:
            mean, root = self._gaussian(positions)
            precision = (root @ root.transpose(0, 2, 1)).reshape(len(mean), -1)
            unused = np.zeros((len(mean), 1))
            draws["gaussian"] = np.hstack([unused, unused, mean, precision, unused, draws["line"]])
        self.n_kept += 1
        return draws
