"""Coefficients as scikit-learn's feature selectors need them: one figure a column of X."""

import inspect
from typing import Any

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.estimators.coefficients import coefficient_counts


class ColumnImportances:
    """For a `TableCompleter` in which a column may have several coefficients, or none."""

    _schema: Any
    _answers_: Any
    formula: str | None

    @property
    def _owners(self) -> tuple[Integers, ...]:
        """Pairs of a column and a coefficient that reads it."""
        counts = coefficient_counts(self._schema)
        if self.formula is not None:
            return np.nonzero(self._answers_.design.uses)
        return np.repeat(np.arange(len(counts)), counts), np.arange(sum(counts))

    @property
    def feature_importances_(self) -> Floats:
        """The largest absolute coefficient of each column of X; zero if it has none."""
        columns, terms = self._owners
        importances, sizes = np.zeros(len(self._schema.labels)), np.abs(np.atleast_2d(self.coef_))
        np.maximum.at(importances, columns, sizes.max(axis=0)[terms])
        return importances

    @property
    def coef_(self) -> Floats:
        schema, frame = self._schema, inspect.currentframe()
        caller = frame.f_back.f_globals.get("__name__", "") if frame and frame.f_back else ""
        # Selectors take `coef_` to be one a column, unchecked, and offer no hook to say otherwise.
        if caller.startswith("sklearn.feature_selection"):
            columns, terms = self._owners
            counts = np.bincount(columns, minlength=len(schema.labels))
            for column in (
                np.flatnonzero(counts != 1) if (counts != 1).any() else columns[terms != columns]
            ):
                raise ValueError(
                    f"Column {schema.labels[column]!r} has {counts[column]} coefficients, or one "
                    "out of order, so coef_ cannot select columns. Give the selector "
                    "importance_getter='feature_importances_'."
                )
        return vars(self)["coef_"]

    @coef_.setter
    def coef_(self, value: Floats) -> None:
        vars(self)["coef_"] = value
