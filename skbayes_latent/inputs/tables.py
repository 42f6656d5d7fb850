"""Arrays and frames to float arrays with NaN at the gaps, and back in the caller's own type."""

import numbers
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils import check_array

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.inputs.columns import find_levels, is_plain_number, read_column, read_numbers

MAX_COLUMNS = 2000
LARGEST = 1e150
"""Past this, the square of a value overflows."""

Categories = list[np.ndarray | None]
"""For each column, its levels; None for a numeric column."""


def as_cells(X: Any) -> Any:
    """Return a float array, or a pandas frame for anything with names or other types."""
    if isinstance(X, pd.DataFrame):
        cells = X
        if any(isinstance(dtype, pd.SparseDtype) for dtype in set(X.dtypes)):
            raise TypeError("Sparse data is not supported. Use X.sparse.to_dense().")
    elif nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        cells = pd.DataFrame({c.name: _to_pandas(c) for c in frame.iter_columns()}, copy=False)
    else:
        if np.ma.isMaskedArray(X):
            X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
        array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        if array.dtype.kind in "biuf":
            return array if array.dtype in (np.float32, np.float64) else array.astype(float)
        # NumPy turns the numbers and NaNs of a list into text if any cell is text.
        cells = pd.DataFrame(np.array(X, dtype=object) if array.dtype.kind == "U" else array)
    if 0 in cells.shape:
        raise ValueError(f"X needs at least one row and one column; its shape is {cells.shape}.")
    return cells


def _to_pandas(column: Any) -> Any:
    if isinstance(column.dtype, nw.Enum):
        return pd.Categorical(column.to_list(), column.dtype.categories, ordered=True)
    if column.dtype == nw.Categorical:
        return pd.Categorical(column.to_list())
    if column.dtype.is_integer():
        kind, gaps = str(column.dtype).lower(), column.is_null().to_numpy()
        if kind in np.sctypeDict:  # NumPy has no 128-bit integers.
            return pd.arrays.IntegerArray(column.fill_null(0).to_numpy().astype(kind), gaps)
    if column.dtype.is_numeric():
        return column.to_numpy()
    return pd.Series(column.to_list(), dtype=object)


def _columns(cells: Any) -> list[pd.Series]:
    return [column for _, column in pd.DataFrame(cells, copy=False).items()]


def _find_categories(cells: Any, declared: Any, missing_values: Any) -> tuple[Categories, Booleans]:
    """Return each column's levels, and whether they have an order."""
    n_columns = cells.shape[1]
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    chosen = find_columns(declared, cells, "categorical_features")
    if isinstance(cells, np.ndarray) and not chosen.any():
        return [None] * n_columns, chosen
    columns = _columns(cells)
    name = str(columns[0].name)
    if n_columns == 1 and set(name) & set(";\t") and not is_plain_number(columns[0].dtype):
        raise ValueError(
            f"X has one column, {name!r}, which looks like a whole header line. "
            "Name the file's separator when reading it (sep= in pandas.read_csv)."
        )
    categories = [
        find_levels(column, missing_values, declared=is_chosen)
        for column, is_chosen in zip(columns, chosen, strict=True)
    ]
    ordered = [getattr(c.dtype, "ordered", False) or c.dtype.kind == "b" for c in columns]
    return categories, np.array(ordered, dtype=bool)


def find_columns(declared: Any, cells: Any, argument: str) -> Booleans:
    """Turn an argument that lists names, positions or flags into flags."""
    n_columns, names = cells.shape[1], list(getattr(cells, "columns", []))
    chosen = np.zeros(n_columns, dtype=bool)
    if declared is None:
        return chosen
    entries = [declared] if np.isscalar(declared) else list(declared)
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != n_columns:
            raise ValueError(f"{argument} has {len(entries)} flags, but X has {n_columns} columns.")
        return np.array(entries)
    for entry in entries:
        if isinstance(entry, numbers.Integral) and -n_columns <= int(entry) < n_columns:
            chosen[int(entry)] = True
        elif entry in names:
            chosen[names.index(entry)] = True
        else:
            raise ValueError(f"{argument} names {entry!r}, which is no column of X.")
    return chosen


