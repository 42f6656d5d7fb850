"""Rubin's rules: one estimate and interval from the analyses of several imputations."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from skbayes_latent._typing import Floats
from skbayes_latent.estimators.base import tail_probabilities


def pool(
    estimates: Any, variances: Any = None, df_complete: float = math.inf, *, level: float = 0.95
) -> pd.DataFrame:
    """Combine the analyses of several completed tables, with Barnard-Rubin degrees of freedom.

    Parameters
    ----------
    estimates : array-like of shape (n_imputations,) or (n_imputations, n_parameters)
        Or a list of fitted statsmodels results, which bring their own variances and, if they use
        the t distribution, their own degrees of freedom.
    variances : array-like of the same shape
        Squared standard errors. Named ones are matched to the estimates by name.
    df_complete : float, default=inf
        The degrees of freedom that the analysis would have with no gaps.
    level : float, default=0.95

    Returns
    -------
    DataFrame
        One row a parameter: ``estimate``, ``std_error``, ``df``, ``lower``, ``upper``,
        ``p_value`` (against zero) and ``fraction_missing_info``.

    Examples
    --------
    >>> from skbayes_latent import pool
    >>> pool([13, 14, 15, 16, 17], [3, 4, 5, 6, 7])[["estimate", "std_error", "df"]].round(3)
       estimate  std_error      df
    0      15.0      2.828  28.444
    """
    if variances is None:
        estimates, variances, df_fitted = _from_results(list(estimates))
        df_complete = min(df_complete, df_fitted)
    if not df_complete > 0:
        raise ValueError(f"df_complete must be positive; got {df_complete!r}.")
    names, estimates, variances = _aligned(estimates, variances)

    n_imputations = len(estimates)
    estimate = estimates[0] + (estimates - estimates[0]).mean(axis=0)
    between = (1 + 1 / n_imputations) * (estimates - estimates[0]).var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(between > 0, between / total, 0.0)
        df = _barnard_rubin(share, n_imputations, df_complete)
        statistic = np.where(estimate == 0, 0.0, np.abs(estimate) / np.sqrt(total))
    half_width = stats.t.ppf(tail_probabilities(level)[1], df) * np.sqrt(total)
    columns = {
        "estimate": estimate,
        "std_error": np.sqrt(total),
        "df": df,
        "lower": estimate - half_width,
        "upper": estimate + half_width,
        "p_value": 2 * stats.t.sf(statistic, df),
        "fraction_missing_info": np.where(share > 0, share + (1 - share) * 2 / (df + 3), 0.0),
    }
    return pd.DataFrame(columns, index=names)


def _barnard_rubin(share: Floats, n_imputations: int, df_complete: float) -> Floats:
    """Return the degrees of freedom, where `share` of the variance is due to the gaps."""
    inverse = share**2 / (n_imputations - 1)
    if math.isfinite(df_complete):
        observed = (df_complete + 1) / (df_complete + 3) * df_complete * (1 - share)
        inverse = inverse + 1 / np.maximum(observed, 0.1)  # Nearer zero, t has no finite quantile.
    return np.where(share > 0, 1 / inverse, df_complete)


def _from_results(results: list[Any]) -> tuple[list[Any], list[Any], float]:
    if not all(hasattr(result, "params") and hasattr(result, "bse") for result in results):
        raise TypeError("pool needs estimates and their variances, or fitted statsmodels results.")
    df = min((each.df_resid for each in results if getattr(each, "use_t", False)), default=math.inf)

    def flat(values: Any) -> Any:  # A multinomial model has a table of parameters.
        return values.unstack() if isinstance(values, pd.DataFrame) else values

    return [flat(each.params) for each in results], [flat(each.bse) ** 2 for each in results], df


def _aligned(estimates: Any, variances: Any) -> tuple[pd.Index, Floats, Floats]:
    """Return the parameters' names, and two arrays shaped (imputation, parameter)."""
    points, spreads = pd.DataFrame(estimates), pd.DataFrame(variances)
    if points.shape != spreads.shape:
        raise ValueError(f"estimates has shape {points.shape}, but variances has {spreads.shape}.")
    if len(points) < 2:
        raise ValueError(f"Pooling needs 2 or more imputations; got {len(points)}.")
    if set(points.columns) == set(spreads.columns):
        spreads = spreads[points.columns]
    centres, squares = points.to_numpy(dtype=float), spreads.to_numpy(dtype=float)
    for row, column in np.argwhere(~(np.isfinite(centres) & np.isfinite(squares) & (squares >= 0))):
        raise ValueError(
            f"In imputation {row}, parameter {points.columns[column]!r} has estimate "
            f"{centres[row, column]} and variance {squares[row, column]}. Every analysis must "
            "give each parameter a finite estimate and a variance of zero or more."
        )
    return points.columns, centres, squares
