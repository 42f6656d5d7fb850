"""Posterior draws as a summary table, or as ArviZ data."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.estimators.base import tail_probabilities
from skbayes_latent.models.sampling.diagnostics import diagnose


def summary_table(draws: Floats, index: Any, level: float, *, coupled: bool) -> pd.DataFrame:
    """Summarise draws shaped (walker, draw, quantity), one row a quantity."""
    lower, upper = np.quantile(draws, tail_probabilities(level), axis=(0, 1))
    ess, r_hat = diagnose(draws, coupled=coupled)
    columns = {
        "mean": draws.mean(axis=(0, 1)),
        "sd": draws.std(axis=(0, 1)),
        "lower": lower,
        "upper": upper,
        "ess": ess,
        "r_hat": r_hat,
    }
    return pd.DataFrame(columns, index=index)


def arviz_data(posterior: Draws, labels: Mapping[str, Mapping[str, Sequence[Any]]]) -> Any:
    """Return an `InferenceData` under ArviZ 0.x, and a `DataTree` from 1.0.

    `labels` gives each array's dimensions, by name, and their coordinates.
    """
    dims = {name: list(own) for name, own in labels.items()}
    coords = {name: list(values) for own in labels.values() for name, values in own.items()}
    with warnings.catch_warnings():
        # ArviZ 0.x announces 1.0 on import, and both are served here.
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
        # It takes more chains than draws for swapped axes, but many short walkers are meant.
        warnings.filterwarnings("ignore", "More chains|Found chain dimension", UserWarning)
        import arviz

        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior, dims=dims, coords=coords)
        return arviz.from_dict({"posterior": posterior}, dims=dims, coords=coords)
