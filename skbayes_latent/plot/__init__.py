"""Figures of fitted results. Each function takes ``ax=`` and returns it. Needs matplotlib."""

from skbayes_latent.plot.alleles import em_path, observed_expected, posterior_simplex
from skbayes_latent.plot.effects import coefficients, forest, tipping_point
from skbayes_latent.plot.gaps import gap_pattern
from skbayes_latent.plot.imputations import (
    imputation_check,
    imputed_along,
    missing_cells,
    observed_imputed,
)
from skbayes_latent.plot.populations import population_intervals, population_simplex
from skbayes_latent.plot.posterior import traces

__all__ = [
    "coefficients",
    "em_path",
    "forest",
    "gap_pattern",
    "imputation_check",
    "imputed_along",
    "missing_cells",
    "observed_expected",
    "observed_imputed",
    "population_intervals",
    "population_simplex",
    "posterior_simplex",
    "tipping_point",
    "traces",
]
