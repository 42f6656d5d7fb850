"""What the imputer and the regressor share: reading tables, and handing them back completed."""

import numbers
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from skbayes_latent._typing import Booleans, Integers
from skbayes_latent.estimators.base import LatentEstimator, tail_probabilities
from skbayes_latent.inputs.tables import Table, as_cells
from skbayes_latent.models.predictive.predictive import Predictive


class TableCompleter(OneToOneFeatureMixin, TransformerMixin, LatentEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_names(self, cells: Any, *, reset: bool) -> None:
        # scikit-learn refuses labels of mixed types; here they are simply not names.
        named = all(isinstance(label, str) for label in getattr(cells, "columns", [0]))
        if named and cells.columns.has_duplicates:
            repeated = cells.columns[cells.columns.duplicated()][0]
            raise ValueError(f"X has more than one column named {repeated!r}. Rename one.")
        checked = cells if named else np.empty((1, cells.shape[1]))
        validate_data(self, checked, reset=reset, skip_check_array=True)

    def _learn_table(self, X: Any, declared: Any, missing_values: Any) -> tuple[Table, Booleans]:
        """Read the table of a `fit`; also return which columns' levels have an order."""
        table, ordered = Table.learn(X, declared, missing_values)
        self._check_names(table.cells, reset=True)
        self.categories_ = table.categories
        return table, ordered

    def _read_table(self, X: Any, missing_values: Any = np.nan) -> Table:
        check_is_fitted(self)
        cells = as_cells(X)
        self._check_names(cells, reset=False)
        return Table.read(X, cells, self.categories_, missing_values)


def sample_tables(
    model: Predictive, table: Table, values: Any, kept: Integers, n_imputations: int, seed: int
) -> list[Any]:
    """Draw completions of `table`, from `values`: its own, perhaps with an outcome after them."""
    check_scalar(n_imputations, "n_imputations", numbers.Integral, min_val=1)
    return _tables(model.draws(values, n_imputations, seed), table, values, kept)


def interval_tables(
    model: Predictive, table: Table, values: Any, kept: Integers, level: float
) -> tuple[Any, Any]:
    lower, upper = _tables(model.intervals(values, tail_probabilities(level)), table, values, kept)
    return lower, upper


def _tables(fills: Any, table: Table, values: Any, kept: Integers) -> list[Any]:
    if values is not table.values:
        fills = fills[:, np.nonzero(np.isnan(values))[1] < table.values.shape[1]]
    return [table.completed(each, kept, as_given=True) for each in fills]
