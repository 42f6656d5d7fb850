"""Linear regression with gaps in its predictors."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.estimators.base import (
    accept,
    atomic,
    check_choice,
    check_sampling,
    seed_from,
    tail_probabilities,
)
from skbayes_latent.estimators.completion import TableCompleter
from skbayes_latent.estimators.design import describe_design, outcome_scale, posterior_of
from skbayes_latent.estimators.regression_checks import (
    check_flat_prior,
    check_size,
    set_aside_outliers,
    warn_of_products,
)
from skbayes_latent.estimators.reports import arviz_data, summary_table
from skbayes_latent.estimators.selection import ColumnImportances
from skbayes_latent.inputs.outcomes import read_outcome
from skbayes_latent.inputs.tables import Table
from skbayes_latent.models.columns.encoding import Encoding, regression_encoding
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.regression.outcome import Options
from skbayes_latent.models.regression.regression import RegressionSweep, regression_plan
from skbayes_latent.models.regression.regression_density import RegressionDensity
from skbayes_latent.models.regression.regression_predictive import Kept, OutcomePredictive, keep
from skbayes_latent.models.sampling.driver import Result, sample, stock_plan


class BayesianMissingRegressor(ColumnImportances, RegressorMixin, TableCompleter):
    """Bayesian linear regression that integrates out the gaps in X, at `fit` and at `predict`.

    It assumes a linear outcome with normal noise, and gaps that are missing at random. Gaps in y
    are allowed. A category column gets one coefficient for each level but its first, a date
    or duration one a day, and an identifier or free text none.

    Parameters
    ----------
    predictor_model : {"joint", "independent"}, default="joint"
        ``"joint"`` learns the predictors' mean and covariance. ``"independent"`` gives each gap a
        fixed normal prior with its column's observed mean and standard deviation.
    prior : {"ridge", "flat"}, default="ridge"
        ``"ridge"`` shrinks standardised coefficients by a learned amount, and works with
        collinear columns or more columns than rows. ``"flat"`` is flat in the coefficients and in
        the noise's standard deviation.
    fit_intercept : bool, default=True
    moves : emcee move, or list of moves or of (move, weight), default=None
        Run emcee's stock moves on the log-posterior, as a slow check for up to 40 unknowns.
    n_walkers : int, default=None
        None sizes it from the table.
    n_draws : int, default=None
        Draws per walker. None runs on until every effective sample size is 400.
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
        ``coef``, ``intercept`` and ``noise_std``.
    categories_ : list of ndarray or None
        Each column's levels; None for a numeric column.
    passthrough_ : list
        The identifiers and free text, which are no predictors.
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

    def __init__(
        self,
        *,
        predictor_model: str = "joint",
        prior: str = "ridge",
        fit_intercept: bool = True,
        moves: Any = None,
        n_walkers: int | None = None,
        n_draws: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.predictor_model = predictor_model
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.moves = moves
        self.n_walkers = n_walkers
        self.n_draws = n_draws
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(self, X: Any, y: Any) -> Self:
        """Sample the coefficients, the predictors' distribution and the missing cells."""
        check_choice(self.predictor_model, "predictor_model", ("joint", "independent"))
        check_choice(self.prior, "prior", ("ridge", "flat"))
        check_choice(self.fit_intercept, "fit_intercept", (False, True))
        check_sampling(self.n_walkers, self.n_draws)
        table = self._learn_table(X)
        y = read_outcome(y, len(table.values))
        check_size(table, y, self.fit_intercept)

        encoding = regression_encoding(table.values, table.categorical, table.ordered)
        y = set_aside_outliers(table, encoding, y)
        design = describe_design(table, self._column_names(table), encoding)
        intercept = bool(self.fit_intercept or design.constant)
        origin, unit = scale = outcome_scale(y, intercept=intercept)
        batch = encoding.training_batch(table.values, (y - origin) / unit)
        offsets = np.append(design.origins / design.units, origin / unit)
        options = Options(
            self.prior == "ridge", intercept, self.predictor_model == "joint", offsets
        )
        if not options.ridge:
            check_flat_prior(batch, options)
        warn_of_products(batch, encoding, [design.names[place] for place in design.places])

        draws = accept(self._sample(batch, options))
        self.posterior_: Draws = posterior_of(draws["line"], design, scale, self.fit_intercept)
        self.coef_ = self.posterior_["coef"].mean(axis=(0, 1))
        self.intercept_ = float(self.posterior_["intercept"].mean())
        self.noise_std_ = float(self.posterior_["noise_std"].mean())
        self.coef_names_ = np.array(design.names, dtype=object)
        self._kept_ = keep(draws, encoding, len(batch))._asdict()
        self._encoding_, self._outcome_scale_ = encoding.as_plain(), scale
        self._coupled_ = self.moves is not None
        return self

    def _column_names(self, table: Table) -> list[str]:
        labels = getattr(table.cells, "columns", range(self.n_features_in_))
        return [label if isinstance(label, str) else f"x{label}" for label in labels]

    def _sample(self, batch: Batch, options: Options) -> Result:
        model: RegressionSweep | RegressionDensity
        if self.moves is None:
            plan = regression_plan(batch, self.n_walkers, self.n_draws)
            model = RegressionSweep(batch, options, plan)
        else:
            model = RegressionDensity(batch, options)
            plan = stock_plan(model.n_dimensions, self.n_walkers, self.n_draws)
        seed = seed_from(self.random_state)
        return sample(
            model, plan, seed=seed, moves=self.moves, n_jobs=self.n_jobs, verbose=self.verbose
        )

    def _prepare(self, X: Any) -> tuple[OutcomePredictive, Table]:
        table = self._read_table(X)
        encoding = Encoding.from_plain(self._encoding_)
        return OutcomePredictive(encoding, Kept(**self._kept_), self.n_jobs), table

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the predictive mean of y, and its standard deviation if asked.

        That includes the noise, the coefficients' uncertainty and that of the row's gaps.
        """
        model, table = self._prepare(X)
        origin, unit = self._outcome_scale_
        if not return_std:
            return origin + unit * model.means(table.values)
        mean, deviation = model.moments(table.values)
        return origin + unit * mean, unit * deviation

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the ends of the central predictive interval of each row's y."""
        model, table = self._prepare(X)
        origin, unit = self._outcome_scale_
        lower, upper = origin + unit * model.quantiles(table.values, tail_probabilities(level))
        return lower, upper

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R^2 of `predict`, over the rows where y is known."""
        predicted = self.predict(X)
        y = read_outcome(y, len(predicted))
        known = ~np.isnan(y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(y[known], predicted[known], sample_weight=weights))

    def transform(self, X: Any) -> Any:
        """Fill each gap of X with its mean given the row's other predictors, never given y."""
        model, table = self._prepare(X)
        fills = model.predictors().means(table.values)
        return self._transformed(table, fills, np.arange(self.n_features_in_))

    def _conditioned(self, X: Any, y: Any) -> tuple[Predictive, Table, Floats, np.ndarray]:
        model, table = self._prepare(X)
        columns = np.arange(self.n_features_in_)
        if y is None:
            return model.predictors(), table, table.values, columns
        origin, unit = self._outcome_scale_
        standard = (read_outcome(y, len(table.values)) - origin) / unit
        return (
            model.with_outcome(len(columns)),
            table,
            np.column_stack([table.values, standard]),
            columns,
        )

    def sample_imputations(self, X: Any, n_imputations: int = 20, y: Any = None) -> list[Any]:
        """Return random completions of X, each of X's own type. They use `y` only if passed."""
        return self._sample_tables(*self._conditioned(X, y), n_imputations)

    def imputation_interval(self, X: Any, level: float = 0.95, y: Any = None) -> tuple[Any, Any]:
        """Return two tables with the ends of each gap's central interval, given `y` if passed."""
        return self._interval_tables(*self._conditioned(X, y), level)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Return each parameter's mean, sd, central interval, bulk ESS and R-hat."""
        check_is_fitted(self)
        draws = np.dstack([self.posterior_[name] for name in ("intercept", "coef", "noise_std")])
        index = ["intercept", *self.coef_names_, "noise_std"]
        table = summary_table(draws, index, level, coupled=self._coupled_)
        return table if self.posterior_["intercept"].any() else table.iloc[1:]

    def to_arviz(self) -> Any:
        """Return the draws as ArviZ's `InferenceData`, or from ArviZ 1.0 as a `DataTree`."""
        check_is_fitted(self)
        return arviz_data(self.posterior_, {"coef": ("feature", list(self.coef_names_))})
