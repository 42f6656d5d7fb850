"""Effective sample size and R-hat of draws shaped (walker, draw, quantity)."""

import emcee
import numpy as np

from skbayes_latent._typing import Floats

MIN_DRAWS = 4
"""Splitting a chain in two needs this many draws."""


def diagnose(draws: Floats, *, coupled: bool, ranked: bool = True) -> tuple[Floats, Floats]:
    """Return the effective sample size and R-hat of each quantity.

    Parameters
    ----------
    draws : ndarray of shape (n_walkers, n_draws, n_quantities)
    coupled : bool
        Whether the move let walkers see each other, as emcee's stock moves do. R-hat is then
        invalid, so it is NaN, and the sample size comes from the autocorrelation time.
    ranked : bool
        Rank-normalise first (bulk ESS). Three times slower, and right for heavy tails.
    """
    # Imported here because it loads xarray where that is installed.
    from arviz_stats.base import array_stats

    n_walkers, n_draws, n_quantities = draws.shape
    ess = np.full(n_quantities, float(n_walkers * n_draws))
    r_hat = np.full(n_quantities, np.nan)
    if n_draws < MIN_DRAWS:
        return np.full(n_quantities, float(n_walkers)), r_hat

    chains = np.ascontiguousarray(np.moveaxis(draws, -1, 0))
    spread = np.ptp(chains, axis=(1, 2))
    varies = spread > 0
    if not varies.any():
        return ess, r_hat
    # arviz-stats takes a range under 1e-15 for a constant, whatever the units.
    chains = (chains[varies] - chains[varies, :1, :1]) / spread[varies, None, None]
    # A walker that never moved has no variance of its own.
    with np.errstate(divide="ignore", invalid="ignore"):
        if coupled:
            steps = emcee.autocorr.integrated_time(chains.T, tol=0)
            ess[varies] /= np.maximum(np.nan_to_num(steps, nan=n_draws), 1.0)
        else:
            ess[varies] = array_stats.ess(chains, method="bulk" if ranked else "mean")
            if n_walkers > 1:
                r_hat[varies] = array_stats.rhat(chains, method="rank" if ranked else "split")
    return ess, r_hat
