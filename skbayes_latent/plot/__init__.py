"""Figures of fitted results. Each function takes ``ax=`` and returns it. Needs matplotlib."""

from skbayes_latent.plot.alleles import (
    em_path,
    observed_expected,
    population_simplex,
    posterior_simplex,
)

__all__ = ["em_path", "observed_expected", "population_simplex", "posterior_simplex"]
