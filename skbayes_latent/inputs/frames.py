"""Any container as a float array or a pandas frame, and filled columns back in that container."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils import check_array
lazy import pyarrow as pa

from skbayes_latent._typing import Integers
from skbayes_latent.inputs.arrow import from_arrow, needs_converting, to_arrow
from skbayes_latent.inputs.cells import spelling
from skbayes_latent.inputs.numeric import has_long_integers

is_frame = nw.dependencies.is_into_dataframe


def as_cells(X: Any) -> Any:
    """Return a float array, or a pandas frame for anything with names or other types."""
    if isinstance(X, pd.DataFrame):
        return _from_pandas(X)
    if not isinstance(X, np.ndarray | list):
        # narwhals warns when it is given a Dask frame.
        is_dask = hasattr(X, "map_partitions")
        frame = None if is_dask else nw.from_native(X, pass_through=True)
        if is_dask or isinstance(frame, nw.LazyFrame):
            raise TypeError(
                "X is a lazy frame. Collect it first, with X.collect() or for Dask X.compute(), "
                "or map a fitted estimator over its partitions."
            )
        if nw.dependencies.is_pyarrow_table(X):
            return _frame_of([from_arrow(column) for column in X.columns], X.column_names)
        if isinstance(frame, nw.DataFrame):
            # polars would take a name such as "*" for a pattern.
            arrays = [_from_narwhals(column.alias("cells")) for column in frame.iter_columns()]
            return _frame_of(arrays, frame.columns)
    if np.ma.isMaskedArray(X):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if array.dtype.kind in "biuf" and not has_long_integers(array):
        return array if array.dtype in (np.float32, np.float64) else array.astype(float)
    # NumPy turns the numbers and NaNs of a list into text if any cell is text.
    return pd.DataFrame(np.array(X, dtype=object) if array.dtype.kind == "U" else array)


def columns_of(cells: Any) -> list[pd.Series]:
    return [column for _, column in pd.DataFrame(cells, copy=False).items()]


def _series(array: Any) -> pd.Series:
    # Naming the dtype stops pandas from turning objects into strings.
    return pd.Series(array, dtype=array.dtype)


def _frame_of(arrays: list[Any], labels: Any, index: Any = None) -> pd.DataFrame:
    rows = None if index is None else range(len(index))
    frame = pd.DataFrame(dict(enumerate(map(_series, arrays))), rows)
    frame.columns = labels
    if index is not None:
        frame.index = index
    return frame


def _from_pandas(X: pd.DataFrame) -> pd.DataFrame:
    dtypes = set(X.dtypes)
    if any(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        raise TypeError("Sparse data is not supported. Use X.sparse.to_dense().")
    if not any(map(needs_converting, dtypes)):
        return X
    arrays = [column.array for column in columns_of(X)]
    arrays = [from_arrow(a.__arrow_array__()) if needs_converting(a.dtype) else a for a in arrays]
    return _frame_of(arrays, X.columns, X.index)


def _from_narwhals(column: Any) -> Any:
    dtype = column.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(column.to_list(), dtype.categories, ordered=True)
    if dtype == nw.Categorical:
        return pd.Categorical(column.to_list())
    if dtype.is_integer() and str(dtype).lower() in np.sctypeDict:  # NumPy has no 128-bit ones.
        values = column.fill_null(0).to_numpy().astype(str(dtype).lower())
        return pd.arrays.IntegerArray(values, column.is_null().to_numpy())
    if dtype.is_float():
        return column.to_numpy()
    if dtype in (nw.Date, nw.Datetime, nw.Duration):
        times, zone = pd.Series(column.to_numpy()), getattr(dtype, "time_zone", None)
        return (times.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else times).array
    return pd.array(column.to_list(), dtype="boolean" if dtype == nw.Boolean else object)


def as_pandas(
    source: Any, cells: Any, changed: dict[int, Any], kept: Integers, extra: dict[str, Any]
) -> pd.DataFrame:
    """Return the `kept` columns, with `changed` ones in their places and `extra` after them."""
    read = pd.DataFrame(cells, copy=False)
    before = columns_of(read)
    given = (
        columns_of(source) if isinstance(source, pd.DataFrame) and source is not cells else before
    )
    arrays = [changed.get(j, given[j].array) for j in kept]
    for place, j in enumerate(kept):
        if j in changed and needs_converting(given[j].dtype):
            filled = _series(changed[j])
            if _keeps_type(before[j], filled):
                kind = given[j].dtype.pyarrow_dtype
                arrays[place] = pd.arrays.ArrowExtensionArray(to_arrow(filled, kind))
    labels = [*read.columns[kept], *extra] if extra else read.columns[kept]
    return _frame_of([*arrays, *extra.values()], labels, read.index).copy()


def as_source(
    source: Any, cells: Any, changed: dict[int, Any], kept: Integers, extra: dict[str, Any]
) -> Any:
    """As `as_pandas`, but in the kind of container that `source` is."""
    if isinstance(source, pd.DataFrame):
        return as_pandas(source, cells, changed, kept, extra)
    if not is_frame(source):
        given = np.asarray(cells).dtype
        keeps = given.kind == "f" or (given.kind in "mM" and not extra)
        return as_pandas(source, cells, changed, kept, extra).to_numpy(given if keeps else object)
    frame, before = nw.from_native(source, eager_only=True), columns_of(cells)
    columns = {frame.columns[j]: frame.get_column(frame.columns[j]) for j in kept}
    for j, array in changed.items():
        name = frame.columns[j]
        columns[name] = _like(columns[name].alias("cells"), before[j], _series(array))
    for name, array in extra.items():
        columns[name] = nw.new_series(name, array, backend=frame.implementation)
    natives = {name: column.to_native() for name, column in columns.items()}
    result = nw.from_dict(natives, backend=frame.implementation).to_native()
    if nw.dependencies.is_pyarrow_table(source) and result.schema.equals(source.schema):
        # It tells pandas the index and the dtypes, so it would mislead once a type has changed.
        return result.replace_schema_metadata(source.schema.metadata)
    return result


def _keeps_type(before: pd.Series, filled: pd.Series) -> bool:
    """Say whether the filled cells fit the type of the column that `before` was read from."""
    if isinstance(before.dtype, pd.CategoricalDtype):
        known, kind = before.cat.categories, filled.dtype.categories.inferred_type
        return len(known) > 0 and kind == known.inferred_type
    if before.dtype != object:
        return bool(before.dtype == filled.dtype)
    return pd.api.types.infer_dtype(before) == pd.api.types.infer_dtype(filled)


def _like(given: Any, before: pd.Series, filled: pd.Series) -> Any:
    """Return filled cells as a column of `given`'s library, and of its type if they fit that."""
    keeps_type, kind = _keeps_type(before, filled), pd.api.types.infer_dtype(filled)
    if kind == "categorical":
        kind = filled.cat.categories.inferred_type
    if kind.startswith("mixed"):  # Only pandas can hold numbers beside text.
        filled = filled.astype(object).map(spelling, na_action="ignore")
    if before.isna().all() and kind == "string" and given.dtype in (nw.String, nw.Categorical):
        keeps_type = True
    if given.implementation.is_pyarrow():
        array = to_arrow(filled, given.to_native().type if keeps_type else None)
        return nw.from_native(pa.chunked_array([array]), series_only=True)
    if isinstance(given.dtype, nw.Enum):
        keeps_type = set(filled.dropna()) <= set(given.dtype.categories)
    if filled.dtype.kind in "mM":
        times = filled.dt.tz_convert(None) if hasattr(filled.dtype, "tz") else filled
        cells = times.dt.as_unit("ns" if times.dt.unit == "ns" else "us").to_numpy()
    elif filled.dtype.kind in "iuf" and not filled.hasnans:
        cells = filled.to_numpy(f"{filled.dtype.kind}{filled.dtype.itemsize}")
    else:
        cells = filled.to_numpy(dtype=object, na_value=None).tolist()
    new = nw.new_series("cells", cells, backend=given.implementation)
    if hasattr(filled.dtype, "tz"):
        new = new.dt.replace_time_zone("UTC").dt.convert_time_zone(str(filled.dtype.tz))
    return new.cast(given.dtype) if keeps_type else new
