"""The drop-in imputer."""

import math
import numbers
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import MissingIndicator
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.estimators.base import UNSETTLED, atomic, check_choice, check_sampling
from skbayes_latent.estimators.completion import TableCompleter
from skbayes_latent.estimators.fresh_seeds import fresh_seed
from skbayes_latent.estimators.indicator import fitted_indicator
from skbayes_latent.inputs.bounds import read_bounds
from skbayes_latent.inputs.tables import Table
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.imputations import fingerprint, impute
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.table.fitting import fit_table
from skbayes_latent.models.table.mixture import Mixture
from skbayes_latent.models.table.preparing import Data, Prepared

MAX_COMPONENTS = 1024


class BayesianImputer(TableCompleter):
    """Fill gaps with their posterior mean under a Bayesian mixture of Gaussians.

    Numeric columns may be skewed, bounded, zero-inflated, counts or ratings. Columns of strings,
    booleans or a category dtype are filled with their likeliest level. Dates and durations are
    filled as such. Identifiers and free text are carried along unchanged.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Gaussians in the mixture. ``"auto"`` takes as many as gain on hidden cells. One is the
        classical normal model, and much the quickest.
    categorical_features : list of str, int or bool, default=None
        Numeric columns that hold category codes: names, positions, or one flag a column.
    groups : str, int or list, default=None
        The column that names each row's cluster, such as a pupil's school, or several for nested
        or crossed clusters. Each cluster gets its own intercepts, and its own slopes where those
        differ. A column that is constant within clusters gets one value a cluster.
    passthrough : list of str, int or bool, default=None
        More columns to carry along unchanged. They are not filled, and inform no fill.
    derived : dict, default=None
        Columns that follow from others, as `DataFrame.eval` reads them:
        ``{"bmi": "weight / height**2"}``. Every completion agrees with these expressions.
    missing_values : number or str, default=np.nan
        What marks a gap. NaN, None, nulls and blank strings always do.
    min_value, max_value : float, array-like, dict or Series, default=-inf and inf
        Bounds to which the distribution of each numeric gap is truncated: one for all columns,
        one a column, or by name. A value may name another column, for a limit that differs by row.
        Where observed values lie outside them, `fit` takes the gaps as censored.
    sample_posterior : bool, default=False
        Make `transform` return a random completion instead of the mean, a new one at each call.
    add_indicator : bool, default=False
        Append a 0/1 column for each column that had gaps at `fit`.
    keep_empty_features : bool, default=False
        Fill a column that had no value at `fit` with zeros, instead of dropping it.
    n_walkers, n_draws : int, default=None
        Independent chains, and the draws kept of each. None sizes them from the table.
        Completions of the fitted table do not use these draws.
    n_jobs : int, default=None
        joblib workers, across groups of walkers and across blocks of rows. Results do not
        depend on it.
    random_state : int, RandomState or Generator, default=None
        Seeds `fit` and the draws.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    n_components_ : int
    converged_ : bool
        Whether the columns' means, spreads and correlations had stopped drifting, and the walkers
        agreed on them, in every stage of the warm-up.
    n_iter_ : int
        The sweeps that a walker took.
    trace_ : dict of ndarray of shape (n_walkers, n_steps)
        Those quantities during its first stage, on the model's own scale.
    categories_ : list of ndarray or None
        Each column's levels; None for a numeric column.
    passthrough_ : list
        The columns that are carried along: identifiers, free text and those in `passthrough`.
    indicator_ : MissingIndicator or None
        Its ``features_`` are the columns that get an indicator.
    posterior_ : dict of ndarray of shape (n_walkers, n_draws, n_components, ...)
        ``weights``, ``means`` and ``precisions``, on the model's own scale. Walkers settle in
        different modes, so components do not correspond across walkers. A wide table has a
        factor model instead, with no axis of components: ``mean``, ``loadings`` and ``noise``,
        whose covariance is ``loadings @ loadings.T + np.diag(noise)``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> import numpy as np
    >>> from skbayes_latent import BayesianImputer
    >>> X = np.arange(1.0, 11)[:, None] * [1, 2]
    >>> BayesianImputer(random_state=0).fit(X).transform([[33, np.nan]]).round()
    array([[33., 66.]])
    """

    def __init__(
        self,
        *,
        n_components: int | str = "auto",
        categorical_features: Any = None,
        groups: Any = None,
        passthrough: Any = None,
        derived: Any = None,
        missing_values: Any = np.nan,
        min_value: Any = -np.inf,
        max_value: Any = np.inf,
        sample_posterior: bool = False,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        n_walkers: int | None = None,
        n_draws: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.categorical_features = categorical_features
        self.groups = groups
        self.passthrough = passthrough
        self.derived = derived
        self.missing_values = missing_values
        self.min_value = min_value
        self.max_value = max_value
        self.sample_posterior = sample_posterior
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.n_walkers = n_walkers
        self.n_draws = n_draws
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the joint distribution of the columns of X. `y` is ignored."""
        self._check_arguments()
        table, groups = self._learn_table(
            X, self.categorical_features, self.missing_values, self.passthrough
        )
        bounds = read_bounds(table, self.min_value, self.max_value, self.missing_values)
        table = self._learn_derived(table, self.derived, bounds.columns)
        self._choose_columns(table)

        data = Data(table.values, table.categorical, table.ordered, groups, *bounds)
        n_components = None if self.n_components == "auto" else int(self.n_components)
        prepared = Prepared(data, n_components)
        for column, share in prepared.lost_shares().items():
            raise ValueError(
                f"The bounds of column {table.name(column)!r} say that its gaps are censored. But "
                f"it has gaps in about {share:.0%} of the rows whose other cells put it far from "
                "its limit, so some values were simply lost. Say which gaps are censored: let "
                "min_value or max_value name a column that holds the limit in those rows alone."
            )
        fit = fit_table(prepared, self._sampling())
        self._fingerprint_ = fingerprint(Query(table.values, groups, bounds.rows))
        self._table_model_, self._draws_shape_ = Predictive(fit.model), fit.shape
        self.n_components_ = prepared.n_components
        self.converged_ = fit.converged
        self.n_iter_ = fit.result.n_steps
        self._by_row_ = bounds.rows is not None
        self.trace_ = {
            quantity if column is None else f"{quantity} of {table.name(column)}": steps
            for (quantity, column), steps in fit.trace.items()
        }
        if not fit.converged:
            warnings.warn(UNSETTLED, ConvergenceWarning, stacklevel=3)
        return self

    def _check_arguments(self) -> None:
        check_sampling(self.n_walkers, self.n_draws)
        if isinstance(self.n_components, str):
            check_choice(self.n_components, "n_components", ("auto",))
        else:
            check_scalar(
                self.n_components,
                "n_components",
                numbers.Integral,
                min_val=1,
                max_val=MAX_COMPONENTS,
            )
        for name in ("sample_posterior", "add_indicator", "keep_empty_features"):
            check_choice(getattr(self, name), name, (False, True))
        if np.ndim(self.missing_values):
            raise ValueError(f"missing_values must be one value; got {self.missing_values!r}.")

    def _choose_columns(self, table: Table) -> None:
        empty = table.empty & (not self.keep_empty_features)
        self._kept_ = np.flatnonzero(~empty)
        if empty.any():
            warnings.warn(
                "Skipping features without any observed values: "
                f"{[table.name(column) for column in np.flatnonzero(empty)]}. "
                "Pass keep_empty_features=True to keep them, filled with zeros.",
                stacklevel=4,
            )
        self._flagged_ = np.logical_and(table.missing.any(axis=0), self.add_indicator)

    @property
    def indicator_(self) -> MissingIndicator | None:
        check_is_fitted(self)
        if not self.add_indicator:
            return None
        return fitted_indicator(
            self._flagged_, self.missing_values, getattr(self, "feature_names_in_", None)
        )

    @property
    def posterior_(self) -> Draws:
        check_is_fitted(self)
        shape, draws = self._draws_shape_, self._table_model_.model.draws
        flat = draws._asdict()
        if isinstance(draws, Mixture):
            weights = np.exp(draws.constants - 0.5 * np.linalg.slogdet(draws.precisions)[1])
            flat = {"weights": weights, "means": draws.means, "precisions": draws.precisions}
        return {name: each.reshape(shape + each.shape[1:]) for name, each in flat.items()}

    def _prepare(self, X: Any) -> tuple[Table, Query]:
        table = self._read_table(X, self.missing_values)
        query = self._query(table, self.missing_values)
        if self._by_row_:
            bounds = read_bounds(table, self.min_value, self.max_value, self.missing_values)
            query = replace(query, bounds=bounds.rows)
        return table, query

    def transform(self, X: Any) -> Any:
        """Fill each gap with its posterior mean, or its likeliest level.

        A row's gaps may have any pattern. Its result depends on that row alone, and with `groups`
        on the other rows of its clusters.

        Returns
        -------
        ndarray or frame of shape (n_samples, n_features_out)
            An array, unless `set_output` says otherwise. A frame with category columns comes
            back as a frame, so that they keep their dtypes.
        """
        (table, query), model = self._prepare(X), self._table_model_
        if self.sample_posterior:
            fills = self._draws(table, query, 1, fresh_seed(self, table))[0]
        else:
            fills = model.means(query, self.n_jobs)
        indicators = {}
        if self._flagged_.any():
            names = self.get_feature_names_out()[len(self._kept_) :]
            flags = table.missing[:, self._flagged_].astype(table.values.dtype)
            indicators = dict(zip(names, flags.T, strict=True))
        return self._transformed(table, fills, self._kept_, indicators)

    def sample_imputations(
        self, X: Any, n_imputations: int = 20, *, shift: Any = None
    ) -> list[Any]:
        """Return random completions of X, each of X's own type, for multiple imputation.

        They differ as much as the gaps and the model's parameters are uncertain. Pass the
        analyses of them to `pool`.

        If X holds the rows that `fit` saw, each completion runs a walker of its own, so they are
        independent, and time grows with their number. Other rows share the stored draws.

        `shift`, such as ``{"pressure": -5}``, is added to a column's drawn gaps, for a sensitivity
        analysis. An amount may also be an array with one value a row.
        """
        table, query = self._prepare(X)
        draw = partial(self._draws, table, query)
        return self._sample_tables(draw, table, self._kept_, n_imputations, shift)

    def _draws(self, table: Table, query: Query, n_draws: int, seed: int) -> Floats:
        """Run a walker for each draw if these are the fitted rows, or else use stored draws."""
        has_gaps, n_stored = np.isnan(query.values).any(), math.prod(self._draws_shape_)
        if not has_gaps or fingerprint(query) != self._fingerprint_:
            if has_gaps and n_draws > n_stored:
                warnings.warn(
                    f"These {n_draws} imputations share the {n_stored} draws that fit stored, so "
                    "they are not independent. Fit on this very table, or raise n_walkers.",
                    stacklevel=4,
                )
            return self._table_model_.draws(query, n_draws, seed, self.n_jobs)
        bounds = read_bounds(table, self.min_value, self.max_value, self.missing_values)
        data = Data(table.values, table.categorical, table.ordered, query.groups, *bounds)
        sampling = replace(self._sampling(), seed=seed)
        fills, settled = impute(Prepared(data, self.n_components_), query, n_draws, sampling)
        if not settled and self.converged_:
            warnings.warn(UNSETTLED, ConvergenceWarning, stacklevel=4)
        return fills

    def imputation_interval(self, X: Any, level: float = 0.95) -> tuple[Any, Any]:
        """Return two tables of X's own type, with the ends of each gap's central interval.

        Observed cells are their own interval. Unordered categories have none, and stay gaps.
        """
        table, query = self._prepare(X)
        return self._interval_tables(self._table_model_, table, query, self._kept_, level)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log predictive density of the observed cells of a row of X."""
        table, query = self._prepare(X)
        if not len(table.values):
            raise ValueError("X needs at least one row to be scored.")
        return float(self._table_model_.log_densities(query, self.n_jobs).mean())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns of `transform`."""
        names = super().get_feature_names_out(input_features)
        indicators = [f"missingindicator_{name}" for name in names[self._flagged_]]
        return np.array([*names[self._kept_], *indicators], dtype=object)
