"""Arrow columns as pandas arrays, and back in their own Arrow type."""

from typing import Any

import pandas as pd
lazy import pyarrow as pa


def from_arrow(column: Any) -> Any:
    """Convert an Arrow array. Integers keep every digit, and a dictionary keeps its order."""
    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    kind = column.type
    if pa.types.is_dictionary(kind):
        entries = (entry for chunk in column.chunks for entry in chunk.dictionary.to_pylist())
        levels = [entry for entry in dict.fromkeys(entries) if not pd.isna(entry)]
        cells = pd.Series(column.to_pylist(), dtype=object)
        return pd.Categorical(cells, levels, ordered=kind.ordered)
    if pa.types.is_integer(kind):
        dtype = str(kind).replace("int", "Int").replace("u", "U")
        return column.to_pandas(types_mapper={kind: pd.api.types.pandas_dtype(dtype)}.get).array
    if pa.types.is_floating(kind) or (pa.types.is_temporal(kind) and not pa.types.is_time(kind)):
        return column.to_pandas(date_as_object=False).array
    return pd.array(column.to_pylist(), dtype="boolean" if pa.types.is_boolean(kind) else object)


def to_arrow(cells: pd.Series, kind: Any) -> Any:
    """Convert filled cells, to the Arrow type `kind` unless that is None."""
    if kind is not None and cells.dtype == object:
        return pa.array(cells.tolist(), kind, from_pandas=True)
    array = pa.array(cells, from_pandas=True)
    return array if kind is None else array.cast(kind, safe=not pa.types.is_date(kind))


def needs_converting(dtype: Any) -> bool:
    """Say whether a pandas column has an Arrow type in which pandas cannot read and write it."""
    return isinstance(dtype, pd.ArrowDtype) and (
        dtype.kind in "mM" or str(dtype).startswith(("dictionary", "string_view", "null"))
    )
