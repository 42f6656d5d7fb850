"""The Metropolis rule."""

import numpy as np

from skbayes_latent._typing import Booleans, Floats


def accepted(log_ratios: Floats | float, rng: np.random.Generator) -> Booleans:
    """NaN is rejected."""
    return -rng.standard_exponential(np.shape(log_ratios)) < log_ratios
