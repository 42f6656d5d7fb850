"""Effective sample size and R-hat of draws shaped (walker, draw, quantity), and what suffices."""

import math
from dataclasses import dataclass

import emcee
import numpy as np
lazy from arviz_stats.base import array_stats

from skbayes_latent._typing import Draws, Floats

MIN_DRAWS = 4
"""Splitting a chain in two needs this many draws."""
TARGET_ESS = 400
MAX_R_HAT = 1.05
ADEQUATE_ESS, ADEQUATE_R_HAT = 100, 1.1
"""A mean is then known to a tenth of a standard deviation."""
N_SUPERCHAINS = 8
MIN_AUTOCORRELATION_TIMES = 50
"""emcee's rule for coupled walkers: a shorter chain underestimates its own autocorrelation."""
MOST_DRIFT = 3.0
"""In a walker's own spreads. Independent draws give about 1, and a steady course 3.5."""
NEGLIGIBLE_DRIFT = 0.02
"""Traces are in standard deviations of a column, where this much changes no fill."""


@dataclass(frozen=True)
class Verdict:
    """The worst diagnostics of a run, beside what they should be."""

    ess: float
    """Zero if a draw is not finite."""
    wanted_ess: int
    r_hat: float
    n_draws: int
    coupled: bool

    @property
    def converged(self) -> bool:
        return self.ess >= self.wanted_ess and not self.r_hat > MAX_R_HAT

    @property
    def is_adequate(self) -> bool:
        return self.ess >= ADEQUATE_ESS and not self.r_hat > ADEQUATE_R_HAT

    def advice(self) -> str | None:
        """Say why the draws do not suffice and what to do about it; None if they do."""
        if self.converged:
            return None
        if self.ess == 0:
            return "The sampler drew NaN or infinity, so the estimates cannot be used."
        found = f"the smallest effective sample size is {self.ess:.0f} (wanted: {self.wanted_ess})"
        if self.r_hat > MAX_R_HAT:
            found += f" and the largest R-hat is {self.r_hat:.2f} (wanted: {MAX_R_HAT})"
        enough = math.ceil(self.n_draws * max(2.0, 1.5 * self.wanted_ess / self.ess))
        other_move = ", or with moves=None" if self.coupled else ""
        return (
            f"After {self.n_draws} draws per walker {found}, so estimates and intervals are "
            f"unreliable. Refit with n_draws={enough} or more{other_move}; summary() shows which "
            "parameters are slow."
        )


def judge(draws: Draws, names: tuple[str, ...], *, coupled: bool, nested: bool = False) -> Verdict:
    """Find the smallest ESS and the largest R-hat among the named draws."""
    if not names:
        return Verdict(math.inf, TARGET_ESS, 1.0, 0, coupled)
    flat = np.concatenate([draws[n].reshape(*draws[n].shape[:2], -1) for n in names], axis=2)
    n_walkers, n_draws, _ = flat.shape
    # A walker yields one effective draw in each autocorrelation time.
    wanted = max(TARGET_ESS, MIN_AUTOCORRELATION_TIMES * n_walkers) if coupled else TARGET_ESS
    ess, r_hat = diagnose(flat, coupled=coupled, ranked=False, nested=nested)
    close = ess < 2 * wanted  # Ranking is slow, so only these get it.
    if close.any():
        ess[close], r_hat[close] = diagnose(flat[..., close], coupled=coupled, nested=nested)
    return Verdict(float(ess.min()), wanted, float(np.fmax.reduce(r_hat)), n_draws, coupled)


def has_settled(trace: Floats, errors: Floats | float = 0.0) -> bool:
    """Say whether walkers have stopped and agree, from a trace shaped (walker, step, quantity).

    Their drift from the middle third to the last, plus their disagreement over those two, must be
    small beside the spread that one walker shows by itself, plus the quantities' standard `errors`.
    """
    third = max(2, trace.shape[1] // 3)
    middle, last = trace[:, -2 * third : -third], trace[:, -third:]
    drift = np.abs(last.mean(axis=(0, 1)) - middle.mean(axis=(0, 1)))
    disagreement = trace[:, -2 * third :].mean(axis=1).std(axis=0)
    own = np.sqrt(last.var(axis=1, ddof=1).mean(axis=0))
    return bool(np.all(drift + disagreement <= MOST_DRIFT * own + errors + NEGLIGIBLE_DRIFT))


def diagnose(
    draws: Floats, *, coupled: bool, ranked: bool = True, nested: bool = False
) -> tuple[Floats, Floats]:
    """Return the effective sample size and R-hat of each quantity.

    Both count the spread between walkers, so walkers that never meet are worth about one draw
    each. A quantity with a draw that is not finite has a sample size of zero.

    Parameters
    ----------
    draws : ndarray of shape (n_walkers, n_draws, n_quantities)
    coupled : bool
        Whether the move let walkers see each other, as emcee's stock moves do. R-hat is then
        invalid, so it is NaN, and the sample size is at most what emcee's autocorrelation
        time gives.
    ranked : bool
        Rank-normalise first (bulk ESS). Three times slower, and right for heavy tails.
    nested : bool
        Pool many walkers into `N_SUPERCHAINS` for R-hat. It then asks whether those agree and have
        stopped drifting, and not whether each short chain has been everywhere. The sample size is
        then at most what the spread of the walkers' means gives.
    """
    n_walkers, n_draws, n_quantities = draws.shape
    finite = np.isfinite(draws).all(axis=(0, 1))
    ess = np.where(finite, float(n_walkers), 0.0)
    r_hat = np.full(n_quantities, np.nan)
    if n_draws < MIN_DRAWS:
        return ess, r_hat

    ess *= n_draws
    chains = np.ascontiguousarray(np.moveaxis(draws, -1, 0))
    # A walker that never moved has no variance of its own.
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.ptp(chains, axis=(1, 2))
        varies = finite & (spread > 0)
        if not varies.any():
            return ess, r_hat
        # arviz-stats takes a range under 1e-15 for a constant, whatever the units.
        chains = (chains[varies] - chains[varies, :1, :1]) / spread[varies, None, None]
        ess[varies] = array_stats.ess(chains, method="bulk" if ranked else "mean")
        if coupled:
            # `judge` checks the chain's length, which emcee would do by raising or logging.
            times = np.nan_to_num(emcee.autocorr.integrated_time(chains.T, tol=0), nan=n_draws)
            ess[varies] = np.fmin(ess[varies], n_walkers * n_draws / np.maximum(times, 1.0))
        elif n_walkers > 1:
            if nested and (size := n_walkers // N_SUPERCHAINS) > 1:
                # Split halves of a short chain pass for two walkers, though they share its mode.
                between = chains.mean(axis=2).var(axis=1, ddof=1)
                ess[varies] = np.fmin(ess[varies], n_walkers * chains.var(axis=(1, 2)) / between)
                pooled = chains[:, : n_walkers // size * size].reshape(
                    len(chains), -1, size, n_draws
                )
                chains = pooled.mT.reshape(*pooled.shape[:2], -1)
            r_hat[varies] = array_stats.rhat(chains, method="rank" if ranked else "split")
    return ess, r_hat
