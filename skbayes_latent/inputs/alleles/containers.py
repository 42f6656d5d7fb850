"""Lists, mappings, arrays and frames, as either a frame of counts or a column of labels."""

import re
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skbayes_latent.inputs.alleles.backends import as_eager, plain_column
from skbayes_latent.inputs.alleles.blood_labels import (
    MISSING,
    TOTAL,
    read_header,
    read_labels,
    tidy,
)
from skbayes_latent.inputs.alleles.numbers import read_factors, read_numbers

_NUMERIC = ("integer", "floating", "mixed-integer-float")
NUMBER = re.compile(r"-?(?:inf|\d(?:[\d.,' %()]|e[+-])*)")
HEAD = 64
"""So many cells are enough to tell what a column holds."""


def as_table(X: Any, phenotypes: tuple[str, ...]) -> Any:
    """Return a pandas frame of counts, or one column of labels."""
    if sparse.issparse(X):
        raise TypeError("Sparse input is not supported: pass X.toarray().")
    if isinstance(X, Mapping):
        if all(np.ndim(value) == 0 for value in X.values()):
            return _one_row(X.items(), phenotypes)
        X = pd.DataFrame(X)
    if not isinstance(X, pd.Series | pd.DataFrame):
        X = _as_pandas_or_series(X, len(phenotypes))
    if isinstance(X, pd.DataFrame):
        if X.shape[1] != 1:
            return X
        X = X.iloc[:, 0]
    X = plain_column(X)
    if not (isinstance(X, pd.Series) and _holds_counts(X, phenotypes)):
        return X
    if X.index.inferred_type == "integer" and len(X) != len(phenotypes):
        raise ValueError(
            f"X is one column of {len(X)} numbers, or 1 feature(s). Give {len(phenotypes)} counts "
            f"in the order {phenotypes}, or people's phenotypes by name."
        )
    in_order = X.index.equals(pd.RangeIndex(len(X)))
    return pd.DataFrame([X.to_numpy()]) if in_order else _one_row(X.items(), phenotypes)


def _as_pandas_or_series(X: Any, n_phenotypes: int) -> Any:
    """Convert to pandas, except for a text column that its own library can encode faster."""
    X = as_eager(X, "X")
    if isinstance(X, nw.DataFrame):
        if X.shape[1] != 1:
            columns = zip(X.columns, X.iter_columns(), strict=True)
            return pd.DataFrame({name: plain_column(each).to_numpy() for name, each in columns})
        X = next(X.iter_columns())
    if isinstance(X, nw.Series):
        X = plain_column(X)
        return pd.Series(X.to_numpy()) if X.dtype.is_numeric() else X
    # Left to itself, NumPy would turn the NaN and numbers in a list of labels into text.
    array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if array.ndim not in (1, 2):
        raise ValueError(
            "X must be rows of counts, a mapping of counts or a column of phenotypes; "
            f"got a {type(X).__name__} with {array.ndim} dimensions."
        )
    # A zero for each phenotype is an empty row of counts, and not so many people of group O.
    if array.ndim == 1 and list(map(tidy, array[: n_phenotypes + 1])) != ["0"] * n_phenotypes:
        return pd.Series(array, dtype=object if array.dtype.kind in "OU" else None)
    return pd.DataFrame(np.atleast_2d(array), copy=False)


def _holds_counts(column: pd.Series, phenotypes: tuple[str, ...]) -> bool:
    """Whether a lone column is one population's counts, and not people's labels."""
    head = column.iloc[:HEAD]
    if head.dtype == "category":
        return False
    if head.index.inferred_type != "integer" and any(
        read_header(flat_name(name), phenotypes)[0] for name in head.index
    ):
        cells = set(map(tidy, head))
    elif pd.api.types.infer_dtype(head) in _NUMERIC:
        cells = set(map(tidy, head.dropna()))
        if len(column) == len(phenotypes) and cells - {"0"} and cells <= {"0", *phenotypes}:
            raise ValueError(
                f"{head.tolist()} could be counts or people, as the phenotypes are named by "
                "numbers. Give counts as a row, [[...]], and people as text."
            )
    else:
        return False
    # Zero is a way to write O, and a number may be a phenotype's name.
    return any(NUMBER.fullmatch(cell) and cell not in ("0", *phenotypes) for cell in cells)


def flat_name(name: Any) -> Any:
    """`DataFrame.value_counts` keys its result by tuples."""
    return " ".join(map(str, name)) if isinstance(name, tuple) else name


def _one_row(items: Any, phenotypes: tuple[str, ...]) -> pd.DataFrame:
    """Read counts by label. Unlike columns, labels may repeat a phenotype or leave one out."""
    names, labels, kept, in_percent = [], [], [], False
    for name, cell in items:
        label, percent = read_header(flat_name(name), phenotypes)
        is_note = isinstance(cell, str) and not NUMBER.fullmatch(tidy(cell))
        if label or not (is_note or TOTAL.fullmatch(str(name)) or name in ("n", "N")):
            names.append(flat_name(name))
            labels.append(phenotypes[label.phenotype] if label else flat_name(name))
            kept.append(cell)
            in_percent |= percent
    cells = np.array(kept, dtype=object)
    codes = read_labels(labels, np.nan_to_num(read_numbers(cells).values), phenotypes)
    typed = codes != MISSING
    values, percent = read_factors(cells, "X", typed, pd.Index(names, dtype=object))
    counts = np.bincount(codes[typed], values[typed], len(phenotypes))
    suffix = " %" if percent or in_percent else ""
    return pd.DataFrame([counts], columns=[name + suffix for name in phenotypes])
