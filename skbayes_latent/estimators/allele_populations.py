"""Rows of counts as populations, and the long tables that report on each."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent._typing import Floats
from skbayes_latent.inputs.alleles.groups import BLANK, is_nameless
from skbayes_latent.inputs.alleles.messages import listing, name_row
from skbayes_latent.inputs.alleles.tables import People, Rows, read


class SampleSizeError(ValueError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` works on attributes that need the size."""

    def __init__(self, *args: Any) -> None:
        default = (
            "The data are percentages, proportions or fractional weights, which give point "
            "estimates only. Standard errors, intervals, tests and posteriors need the number of "
            "people: pass sample_size= with the data."
        )
        super().__init__(*(args or [default]))


def read_populations(X: Any, phenotypes: tuple[str, ...], sample_size: Any) -> Rows:
    """Read rows of head counts, and refuse every other form."""
    rows = read(X, phenotypes, sample_size)
    if isinstance(rows, People):
        raise ValueError(
            "X lists people, and this needs a row of counts for each population. "
            "Make them with count_phenotypes(X, groups=...)."
        )
    if not rows.filled.any():
        raise ValueError("X holds nobody: every count is zero or blank.")
    if not rows.sized:
        raise SampleSizeError
    return rows


def comparable_counts(rows: Rows) -> Floats:
    """Return the counts of the rows that are populations: not totals, nor people from nowhere."""
    keep = rows.distinct
    numbered = rows.names.dtype.kind in "iuf"
    nameless = keep & (rows.names.isna() if numbered else [*map(is_nameless, rows.names)])
    # `count_phenotypes` means its row to be nameless. Another may be a name that got lost.
    if lost := [row for row in np.flatnonzero(nameless) if str(rows.names[row]) != BLANK]:
        sizes = rows.counts.sum(axis=0)
        found = listing(lost, lambda row: f"{name_row(rows.names, row)} ({sizes[row]:,.0f} people)")
        warnings.warn(
            f"Rows that name no population are left out of the test: {found}. "
            "Name them to have them compared.",
            stacklevel=3,
        )
    return rows.counts[:, keep & ~nameless]


def long_table(
    rows: Rows, columns: dict[str, Any], kind: str, labels: Sequence[str], level: float
) -> pd.DataFrame:
    """Index `columns`, each shaped (label, filled row), by population and label, after ``n``."""
    sizes = np.rint(rows.counts[:, rows.filled].sum(axis=0)).astype(int)
    columns = {"n": np.tile(sizes, (len(labels), 1))} | columns
    # Levels in order of appearance keep `unstack` from sorting the table.
    codes, names = pd.factorize(rows.names[rows.filled].to_flat_index(), use_na_sentinel=False)
    places: Any = [codes.repeat(len(labels)), np.tile(np.arange(len(labels)), len(codes))]
    index = pd.MultiIndex([names.to_list(), labels], places, names=["population", kind])
    table = pd.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index)
    table.attrs["level"] = float(level)  # For a figure's legend.
    return table
