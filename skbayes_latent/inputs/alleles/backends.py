"""Polars and Arrow columns under plain names and types."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd
from narwhals.dependencies import get_pyarrow


def as_eager(X: Any, name: str) -> Any:
    """Wrap a polars or Arrow container for narwhals; return anything else as it is."""
    if isinstance(X, pd.Series | pd.DataFrame):
        return X
    if pa := get_pyarrow():
        # NumPy would read these by position, without their names or their dictionary's gaps.
        if isinstance(X, pa.RecordBatch):
            X = pa.table(X)
        elif isinstance(X, pa.Array):
            X = pa.chunked_array([X])
    # narwhals warns of a Dask frame, which it serves only with a plug-in.
    is_dask = hasattr(X, "__dask_graph__") and hasattr(X, "columns")
    X = X if is_dask else nw.from_native(X, allow_series=True, pass_through=True)
    if is_dask or isinstance(X, nw.LazyFrame):
        raise TypeError(
            f"{name} is a lazy frame. Collect it first: {name}.collect() in polars, "
            f"{name}.compute() in Dask."
        )
    return X


def plain_column(column: Any) -> Any:
    """Return a narwhals or pandas column in a type that can be factorised; others as they are."""
    if isinstance(column, nw.Series):
        if column.implementation.is_pyarrow():
            column = nw.from_native(_decode(column.to_native()), series_only=True)
        # polars reads a name such as `^a$` as a pattern.
        return column.alias("column")
    if isinstance(column, pd.Series) and isinstance(column.dtype, pd.ArrowDtype):
        values = pd.arrays.ArrowExtensionArray(_decode(get_pyarrow().array(column.array)))
        return pd.Series(values, column.index, name=column.name)
    return column


def _decode(values: Any) -> Any:
    """Arrow's kernels lack `string_view`, and NumPy fills a dictionary's gaps with its values."""
    pa = get_pyarrow()
    is_dictionary = pa.types.is_dictionary(values.type)
    kind = values.type.value_type if is_dictionary else values.type
    if pa.types.is_string_view(kind):
        kind = pa.large_string()
    if is_dictionary:
        values = values.cast(pa.dictionary(values.type.index_type, kind))
    return values.cast(kind)
