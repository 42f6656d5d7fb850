"""Hamiltonian steps whose mass is about the target's curvature.

A leapfrog step through an angle kicks by tan(angle / 2) and drifts by sin(angle). That is an exact
rotation if the target is normal, so a quarter turn gives an independent draw, and more overrelaxes.
"""

import math
from collections.abc import Callable

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.regression.curvature import Curvature
from skbayes_latent.models.sampling.metropolis import accepted

WANTED_ACCEPTANCE, MOST_STEPS = 0.8, 24

type Target = Callable[[Floats], tuple[Floats, Floats]]
"""From positions to their log density and its gradient."""


def trajectory(
    target: Target,
    velocity: Callable[[Floats], Floats],
    position: Floats,
    momentum: Floats,
    angle: float,
    n_steps: int,
    axes: tuple[int, ...],
) -> tuple[Floats, Floats]:
    """Return where a trajectory ends, and the log of its Metropolis ratio. `axes` move as one."""
    kick, drift = math.tan(angle / n_steps / 2), math.sin(angle / n_steps)
    with np.errstate(all="ignore"):  # A trajectory that diverges is rejected.
        height, gradient = target(position)
        energy = 0.5 * np.sum(momentum * velocity(momentum), axis=axes) - height
        for _ in range(n_steps):
            momentum = momentum + kick * gradient
            position = position + drift * velocity(momentum)
            height, gradient = target(position)
            momentum += kick * gradient
        return position, energy - 0.5 * np.sum(momentum * velocity(momentum), axis=axes) + height


class Hamiltonian:
    """Moves positions shaped (walker, output, column), and tunes its number of leapfrog steps."""

    def __init__(self, overrelaxation: float = 0.0) -> None:
        self.angle, self.fewest = math.acos(-overrelaxation), 1.0 + (overrelaxation > 0)
        self.n_steps, self.acceptance = self.fewest, WANTED_ACCEPTANCE

    def step(
        self, target: Target, curvature: Curvature, position: Floats, rng: np.random.Generator
    ) -> Floats:
        momentum, angle = curvature.draw(position.shape, rng), self.angle * rng.uniform(0.85, 1.1)
        n_steps = int(self.n_steps + rng.random())
        moved, logs = trajectory(
            target, curvature.solve, position, momentum, angle, n_steps, (1, 2)
        )
        self.acceptance = float(np.exp(np.fmax(np.minimum(logs, 0), -50)).mean())
        return np.where(accepted(logs, rng)[:, None, None], moved, position)

    def tune(self) -> None:
        change = math.exp(0.8 * (WANTED_ACCEPTANCE - self.acceptance))
        self.n_steps = min(MOST_STEPS, max(self.fewest, self.n_steps * change))
