"""The log-posterior of the special case in `collapsed`, written out, for emcee's stock moves.

It shares no arithmetic with that, so each is a check of the other. A position holds the
coefficients, the intercept, log s, log penalty, the predictors' Gaussian, and the missing
predictors, less whatever the options leave out.
"""

from types import SimpleNamespace

import numpy as np
from scipy.special import gammaln

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.conjugate import VARIANCE_FLOOR
from skbayes_latent.models.gaussian.one_gaussian import LEVEL_SHAPE, PRIOR_WEIGHT
from skbayes_latent.models.regression.collapsed import Options
from skbayes_latent.models.regression.outcomes import GRAM_FLOOR
from skbayes_latent.models.sampling.driver import Density
from skbayes_latent.models.sampling.layout import Layout


class CollapsedDensity(Density):
    """Records what `CollapsedMove` does."""

    monitored = ("theta",)

    def __init__(self, batch: Batch, options: Options) -> None:
        self.predictors, self.y, self.options = batch.rows[:, :-1], batch.rows[:, -1], options
        self.gaps, self.size = np.isnan(self.predictors), self.predictors.shape[1]
        size, joint = self.size, options.joint
        self.layout = Layout(
            coef=(size,),
            intercept=(int(options.intercept),),
            log_noise=(),
            log_penalty=(int(options.ridge),),
            log_excess=(int(joint),),
            log_level=(int(joint),),
            mean=(joint * size,),
            root=(joint * size * (size + 1) // 2,),
            entries=(int(self.gaps.sum()),),
        )

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        positions = 0.1 * rng.normal(size=(n_walkers, self.layout.size))
        self.layout.split(positions).log_excess[:] -= 1  # Every start must be within its limit.
        return positions

    def _theta(self, parts: SimpleNamespace) -> Floats:
        coef, offsets = parts.coef, self.options.offsets
        intercept = parts.intercept
        if not self.options.intercept:
            intercept = coef @ offsets[:-1] - offsets[-1]
        return np.column_stack([coef, intercept, np.exp(parts.log_noise)])

    def _gaussian(self, parts: SimpleNamespace) -> tuple[Floats, Floats]:
        """Return the mean and the precision's Cholesky factor, whose diagonal is held as logs."""
        size = self.size
        mean, root = np.zeros((len(parts.coef), size)), np.zeros((len(parts.coef), size, size))
        if self.options.joint:
            mean = parts.mean
            root[:, *np.tril_indices(size)] = parts.root
        root[:, range(size), range(size)] = np.exp(root[:, range(size), range(size)])
        return mean, root

    def log_prob(self, positions: Floats) -> Floats:
        with np.errstate(all="ignore"):  # Far proposals overflow, and are to be rejected.
            result = self._log_prob(self.layout.split(positions))
        return np.where(np.isfinite(result), result, -np.inf)

    def _log_prob(self, parts: SimpleNamespace) -> Floats:
        theta, size, n_rows = self._theta(parts), self.size, len(self.y)
        coef, noise, labelled = theta[:, :-2], theta[:, -1], ~np.isnan(self.y)
        x = np.tile(self.predictors, (len(parts.coef), 1, 1))
        x[:, self.gaps] = parts.entries
        errors = self.y[labelled] - theta[:, -2:-1] - (x[:, labelled] @ coef[:, :, None])[..., 0]
        length = (coef**2).sum(axis=1)
        squares = (errors**2).sum(axis=1) + n_rows * GRAM_FLOOR * (1 + length)
        result = -labelled.sum() * np.log(noise) - 0.5 * squares / noise**2
        if self.options.ridge:
            penalty = np.exp(parts.log_penalty[:, 0])
            result += 0.5 * size * np.log(penalty / noise**2) - 0.5 * penalty * length / noise**2
            result += 0.5 * np.log(penalty) - np.log(size + penalty)
        else:
            result += np.log(noise)

        mean, root = self._gaussian(parts)
        log_diagonal = np.log(np.diagonal(root, axis1=1, axis2=2))
        result += n_rows * log_diagonal.sum(axis=1)
        result -= 0.5 * (((x - mean[:, None]) @ root) ** 2).sum(axis=(1, 2))
        if self.options.joint:
            result += self._log_gaussian_prior(parts, mean, root, log_diagonal)
        return result

    def _log_gaussian_prior(
        self, parts: SimpleNamespace, mean: Floats, root: Floats, log_diagonal: Floats
    ) -> Floats:
        size = self.size
        excess = np.exp(parts.log_excess[:, 0])
        log_level = parts.log_level[:, 0]
        freedom = size + excess
        scale, log_det = freedom * np.exp(log_level), 2 * log_diagonal.sum(axis=1)
        result = (
            np.log(excess) - 2 * np.log(freedom) + LEVEL_SHAPE * (log_level - np.exp(log_level))
        )
        result[excess > self.options.most_excess] = -np.inf
        # The Wishart density of the precision, and the Jacobian of its log-Cholesky form.
        result += 0.5 * freedom * size * np.log(scale / 2) + 0.5 * (excess - 1) * log_det
        result -= gammaln((freedom[:, None] - np.arange(size)) / 2).sum(axis=1)
        result -= 0.5 * (scale + len(self.y) * VARIANCE_FLOOR) * (root**2).sum(axis=(1, 2))
        result += log_diagonal @ (size + 1 - np.arange(size))
        distance = ((mean[:, None] @ root) ** 2).sum(axis=(1, 2))
        return result + 0.5 * log_det - 0.5 * PRIOR_WEIGHT * distance

    def record(self, positions: Floats) -> Draws:
        return {"theta": self._theta(self.layout.split(positions))}

    def snapshot(self, positions: Floats) -> Draws:
        parts = self.layout.split(positions)
        mean, root = self._gaussian(parts)
        return {"mean": mean, "precision": root @ root.mT, "own_theta": self._theta(parts)}
