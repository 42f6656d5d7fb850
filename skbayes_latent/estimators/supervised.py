"""What the regressor and the classifier share: a table model, a design and an outcome."""

import warnings
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skbayes_latent._typing import Draws, Floats, Integers
from skbayes_latent.estimators import coefficients
from skbayes_latent.estimators.base import UNSETTLED, accept, check_choice, check_sampling
from skbayes_latent.estimators.completion import TableCompleter
from skbayes_latent.estimators.regression_checks import check_plain_columns, check_size
from skbayes_latent.estimators.reports import summary_table
from skbayes_latent.estimators.selection import ColumnImportances
from skbayes_latent.estimators.unnamed import copies_of_y, unreadable
from skbayes_latent.inputs.columns import CARRIED
from skbayes_latent.inputs.frames import as_cells
from skbayes_latent.inputs.names import find_columns, labels_of
from skbayes_latent.inputs.tables import Table
from skbayes_latent.models.outcomes.base import Outcome
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Completer
from skbayes_latent.models.regression.answers import Answers, Regression
from skbayes_latent.models.regression.completing import Completions
from skbayes_latent.models.regression.designs import PlainDesign
from skbayes_latent.models.regression.fitting import fit_regression
from skbayes_latent.models.regression.formulas import FormulaDesign, read_formula
from skbayes_latent.models.regression.preparing import Task
from skbayes_latent.models.table.preparing import Data


def _formula_levels(table: Table) -> list[np.ndarray | None]:
    """Flags and numbers keep their own dtype, so that a formula can also compute with them."""
    result = list(table.categories)
    for column in np.flatnonzero(table.categorical):
        if not isinstance(table.columns[column].dtype, pd.CategoricalDtype):
            result[column] = pd.Series(result[column]).infer_objects().to_numpy()
    return result