@dataclass(frozen=True)
class Table:
    """The caller's table, read. Nothing here writes to the caller's data."""

    source: Any
    cells: Any
    categories: Categories
    values: Floats
    """Numbers and level numbers; NaN at gaps, and at levels that `categories` lacks."""
    missing: Booleans

    @classmethod
    def learn(cls, source: Any, declared: Any, missing_values: Any) -> tuple["Table", Booleans]:
        """Read a table and find its levels. Also return which columns' levels have an order."""
        cells = as_cells(source)
        categories, ordered = _find_categories(cells, declared, missing_values)
        return cls.read(source, cells, categories, missing_values), ordered

    @classmethod
    def read(cls, source: Any, cells: Any, categories: Categories, missing_values: Any) -> "Table":
        numeric = all(levels is None for levels in categories)
        dtypes = {cells.dtype} if isinstance(cells, np.ndarray) else set(cells.dtypes)
        if numeric and all(map(is_plain_number, dtypes)):
            narrow = all(dtype.kind == "f" and dtype.itemsize == 4 for dtype in dtypes)
            floats = cells
            if not isinstance(cells, np.ndarray):
                floats = cells.to_numpy(dtype=np.float32 if narrow else float, na_value=np.nan)
            values, missing = read_numbers(floats, missing_values)
        else:
            values = np.empty(cells.shape, order="F")
            missing = np.empty(cells.shape, dtype=bool, order="F")
            for j, column in enumerate(_columns(cells)):
                values[:, j], missing[:, j] = read_column(column, categories[j], missing_values)
        table = cls(source, cells, categories, values, missing)
        table._refuse_huge()
        return table

    def _refuse_huge(self) -> None:
        extremes = np.fmax.reduce(self.values, axis=None), np.fmin.reduce(self.values, axis=None)
        if any(abs(float(extreme)) > LARGEST for extreme in extremes):
            row, column = np.argwhere(np.abs(self.values.astype(float)) > LARGEST)[0]
            raise ValueError(
                f"Column {self.name(column)!r} contains infinity or a value too large to model "
                f"({self.values[row, column]} in row {row}). Replace it with NaN if it is a gap."
            )

    def name(self, column: int | np.integer) -> Any:
        return int(column) if isinstance(self.cells, np.ndarray) else self.cells.columns[column]

    @property
    def categorical(self) -> Booleans:
        return np.array([levels is not None for levels in self.categories])

    def completed(
        self, fills: Floats, kept: Integers, *, as_given: bool, extra: dict[str, Any] | None = None
    ) -> Any:
        """Return the `kept` columns with `fills`, one a NaN of `values`, and `extra` after them.

        Numeric tables come back as arrays, as from scikit-learn's imputers, unless `as_given`.
        """
        values, extra = np.array(self.values, order="C"), extra or {}
        largest = np.finfo(values.dtype).max
        values[np.isnan(values)] = np.clip(fills, -largest, largest)
        is_frame = nw.dependencies.is_into_dataframe(self.source)
        has_levels = self.categorical.any()
        if not (is_frame and (as_given or has_levels)):
            if has_levels:
                values = self._with_levels(values)
            if len(kept) < values.shape[1]:
                values = values[:, kept]
            return np.column_stack([values, *extra.values()]) if extra else values

        is_plain = isinstance(self.source, pd.DataFrame) and set(self.cells.dtypes) == {
            values.dtype
        }
        if is_plain and not has_levels:
            return pd.DataFrame(values[:, kept], self.cells.index, self.cells.columns[kept])
        columns = _columns(self.cells)
        changed = {
            j: _filled(columns[j], values[:, j], self.missing[:, j], self.categories[j], as_given)
            for j in kept
            if self.missing[:, j].any()
            or (self.categories[j] is None and columns[j].dtype.kind not in "biuf")
        }
        if isinstance(self.source, pd.DataFrame):
            arrays = [changed[j] if j in changed else columns[j].array for j in kept]
            # Naming the dtype stops pandas from turning objects into strings.
            series = [pd.Series(each, dtype=each.dtype) for each in [*arrays, *extra.values()]]
            frame = pd.DataFrame(dict(enumerate(series)), range(len(values)))
            frame.index = self.source.index
            labels = self.source.columns[kept]
            return frame.set_axis([*labels, *extra] if extra else labels, axis=1)
        return self._other_frame(changed, kept, extra, as_given)

    def _with_levels(self, values: Floats) -> Any:
        """Return an array of levels and numbers: of floats if it can be, or else of objects."""
        given = np.asarray(self.cells)
        result = values.astype(given.dtype if given.dtype.kind == "f" else object)
        for j in np.flatnonzero(self.categorical):
            result[:, j] = given[:, j]
            gaps = self.missing[:, j]
            result[gaps, j] = _levels_at(self.categories[j], values[gaps, j])
        return result

    def _other_frame(
        self, changed: dict[Any, Any], kept: Integers, extra: dict[str, Any], as_given: bool
    ) -> Any:
        frame = nw.from_native(self.source, eager_only=True)
        backend = frame.implementation
        columns = [nw.new_series(name, each, backend=backend) for name, each in extra.items()]
        for j, array in changed.items():
            given, cells = frame[:, int(j)], np.asarray(array)
            if self.categories[j] is None:
                new = nw.new_series(given.name, cells, backend=backend)
                keeps_type = array.dtype.kind in "iu"
            else:
                levels = [
                    None if gap else cell
                    for cell, gap in zip(cells.tolist(), pd.isna(cells), strict=True)
                ]
                new = nw.new_series(given.name, levels, backend=backend)
                keeps_type = given.null_count() < len(given) or given.dtype != nw.Unknown
            columns.append(new.cast(given.dtype) if keeps_type else new)
        names = [frame.columns[j] for j in kept]
        return frame.with_columns(*columns).select(*names, *extra).to_native()


def _levels_at(levels: Any, places: Floats) -> Any:
    """Look levels up. A place is NaN where an unordered column has no interval."""
    return np.append(levels, np.nan)[np.nan_to_num(places, nan=-1).astype(np.intp)]


def _filled(column: pd.Series, values: Floats, gaps: Booleans, levels: Any, as_given: bool) -> Any:
    """Return a column's cells with its gaps filled, in its own dtype wherever that holds them."""
    dtype = column.dtype
    if levels is None:
        whole = as_given and dtype.kind in "iu" and (values % 1 == 0).all()
        if not (whole or dtype.kind == "f"):
            return values
        array, fills, plain = column.array.copy(), values[gaps], f"{dtype.kind}{dtype.itemsize}"
        if whole:
            fills = np.clip(fills, np.iinfo(plain).min, np.iinfo(plain).max)
        array[gaps] = fills.astype(plain)
        return array
    fills = _levels_at(levels, values[gaps])
    if isinstance(dtype, pd.CategoricalDtype):
        absent = [level for level in levels if level not in dtype.categories]
        array = column.array.add_categories(absent).copy()
        array[gaps] = fills
        return array
    cells = column.to_numpy(dtype=object, copy=True)
    cells[gaps] = fills
    # A column that is all gaps may have been read with any dtype.
    loose = gaps.all() or (dtype.kind in "iu" and pd.isna(fills).any())
    return pd.array(cells, dtype=None if loose else dtype)
