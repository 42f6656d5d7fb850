"""The imputer's `indicator_`, built on demand so that its pickles hold no scikit-learn object."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import MissingIndicator

from skbayes_latent._typing import Booleans


def fitted_indicator(flagged: Booleans, missing_values: Any, names: Any) -> MissingIndicator:
    """Return a `MissingIndicator` that has seen `missing_values` in the flagged columns alone."""
    is_number = isinstance(missing_values, int | float | np.number)
    row = np.full((1, len(flagged)), 1 if is_number and missing_values == 0 else 0, dtype=object)
    row[:, flagged] = missing_values
    cells = row.astype(float) if is_number else row
    indicator = MissingIndicator(missing_values=missing_values, error_on_new=False)
    return indicator.fit(cells if names is None else pd.DataFrame(cells, None, names, cells.dtype))