class SupervisedEstimator(ColumnImportances, TableCompleter):
    posterior_: Draws
    _answers_: Regression
    _completer_: Regression | None
    _STORED: ClassVar[dict[str, Any]] = TableCompleter._STORED | dict.fromkeys(
        ["_answers_", "_completer_"], Regression
    )

    def __init__(
        self,
        *,
        formula: str | None = None,
        groups: Any = None,
        slopes: Any = None,
        predictor_model: str = "joint",
        prior: str = "auto",
        fit_intercept: bool = True,
        moves: Any = None,
        n_walkers: int | None = None,
        n_draws: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.formula = formula
        self.groups = groups
        self.slopes = slopes
        self.predictor_model = predictor_model
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.moves = moves
        self.n_walkers = n_walkers
        self.n_draws = n_draws
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _learn_predictors(self, X: Any) -> tuple[Table, Integers | None, bool]:
        """Return the table, each row's cluster, and whether the model is to have an intercept."""
        check_choice(self.predictor_model, "predictor_model", ("joint", "independent"))
        check_choice(self.prior, "prior", ("auto", "ridge", "flat"))
        check_choice(self.fit_intercept, "fit_intercept", (False, True))
        check_sampling(self.n_walkers, self.n_draws)
        if self.slopes is not None and self.groups is None:
            raise ValueError("slopes needs groups, the column that names each row's cluster.")
        if self.groups is not None and self.moves is not None:
            raise ValueError("emcee's stock moves cannot sample groups. Use moves=None.")
        if self.formula is None:
            table, groups = self._learn_table(X)
            return table, groups, bool(self.fit_intercept or coefficients.find_constant(table))
        names = coefficients.column_names(labels_of(as_cells(X)))
        used, as_levels, has_intercept = read_formula(self._formula, names)
        table, groups = self._learn_table(X, as_levels, np.nan, unreadable(X, ~used))
        for column in np.flatnonzero(used & table.carried):
            raise ValueError(
                f"formula names {table.name(column)!r}, which holds the groups, an identifier or "
                f"free text. If it holds levels, write C({names[column]}). After '.', subtract it."
            )
        return table, groups, has_intercept

    @property
    def _formula(self) -> Any:
        return self.formula if self.fit_intercept else f"{self.formula} - 1"

    def _sample(
        self, table: Table, groups: Integers | None, intercept: bool, y: Floats, outcome: Outcome
    ) -> Draws:
        """Fit the model to standardised y or class numbers, and return draws in X's own units.

        `coef` and `intercept` lead with (walker, draw, output).
        """
        columns, named = coefficients.column_names(table.schema.labels), ~table.carried
        if self.formula is None:
            check_size(table, y, named)
            check_plain_columns(table, self.fit_intercept)
            plain = PlainDesign.of(coefficients.coefficient_counts(table.schema), table.categorical)
            make_design: Any = lambda completed: plain  # noqa: E731
        else:
            named, as_levels, _ = read_formula(self._formula, columns)
            if (copies := copies_of_y(table, ~named, y)).any():
                table = self._learn_table(table.source, as_levels, np.nan, copies | table.carried)[
                    0
                ]
            check_size(table, y, named)
            make_design = partial(
                FormulaDesign.learn, self._formula, columns, _formula_levels(table)
            )
        data = Data(table.values, table.categorical, table.ordered, groups)
        joint = self.predictor_model == "joint"
        unnamed = ~(named | table.carried | table.empty)
        sloped = find_columns(self.slopes, table.cells, "slopes", by_label=True)
        slopes = {j: table.name(j) for j in np.flatnonzero(sloped).tolist()}
        task = Task(
            data, y, outcome, self.prior, joint, intercept, named & ~table.empty, unnamed, slopes
        )
        fit = fit_regression(task, make_design, self._sampling())
        design = fit.answers.design
        names = (
            design.names
            if isinstance(design, FormulaDesign)
            else coefficients.plain_names(table.schema)
        )
        accept(fit.result)
        if not fit.table_settled:
            warnings.warn(UNSETTLED, ConvergenceWarning, stacklevel=4)
        self._table_model_, self._answers_, self._completer_ = fit.table, fit.answers, fit.completer
        self.converged_ = fit.result.converged and fit.table_settled
        self.n_iter_, self._shrinks_, own = fit.result.n_steps, fit.shrinks, fit.result.draws
        self.coef_names_, self._coupled_ = np.array(names, dtype=object), self.moves is not None

        coef, offset = coefficients.unstandardised(own["coef"], fit.answers.standard, len(names))
        draws = {"coef": coef, "intercept": offset, "noise_std": own["noise"][..., 0]}
        groupings = [columns[each.column] for each in self._groups_]
        return draws | coefficients.spreads(own["covariances"], fit.answers, groupings, names)

    def _without_intercept(self, draws: Draws, table: Table) -> Draws:
        """Hand an intercept that was not asked for to the constant column that stands for it."""
        if self.fit_intercept or self.formula is not None:
            return draws
        if constant := coefficients.find_constant(table):
            draws["coef"][..., constant[0]] = draws["intercept"] / constant[1]
        return draws | {"intercept": np.zeros_like(draws["intercept"])}

    def _standard_outcome(self, y: Any, n_rows: int) -> Floats:
        raise NotImplementedError

    def _prepare(self, X: Any) -> tuple[Answers, Query]:
        """Read only the columns that the model names: people pass a whole frame, with y in it."""
        schema, design = self._schema, self._answers_.design
        if isinstance(design, FormulaDesign):
            named = set(design.used)
            schema = schema._replace(
                kinds=[each if j in named else CARRIED for j, each in enumerate(schema.kinds)],
                categories=[
                    each if j in named else None for j, each in enumerate(schema.categories)
                ],
            )
        query = self._query(self._read_table(X, schema=schema))
        return Answers(self._answers_, self._table_model_, self.n_jobs), query

    def transform(self, X: Any) -> Any:
        """Fill each gap of X with its mean given the row's other columns, never given y."""
        table = self._read_table(X)
        fills = self._table_model_.means(self._query(table), self.n_jobs)
        return self._transformed(table, fills, np.arange(self.n_features_in_))

    def _conditioned(self, X: Any, y: Any) -> tuple[Completer, Table, Query, Integers]:
        table = self._read_table(X)
        model: Completer = self._table_model_
        if y is not None:
            outcome = self._standard_outcome(y, len(table.values))
            model = Completions(self._completer_ or self._answers_, self._table_model_, outcome)
        return model, table, self._query(table), np.arange(self.n_features_in_)

    def sample_imputations(self, X: Any, n_imputations: int = 20, y: Any = None) -> list[Any]:
        """Return random completions of X, each of X's own type. They use `y` only if passed."""
        model, table, query, kept = self._conditioned(X, y)
        draw = partial(model.draws, query, n_jobs=self.n_jobs)
        return self._sample_tables(draw, table, kept, n_imputations)

    def imputation_interval(self, X: Any, level: float = 0.95, y: Any = None) -> tuple[Any, Any]:
        """Return two tables with the ends of each gap's central interval, given `y` if passed."""
        return self._interval_tables(*self._conditioned(X, y), level)

    def _named_draws(self) -> tuple[Floats, pd.Index]:
        """Return every parameter's draws, shaped (walker, draw, parameter), and their names."""
        check_is_fitted(self)
        posterior, terms = self.posterior_, ["intercept", *self.coef_names_]
        draws = np.concatenate([posterior["intercept"][..., None], posterior["coef"]], axis=-1)
        if not posterior["intercept"].any():
            draws, terms = draws[..., 1:], terms[1:]
        spreads = [name for name in posterior if name not in ("coef", "intercept")]
        index = pd.Index([*terms, *spreads])
        if draws.ndim == 4:  # Each class against the first.
            labels = [(label, term) for label in self.classes_[1:] for term in terms]
            index = pd.MultiIndex.from_tuples(
                [*labels, *(("", name) for name in spreads)], names=["class", "term"]
            )
            draws = draws[:, :, 1:].reshape(*draws.shape[:2], -1)
        return np.dstack([draws, *(posterior[name] for name in spreads)]), index

    def summary(self, level: float = 0.95, *, exponentiate: bool = False) -> pd.DataFrame:
        """Return each parameter's mean, sd, central interval, bulk ESS and R-hat.

        With `exponentiate`, the coefficients and the intercept become ratios. Their ``mean`` is
        then the geometric mean, and their ``sd`` stays that of the logarithm.

        If ``prior="auto"`` had under two rows a term, a last column marks what it has ``shrunk``.
        """
        table = summary_table(*self._named_draws(), level, coupled=self._coupled_, nested=True)
        n_effects = len(table) - len(self.posterior_.keys() - {"coef", "intercept"})
        if self._shrinks_:
            table["shrunk"] = table.index.get_level_values(-1).isin(self.coef_names_)
        if exponentiate:
            ends = table.columns.get_indexer(["mean", "lower", "upper"])
            with np.errstate(over="ignore"):
                table.iloc[:n_effects, ends] = np.exp(table.iloc[:n_effects, ends])
        table.attrs.update(level=level, exponentiated=exponentiate)
        return table
