"""Columns of numbers: their cells as floats, and floats back into them."""

from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.inputs.cells import GAP_MARK, Distinct, holds_text, number, spelling

LONG = 10**15
"""From here up, a whole number is a code. Floats soon cannot tell it from its neighbours."""
_EXACT = 2**53


def is_plain_number(dtype: Any) -> bool:
    return dtype.kind in "iuf"


def is_float32(dtype: Any) -> bool:
    return dtype.kind == "f" and dtype.itemsize == 4


def has_long_integers(cells: Any) -> bool:
    """Say whether an array or a column has an integer dtype, and a value of 16 digits or more."""
    if cells.dtype.kind not in "iu" or cells.dtype.itemsize < 8:
        return False
    values = cells if isinstance(cells, np.ndarray) else cells.to_numpy(float, na_value=0)
    return bool(values.max(initial=0) >= LONG or values.min(initial=0) <= -LONG)


def not_a_number(name: Any, value: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} holds numbers, but {value!r} is not one. If that marks a gap or is "
        "written in a local format, say so when reading the file (na_values=, decimal= and "
        "thousands= in pandas.read_csv). If the column holds categories, give it a category dtype."
    )


def mark_gaps(values: Any, missing_values: Any, *, narrow: bool) -> tuple[Any, Booleans]:
    """Return floats with NaN at every gap, and the gaps. NaN is a gap whatever else marks one.

    `narrow` says that the cells were float32, which rounded the marker with them.
    """
    marker = number(missing_values)
    if marker is not None and not np.isnan(marker):
        marked = values == np.float64(marker)
        # Wider cells may once have been float32 too. But 99999999 rounds to 1e8, a likely value.
        if narrow or not (marker.is_integer() and abs(marker) < LONG):
            with np.errstate(over="ignore"):
                marked |= values == np.float32(marker)
        values = np.where(marked, np.nan, values)
    return values, np.isnan(values)


def read_numbers(
    column: pd.Series, missing_values: Any, *, lenient: bool = False
) -> tuple[Floats, Booleans]:
    """Return the cells as floats, and the gaps. If `lenient`, other text is NaN but no gap."""
    if is_plain_number(column.dtype):
        floats = column.to_numpy(dtype=float, na_value=np.nan)
        values, gaps = mark_gaps(floats, missing_values, narrow=is_float32(column.dtype))
        if column.dtype.kind != "f" and (np.abs(values) >= _EXACT).any():
            longest = column.iloc[np.nanargmax(np.abs(values))]
            raise ValueError(
                f"Column {column.name!r} holds numbers, but {longest} is too long to come back "
                "exactly. Convert the column to floats."
            )
        return values, gaps
    distinct = Distinct.of(column, missing_values)
    readings = [number(value) for value in distinct.values]
    for value, reading in zip(distinct.values, readings, strict=True):
        if reading is None and not (
            lenient and isinstance(value, str) and not GAP_MARK.fullmatch(value)
        ):
            raise not_a_number(column.name, value)
    values, gaps = mark_gaps(distinct.spread(readings), missing_values, narrow=False)
    return values, gaps & (distinct.spread([each is None for each in readings]) != 1)


def write_numbers(column: pd.Series, values: Floats, gaps: Booleans, *, as_given: bool) -> Any:
    """Return a column's cells with its gaps filled, in its own dtype wherever that holds them."""
    dtype = column.dtype
    whole = as_given and dtype.kind in "iu" and (values % 1 == 0).all()
    if not (whole or dtype.kind == "f"):
        return values
    array, fills, plain = column.array.copy(), values[gaps], f"{dtype.kind}{dtype.itemsize}"
    if whole:
        fills = np.clip(fills, np.iinfo(plain).min, np.iinfo(plain).max)
    array[gaps] = fills.astype(plain)
    return array


def write_beside_text(column: pd.Series, values: Floats, gaps: Booleans) -> Any:
    """Fill the gaps of a column in which some text is no number, and leave its cells be."""
    cells, is_text = column.to_numpy(dtype=object, copy=True), holds_text(column)
    cells[gaps] = [spelling(fill) for fill in values[gaps]] if is_text else values[gaps]
    return pd.array(cells, dtype=column.dtype if is_text else object)
