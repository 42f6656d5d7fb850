"""Rubin's rules: an estimate and an interval for each parameter."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from skbayes_latent._typing import Floats
from skbayes_latent.estimators.base import tail_probabilities
from skbayes_latent.pooling.analyses import aligned, check_finite, complete_df, from_numbers
from skbayes_latent.pooling.fits import from_fits


def pool(
    estimates: Any,
    variances: Any = None,
    df_complete: float = math.inf,
    *,
    level: float = 0.95,
    exponentiate: bool = False,
) -> pd.DataFrame:
    """Combine the analyses of several completed tables, with Barnard-Rubin degrees of freedom.

    Parameters are matched by name, and analyses whose parameters differ are refused.

    Parameters
    ----------
    estimates : list of fits, or array-like of shape (n_imputations[, n_parameters])
        A fit is a statsmodels result, its ``get_margeff()`` or ``t_test(...)``, or a fitted
        lifelines model. It brings its own variances and, if it uses the t distribution, its own
        degrees of freedom.
    variances : array-like of the same shape, default=None
        Squared standard errors, for estimates that are plain numbers.
    df_complete : float, default=inf
        The degrees of freedom that the analysis would have with no gaps.
    level : float, default=0.95
    exponentiate : bool, default=False
        Give ``estimate``, ``lower`` and ``upper`` as odds, hazard or rate ratios. The pooling,
        ``std_error`` and ``mc_error`` stay on the log scale.

    Returns
    -------
    DataFrame
        One row a parameter: ``estimate``, ``std_error``, ``df``, ``lower``, ``upper``,
        ``p_value`` (against zero, or the value that the fits test), ``fraction_missing_info``
        and ``mc_error``: the estimate's Monte Carlo error, which more imputations would remove.
        Its ``attrs`` hold ``level`` and ``exponentiated``, which the plots read.

    Examples
    --------
    >>> from skbayes_latent import pool
    >>> pool([13, 14, 15, 16, 17], [3, 4, 5, 6, 7])[["estimate", "std_error", "df"]].round(3)
       estimate  std_error      df
    0      15.0      2.828  28.444
    """
    given = from_fits(estimates) if variances is None else from_numbers(estimates, variances)
    analyses = aligned(given)
    check_finite(analyses)
    df_complete, n_imputations = complete_df(analyses, df_complete), len(analyses)

    estimate, deviations = centred(np.array([each.estimates for each in analyses]))
    between = (1 + 1 / n_imputations) * (deviations**2).sum(axis=0) / (n_imputations - 1)
    total = np.mean([each.variances for each in analyses], axis=0) + between
    distance = np.abs(estimate - analyses[0].nulls)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(between > 0, between / total, 0.0)
        df = _barnard_rubin(share, n_imputations, df_complete)
        statistic = np.where(distance == 0, 0.0, distance / np.sqrt(total))
    half_width = stats.t.ppf(tail_probabilities(level)[1], df) * np.sqrt(total)
    columns = {
        "estimate": estimate,
        "std_error": np.sqrt(total),
        "df": df,
        "lower": estimate - half_width,
        "upper": estimate + half_width,
        "p_value": 2 * stats.t.sf(statistic, df),
        "fraction_missing_info": np.where(share > 0, share + (1 - share) * 2 / (df + 3), 0.0),
        "mc_error": np.sqrt(between / (n_imputations + 1)),
    }
    if exponentiate:
        with np.errstate(over="ignore"):
            columns |= {name: np.exp(columns[name]) for name in ("estimate", "lower", "upper")}
    table = pd.DataFrame(columns, index=analyses[0].names)
    table.attrs = {"level": float(level), "exponentiated": bool(exponentiate)}
    return table


def centred(estimates: Floats) -> tuple[Floats, Floats]:
    """Return the mean over imputations and each one's deviation: exactly zero if all agree."""
    offsets = estimates - estimates[0]
    return estimates[0] + offsets.mean(axis=0), offsets - offsets.mean(axis=0)


def observed_df(share: Floats | float, df_complete: float) -> Floats:
    """Return the degrees of freedom left, where `share` of the variance is due to the gaps."""
    df = (df_complete + 1) / (df_complete + 3) * df_complete * (1 - share)
    return np.maximum(df, 0.1)  # Nearer zero, t has no finite quantile.


def _barnard_rubin(share: Floats, n_imputations: int, df_complete: float) -> Floats:
    inverse = share**2 / (n_imputations - 1)
    if math.isfinite(df_complete):
        inverse = inverse + 1 / observed_df(share, df_complete)
    return np.where(share > 0, 1 / inverse, df_complete)
