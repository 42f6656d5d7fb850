"""A number: its linear predictor plus noise, which is normal or has a fitted `NoiseShape`."""

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.outcomes.base import Outcome, Scales
from skbayes_latent.models.outcomes.noise import NORMAL, NoiseShape


class Normal(Outcome):
    has_noise, scales = True, Scales(row_noise=1.0, weak=10.0)

    def __init__(self, shape: NoiseShape = NORMAL) -> None:
        self.shape, self.is_gaussian, self.size_slopes = shape, shape.is_normal, shape.slopes
        self._information = 1.0 if shape.is_normal else shape.information

    def fit(self, y: Floats, linear: Floats, noise: Floats) -> tuple[Floats, Floats]:
        heights, scores = self.shape.log_density(y, linear[..., 0, :], noise)
        return heights, scores[..., None, :]

    def information(self, linear: Floats, noise: Floats) -> Floats:
        weights = np.broadcast_to(self._information / noise**2, linear[..., 0, :].shape)
        return weights[..., None, None, :]

    def noise_fit(self, y: Floats, linear: Floats, noise: Floats) -> tuple[Floats, Floats]:
        heights, scores = self.shape.log_density(y, linear[..., 0, :], noise)
        return heights, (y - linear[..., 0, :]) * scores - 1

    def draw(self, linear: Floats, noise: Floats, rng: np.random.Generator) -> Floats:
        shape, centres = self.shape, linear[..., 0, :]
        chosen = rng.choice(len(shape.weights), centres.shape, p=shape.weights)
        return centres + noise * rng.normal(shape.centres[chosen], shape.deviations[chosen])
