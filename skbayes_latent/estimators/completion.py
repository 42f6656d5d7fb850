"""What the table estimators share: reading tables, and handing them back completed."""

import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.estimators.base import LatentEstimator, seed_from, tail_probabilities
from skbayes_latent.estimators.derived import Derived
from skbayes_latent.estimators.plain import as_plain, from_plain
from skbayes_latent.inputs.columns import CARRIED
from skbayes_latent.inputs.frames import as_cells
from skbayes_latent.inputs.groups import Groups, group_columns, learn_groups, read_groups
from skbayes_latent.inputs.names import find_columns, labels_of
from skbayes_latent.inputs.schema import Schema
from skbayes_latent.inputs.shifts import read_shift
from skbayes_latent.inputs.tables import Table
from skbayes_latent.models.predictive.blocks import Query, gap_numbers
from skbayes_latent.models.predictive.predictive import Completer, Predictive
from skbayes_latent.models.sampling.driver import Sampling
from skbayes_latent.models.table.model import TableModel

INTERVAL_DRAWS = 1000
"""Behind the interval of a cell that a derived column ties to others."""
_INTERVAL_CELLS = 2000
"""How many cells of a table are drawn that often at a time."""


class TableCompleter(OneToOneFeatureMixin, TransformerMixin, LatentEstimator):
    groups: Any
    n_walkers: int | None
    n_draws: int | None
    n_jobs: int | None
    random_state: Any
    verbose: bool
    _schema_: dict[str, Any]
    _derived_: tuple[Any, ...] | None
    _groups_: list[Groups]
    _table_model_: Predictive
    _STORED: ClassVar[dict[str, Any]] = {"_groups_": list[Groups], "_table_model_": TableModel}
    """The attributes that are pickled by `as_plain`, and their kinds."""

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_table_model_" in state:
            state["_table_model_"] = self._table_model_.model
        return state | {name: as_plain(state[name]) for name in self._STORED if name in state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        fitted = self.__dict__
        for name in fitted.keys() & self._STORED:
            fitted[name] = from_plain(self._STORED[name], fitted[name])
        if "_table_model_" in fitted:
            self._table_model_ = Predictive(fitted["_table_model_"])

    def _sampling(self) -> Sampling:
        seed, moves = seed_from(self.random_state), getattr(self, "moves", None)
        return Sampling(seed, self.n_walkers, self.n_draws, moves, self.n_jobs, self.verbose)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _schema(self) -> Schema:
        check_is_fitted(self)
        return Schema(**self._schema_)

    @property
    def _derived(self) -> Derived | None:
        plain = self._derived_
        return None if plain is None else Derived.from_plain(plain, Schema(**self._schema_))

    def _check_names(self, cells: Any, *, reset: bool) -> None:
        # scikit-learn refuses labels of mixed types; here they are simply not names.
        named = all(isinstance(label, str) for label in getattr(cells, "columns", [0]))
        if named and cells.columns.has_duplicates:
            repeated = cells.columns[cells.columns.duplicated()][0]
            raise ValueError(f"X has more than one column named {repeated!r}. Rename one.")
        checked = cells if named else np.empty((1, cells.shape[1]))
        validate_data(self, checked, reset=reset, skip_check_array=True)

    def _learn_table(
        self, X: Any, declared: Any = None, missing_values: Any = np.nan, passthrough: Any = None
    ) -> tuple[Table, Integers | None]:
        """Read the table of a `fit`, and remember how. Also return each row's clusters."""
        columns = []
        if self.groups is not None:
            cells = as_cells(X)
            columns = group_columns(self.groups, labels_of(cells))
            passthrough = find_columns(passthrough, cells, "passthrough", by_label=True)
            passthrough[columns] = True
        table = Table.learn(X, declared, missing_values, passthrough)
        self._check_names(table.cells, reset=True)
        self._schema_, self._derived_ = table.schema._asdict(), None
        self.categories_ = table.categories
        self.passthrough_ = [table.name(j) for j in np.flatnonzero(table.schema.flags(CARRIED))]
        self._groups_, groups = learn_groups(columns, table.columns, missing_values)
        return table, groups

    def _learn_derived(self, table: Table, expressions: Any, bounds: Floats) -> Table:
        """Remember the derived columns, and return the table with what they determine."""
        if expressions is None or (isinstance(expressions, dict) and not expressions):
            return table
        derived = Derived.learn(expressions, table, bounds)
        self._derived_ = derived.as_plain()
        return derived.computed(table)

    def _read_table(
        self, X: Any, missing_values: Any = np.nan, schema: Schema | None = None
    ) -> Table:
        schema, derived, cells = schema or self._schema, self._derived, as_cells(X)
        self._check_names(cells, reset=False)
        table = Table.read(X, cells, schema, missing_values)
        table.warn_of_unseen()
        return derived.computed(table) if derived else table

    def _query(self, table: Table, missing_values: Any = np.nan) -> Query:
        return Query(table.values, read_groups(self._groups_, table.columns, missing_values))

    def _transformed(
        self, table: Table, fills: Floats, kept: Integers, extra: dict[str, Any] | None = None
    ) -> Any:
        """Return the result of `transform`, from one fill a NaN of `table.values`."""
        if derived := self._derived:
            fills = derived.reconciled(table, fills[None])[0]
        table.warn_of_carried_gaps()
        # scikit-learn would take another library's frame to pandas through an array of objects.
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform")
        to_pandas = (chosen or get_config()["transform_output"]) == "pandas"
        return table.completed(fills, kept, as_given=False, extra=extra, to_pandas=to_pandas)

    def _sample_tables(
        self,
        draw: Callable[[int, int], Floats],
        table: Table,
        kept: Integers,
        n_imputations: int,
        shift: Any = None,
    ) -> list[Any]:
        """Return completions of `table`. `draw` takes their number and a seed."""
        check_scalar(n_imputations, "n_imputations", numbers.Integral, min_val=1)
        derived = self._derived
        amounts = (
            0 if shift is None else read_shift(shift, table, derived.targets if derived else ())
        )
        fills = draw(n_imputations, seed_from(self.random_state))
        fills += amounts
        return _tables(derived.reconciled(table, fills) if derived else fills, table, kept)

    def _interval_tables(
        self, model: Completer, table: Table, query: Query, kept: Integers, level: float
    ) -> tuple[Any, Any]:
        probabilities = tail_probabilities(level)
        ends = model.intervals(query, probabilities, self.n_jobs)
        if derived := self._derived:
            _tie_intervals(ends, model, table, query, derived, probabilities)
        lower, upper = _tables(ends, table, kept)
        return lower, upper


def _tables(fills: Floats, table: Table, kept: Integers) -> list[Any]:
    table.warn_of_carried_gaps()
    return [table.completed(each, kept, as_given=True) for each in fills]


def _tie_intervals(
    ends: Floats,
    model: Completer,
    table: Table,
    query: Query,
    derived: Derived,
    probabilities: tuple[float, float],
) -> None:
    """Where derived columns change a fill, put the quantiles of reconciled draws into `ends`."""
    gaps, affected = np.isnan(table.values), derived.affected(table)
    places = gap_numbers(gaps)
    every, size = np.flatnonzero(affected.any(axis=1)), max(1, _INTERVAL_CELLS // gaps.shape[1])
    for start in range(0, len(every), size):
        rows = every[start : start + size]
        part = replace(table, values=table.values[rows], missing=table.missing[rows])
        draws = model.draws(query.take(rows), INTERVAL_DRAWS, 0)
        draws = derived.reconciled(part, draws, quiet=True)[:, affected[rows][gaps[rows]]]
        own = places[rows][affected[rows]]
        quantiles = np.quantile(draws, probabilities, axis=0, method="inverted_cdf")
        ends[:, own] = np.where(np.isnan(ends[:, own]), np.nan, quantiles)
