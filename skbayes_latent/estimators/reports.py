"""Posterior draws as a summary table, or as ArviZ data."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy import arviz

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.estimators.base import tail_probabilities
from skbayes_latent.models.sampling.diagnostics import diagnose


def summary_table(
    draws: Floats, index: Any, level: float, *, coupled: bool, nested: bool = False
) -> pd.DataFrame:
    """Summarise draws shaped (walker, draw, quantity), one row a quantity."""
    lower, upper = np.quantile(draws, tail_probabilities(level), axis=(0, 1))
    ess, r_hat = diagnose(draws, coupled=coupled, nested=nested)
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
    """Return the `DataTree` that ArviZ reads.

    `labels` gives each array's dimensions, by name, and their coordinates.
    """
    dims = {name: list(own) for name, own in labels.items()}
    coords = {name: list(values) for own in labels.values() for name, values in own.items()}
    with warnings.catch_warnings():
        # It takes more chains than draws for swapped axes, but many short walkers are meant.
        warnings.filterwarnings("ignore", "More chains|Found chain dimension", UserWarning)
        return arviz.from_dict({"posterior": posterior}, dims=dims, coords=coords)
