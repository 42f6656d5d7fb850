"""The D1 test: a Wald test of several parameters, pooled over imputations."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from skbayes_latent._typing import Floats
from skbayes_latent.pooling.analyses import Analysis, aligned, check_finite, complete_df, listed
from skbayes_latent.pooling.fits import from_fits
from skbayes_latent.pooling.rubin import centred, observed_df
from skbayes_latent.pooling.terms import find_terms

SINGULAR = 1e-12
"""An eigenvalue of a correlation matrix that is only rounding error."""


class JointTest(NamedTuple):
    """An F statistic, its numerator and denominator degrees of freedom, and its p-value."""

    statistic: float
    df: tuple[int, float]
    pvalue: float


def pool_test(fits: Any, terms: Any, *, df_complete: float = math.inf) -> JointTest:
    """Test that several parameters are all zero, by the pooled Wald test D1.

    Parameters
    ----------
    fits : list of fits
        One an imputation, as for `pool`.
    terms : str or list
        A term of the formula, such as ``"C(region)"`` or ``"arm:sex"``, or a list of terms and
        parameters. In a multinomial model a name covers every outcome, and a pair
        ``(outcome, name)`` picks one parameter.
    df_complete : float, default=inf
        The degrees of freedom that the analysis would have with no gaps. Fits that use the t
        distribution bring their own.

    Returns
    -------
    named tuple
        ``statistic`` (an F), ``df`` (the pair of its numerator's and denominator's) and ``pvalue``.

    Examples
    --------
    >>> import pandas as pd
    >>> import statsmodels.formula.api as smf
    >>> from skbayes_latent import pool_test
    >>> table = pd.DataFrame({"arm": list("aaaabbbbcccc")})
    >>> table["y"] = [1, 2, 3, 4, 2, 3, 4, 5, 4, 5, 6, None]
    >>> fits = [smf.ols("y ~ arm", table.fillna(draw)).fit() for draw in (5, 6, 7, 6, 6)]
    >>> test = pool_test(fits, "arm")
    >>> round(test.statistic, 1), test.df[0], round(test.pvalue, 3)
    (5.2, 2, 0.04)
    """
    analyses = aligned(from_fits(fits))
    places = find_terms(analyses[0].names, terms)
    analyses = [each.take(places) for each in analyses]
    check_finite(analyses)
    n_imputations, n_tested = len(analyses), len(places)

    estimate, deviations = centred(np.array([each.estimates for each in analyses]))
    whitener = _whitener(analyses)
    spread = float(np.sum((deviations @ whitener) ** 2)) / (n_imputations - 1)
    increase = (1 + 1 / n_imputations) * spread / n_tested
    wald = float(np.sum(((estimate - analyses[0].nulls) @ whitener) ** 2))
    statistic = wald / (n_tested * (1 + increase))
    df = _denominator_df(increase, n_tested, n_imputations, complete_df(analyses, df_complete))
    if math.isinf(df):
        pvalue = stats.chi2.sf(n_tested * statistic, n_tested)
    else:
        pvalue = stats.f.sf(statistic, n_tested, df)
    return JointTest(statistic, (n_tested, df), float(pvalue))


def _whitener(analyses: list[Analysis]) -> Floats:
    """Return the matrix A for which A A' is the inverse of the mean covariance."""
    within = np.mean([_covariance(each) for each in analyses], axis=0)
    errors = np.sqrt(np.diag(within))
    if errors.all():
        # As correlations, so that no parameter's units decide whether the matrix is singular.
        values, vectors = np.linalg.eigh(within / np.outer(errors, errors))
        if values[0] > SINGULAR:
            return vectors / np.sqrt(values) / errors[:, None]
    raise ValueError(
        f"The covariance of {listed(analyses[0].names)} is singular: one is fixed or follows from "
        "the others, or there are too few clusters. Test fewer parameters."
    )


def _covariance(analysis: Analysis) -> Floats:
    if len(analysis.names) == 1:
        return np.diag(analysis.variances)
    if analysis.covariance is None:
        raise ValueError(
            "A joint test needs the covariances behind the standard errors, which these fits do "
            "not keep. In place of t_test results, give the models' fits. In place of a lifelines "
            "fit with robust= or cluster_col=, use statsmodels' phreg with fit(groups=...)."
        )
    return analysis.covariance


def _denominator_df(
    increase: float, n_tested: int, n_imputations: int, df_complete: float
) -> float:
    """Return the F's second degrees of freedom, where gaps raise the variance by `increase`."""
    if increase == 0:
        return df_complete
    df_between = n_tested * (n_imputations - 1)
    large = _large_sample_df(increase, n_tested, df_between)
    if math.isinf(df_complete):
        return large
    if df_between > 4:
        adjusted = increase * df_between / (df_between - 2)
        df_start = float(observed_df(0.0, df_complete))
        if df_start > 4 * (1 + adjusted):
            return _small_sample_df(adjusted, df_between, df_start)
    # Outside its range Reiter's expansion can turn negative. Barnard and Rubin's rule cannot.
    return 1 / (1 / large + 1 / float(observed_df(increase / (1 + increase), df_complete)))


def _large_sample_df(increase: float, n_tested: int, df_between: int) -> float:
    """Li, Raghunathan and Rubin (1991)."""
    if df_between > 4:
        return 4 + (df_between - 4) * (1 + (1 - 2 / df_between) / increase) ** 2
    return df_between * (1 + 1 / n_tested) * (1 + 1 / increase) ** 2 / 2


def _small_sample_df(adjusted: float, df_between: int, df_start: float) -> float:
    """Reiter (2007)."""
    inflation = 1 + adjusted
    less_two, less_four = df_start - 2 * inflation, df_start - 4 * inflation
    series = (
        less_two * (1 / inflation + 4 / less_four) ** 2
        + 4 / inflation
        + 4 / less_two
        + 8 / less_four
    )
    return 4 + less_four / (1 + adjusted**2 * series / (df_between - 4))
