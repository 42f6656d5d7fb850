"""Read the results of statsmodels and lifelines, by their attributes: both are optional."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent._typing import Floats
from skbayes_latent.pooling.analyses import Analysis


def from_fits(fits: Any) -> list[Analysis]:
    if isinstance(fits, Mapping) or not isinstance(fits, Iterable):
        raise TypeError(f"Pooling needs a list of fits, one an imputation; got {_kind(fits)}.")
    return [_read(fit) for fit in fits]


def _read(fit: Any) -> Analysis:
    if hasattr(fit, "margeff_options"):
        return _marginal_effects(fit)
    if hasattr(fit, "c_names"):
        return _contrasts(fit)
    if hasattr(fit, "variance_matrix_"):
        return _lifelines(fit)
    if hasattr(fit, "params") and hasattr(fit, "bse"):
        return _statsmodels(fit)
    raise TypeError(
        "Pooling needs estimates and their variances, or fitted statsmodels or lifelines results "
        f"that have standard errors; got {_kind(fit)}."
    )


def _statsmodels(fit: Any) -> Analysis:
    estimates, errors = _flat(fit.params), _flat(fit.bse)
    covariance = _covariance(fit.cov_params(), errors) if hasattr(fit, "cov_params") else None
    if hasattr(fit, "cov_re"):
        # MixedLM holds its variances as multiples of the residual variance. Their errors take the
        # same factor: its summary() uses the square root, which leaves them in the wrong units.
        units = np.where(np.arange(len(estimates)) < fit.k_fe, 1.0, fit.scale)
        estimates, errors = estimates * units, errors * units
        covariance = None if covariance is None else covariance * np.outer(units, units)
    df = math.inf
    if getattr(fit, "use_t", False):
        # A clustered covariance counts its degrees of freedom in clusters.
        df = getattr(fit, "df_resid_inference", fit.df_resid)
    return Analysis(_names(fit), estimates, errors**2, np.zeros(len(errors)), covariance, df)


def _names(fit: Any) -> pd.Index:
    if isinstance(fit.params, pd.Series):
        return fit.params.index
    is_multinomial = hasattr(fit, "J")  # Its params number the outcomes, whatever their labels.
    if np.ndim(fit.params) == 2 and not is_multinomial:
        return pd.DataFrame(fit.params).unstack().index
    if not hasattr(fit, "model"):
        return pd.RangeIndex(len(fit.params))
    names = fit.model.data.cov_names
    return names if is_multinomial else pd.Index(names)


def _marginal_effects(margins: Any) -> Analysis:
    if margins.margeff_options["at"] == "all":
        raise ValueError("Marginal effects with at='all' have no standard errors to pool.")
    names, errors = margins.summary_frame().index, _flat(margins.margeff_se)
    covariance = _covariance(margins.margeff_cov, errors)
    return Analysis(names, _flat(margins.margeff), errors**2, np.zeros(len(names)), covariance)


def _contrasts(test: Any) -> Analysis:
    if test.effect is None:
        raise TypeError(
            "An F or Wald test holds no estimates. Pool the results of t_test, or give the fits "
            "to pool_test."
        )
    estimates, errors = _flat(test.effect), _flat(test.sd)
    nulls = (
        estimates - _flat(test.statistic) * errors
    )  # The result does not store the 1 of "x = 1".
    df = test.df_denom if test.distribution == "t" else math.inf
    return Analysis(pd.Index(test.c_names), estimates, errors**2, nulls, df=df)


def _lifelines(fitter: Any) -> Analysis:
    table = fitter.summary
    estimates, errors, nulls = (_flat(table[name]) for name in ("coef", "se(coef)", "cmp to"))
    covariance = _covariance(fitter.variance_matrix_, errors)
    return Analysis(table.index, estimates, errors**2, nulls, covariance)


def _covariance(matrix: Any, errors: Floats) -> Floats | None:
    """Return the matrix if the errors came from it. A robust lifelines fit keeps the plain one."""
    values = np.asarray(matrix, dtype=float)
    if values.shape != (len(errors), len(errors)):
        return None
    known = np.isfinite(errors)
    agrees = np.allclose(np.diag(values)[known], errors[known] ** 2, rtol=1e-8, atol=0)
    return values if agrees else None


def _flat(values: Any) -> Floats:
    """Return a vector. A table of parameters runs one outcome after another."""
    return np.asarray(values, dtype=float).ravel(order="F")


def _kind(value: Any) -> str:
    return f"an object of type {type(value).__name__}"
