"""Coefficients as scikit-learn's feature selectors need them: one figure a column of X."""

from typing import Any

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.estimators.coefficients import coefficient_counts


class ColumnImportances:
    """For a `TableCompleter` in which a column may have several coefficients, or none."""

    coef_: Floats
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
