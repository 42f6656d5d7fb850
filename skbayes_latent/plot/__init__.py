"""Figures of fitted results. Each function takes ``ax=`` and returns it. Needs matplotlib."""

from skbayes_latent.plot.alleles import (
    em_path,
    observed_expected,
    population_simplex,
    posterior_simplex,
)
from skbayes_latent.plot.imputations import imputation_check, missing_cells, observed_imputed
from skbayes_latent.plot.posterior import coefficients, traces

__all__ = [
    "coefficients",
    "em_path",
    "imputation_check",
    "missing_cells",
    "observed_expected",
    "observed_imputed",
    "population_simplex",
    "posterior_simplex",
    "traces",
]
