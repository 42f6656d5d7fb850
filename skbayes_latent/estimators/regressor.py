"""Linear regression with gaps in its predictors."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from skbayes_latent._typing import Floats
from skbayes_latent.estimators.base import atomic, tail_probabilities
from skbayes_latent.estimators.coefficients import outcome_scale
from skbayes_latent.estimators.reports import arviz_data
from skbayes_latent.estimators.supervised import SupervisedEstimator
from skbayes_latent.inputs.outcomes import read_outcome
from skbayes_latent.models.outcomes.normal import Normal


class BayesianMissingRegressor(RegressorMixin, SupervisedEstimator):
    """Bayesian linear regression that integrates out the gaps in X, at `fit` and at `predict`.

    Gaps must be missing at random, and may be in y too. A category column gets one coefficient for
    each level but its first, a date or duration one a day, and an identifier or free text none.

    Parameters
    ----------
    formula : str, default=None
        The right-hand side, in formulaic's syntax: ``"age + np.log(dose) + arm * sex"``. Gaps are
        drawn in agreement with it. Columns that it does not name inform the gaps at `fit`, but
        `predict` does not read them.
    groups : str, int or list, default=None
        The column that names each row's cluster, or several for nested or crossed clusters. Each
        cluster gets a random intercept.
    slopes : list of str or int, default=None
        The columns whose effect differs by cluster. They get random slopes, which may be
        correlated with the intercept.
    predictor_model : {"joint", "independent"}, default="joint"
        ``"joint"`` is the model of `BayesianImputer`. ``"independent"`` gives each gap a fixed
        normal prior with its column's observed mean and standard deviation.
    prior : {"auto", "ridge", "flat"}, default="auto"
        ``"auto"`` gives least squares, with intervals that are robust to the noise's shape and to
        clusters. Below two rows a term it shrinks, but spares strong effects. ``"ridge"`` shrinks
        all standardised coefficients by a learned amount. ``"flat"`` is flat in the coefficients
        and in the noise's standard deviation. Those two take the noise to be normal and even.
    fit_intercept : bool, default=True
    moves : emcee move, or list of moves or of (move, weight), default=None
        Run emcee's stock moves on the log-posterior, as a slow check for up to 40 unknowns.
    n_walkers : int, default=None
        None sizes it from the table.
    n_draws : int, default=None
        Draws per walker. None runs on until every effective sample size is 400, if that is cheap.
    n_jobs : int, default=None
        joblib workers, across groups of eight walkers and across blocks of rows. Results do not
        depend on it.
    random_state : int, RandomState or Generator, default=None
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_coefficients,)
        Posterior means, as are `intercept_` and `noise_std_`.
    coef_names_ : ndarray of shape (n_coefficients,)
    intercept_ : float
    noise_std_ : float
    posterior_ : dict of ndarray of shape (n_walkers, n_draws, ...)
        ``coef``, ``intercept`` and ``noise_std``, and the random effects' rows of `summary`, such
        as ``group_std``, ``slope_std[time]`` and ``slope_corr[time]``.
    converged_ : bool
        Whether every effective sample size reached 100, with an R-hat of at most 1.1, and the
        model of X settled.
    n_iter_ : int
        The steps that a walker took.
    categories_ : list of ndarray or None
        Each column's levels; None for a numeric column.
    passthrough_ : list
        The columns that are not modelled: identifiers, free text, `groups`, and with a `formula`
        any copy of y.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's largest absolute coefficient, for a feature selector's `importance_getter`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> import numpy as np
    >>> from skbayes_latent import BayesianMissingRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> y = X @ [2, 3] + 0.5 * rng.normal(size=500)
    >>> X[rng.random(X.shape) < 0.2] = np.nan
    >>> model = BayesianMissingRegressor(random_state=0).fit(X, y)
    >>> model.coef_.round()
    array([2., 3.])
    >>> mean, std = model.predict([[1, 1], [1, np.nan]], return_std=True)
    >>> bool(std[1] > 5 * std[0])
    True
    """

    @atomic
    def fit(self, X: Any, y: Any) -> Self:
        """Sample the coefficients, the predictors' distribution and the missing cells."""
        table, groups, intercept = self._learn_predictors(X)
        y = read_outcome(y, len(table.values))
        origin, unit = self._outcome_scale_ = outcome_scale(y, intercept=intercept)
        draws = self._sample(table, groups, intercept, (y - origin) / unit, Normal())
        draws = {
            name: each if name.startswith("slope_corr") else unit * each
            for name, each in draws.items()
        }
        draws |= {"coef": draws["coef"][:, :, 0], "intercept": origin + draws["intercept"][..., 0]}
        self.posterior_ = self._without_intercept(draws, table)
        self.coef_ = self.posterior_["coef"].mean(axis=(0, 1))
        self.intercept_ = float(self.posterior_["intercept"].mean())
        self.noise_std_ = float(self.posterior_["noise_std"].mean())
        return self

    def _standard_outcome(self, y: Any, n_rows: int) -> Floats:
        origin, unit = self._outcome_scale_
        return (read_outcome(y, n_rows) - origin) / unit

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the predictive mean of y, and its standard deviation if asked.

        That includes the noise, the coefficients' uncertainty and that of the row's gaps.
        """
        model, query = self._prepare(X)
        origin, unit = self._outcome_scale_
        if not return_std:
            return origin + unit * model.means(query)
        mean, deviation = model.moments(query)
        return origin + unit * mean, unit * deviation

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the ends of the central predictive interval of each row's y."""
        model, query = self._prepare(X)
        origin, unit = self._outcome_scale_
        lower, upper = origin + unit * model.quantiles(query, tail_probabilities(level))
        return lower, upper

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R^2 of `predict`, over the rows where y is known."""
        predicted = self.predict(X)
        y = read_outcome(y, len(predicted))
        known = ~np.isnan(y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(y[known], predicted[known], sample_weight=weights))

    def to_arviz(self) -> Any:
        """Return the draws as the `DataTree` that ArviZ reads."""
        check_is_fitted(self)
        return arviz_data(self.posterior_, {"coef": {"feature": list(self.coef_names_)}})
