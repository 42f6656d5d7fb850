"""Coefficients as scikit-learn's feature selectors need them: one figure a column of X."""

import inspect
from typing import Any

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.estimators.design import coefficient_counts


class ColumnImportances:
    """For a `TableCompleter` in which a column may have several coefficients, or none."""

    _schema: Any

    @property
    def feature_importances_(self) -> Floats:
        """The largest absolute coefficient of each column of X; zero if it has none."""
        counts = coefficient_counts(self._schema)
        importances = np.zeros(len(counts))
        np.maximum.at(importances, np.repeat(np.arange(len(counts)), counts), np.abs(self.coef_))
        return importances

    @property
    def coef_(self) -> Floats:
        schema, frame = self._schema, inspect.currentframe()
        caller = frame.f_back.f_globals.get("__name__", "") if frame and frame.f_back else ""
        # Selectors take `coef_` to be one a column, unchecked, and offer no hook to say otherwise.
        if caller.startswith("sklearn.feature_selection"):
            for label, count in zip(schema.labels, coefficient_counts(schema), strict=True):
                if count != 1:
                    raise ValueError(
                        f"Column {label!r} has {count} coefficients, so coef_ cannot select "
                        "columns. Give the selector importance_getter='feature_importances_'."
                    )
        return vars(self)["coef_"]

    @coef_.setter
    def coef_(self, value: Floats) -> None:
        vars(self)["coef_"] = value
