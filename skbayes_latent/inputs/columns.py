"""One column of a frame: whether it holds numbers or levels, and its cells as floats."""

import decimal
import numbers
import re
from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent._typing import Booleans, Floats

MAX_LEVELS = 5000

_CODE = re.compile(r"\s*0\d+\s*")
"""A postcode or the like: read as a number it would lose its leading zero."""
_DRESSED_NUMBER = re.compile(
    r"\s*[<>~(]?[-+\u2212]?[$€£]?\s?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?\s?[%$€£)]?\s*", re.I
)
_DATE = re.compile(r"\s*\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T]\d.*)?")
_GAP_MARK = re.compile(r"\s*(#?n[./]?a\.?|null|missing|[-.?]+)\s*", re.I)
_DATE_REMEDY = "Convert it to a number, such as days since a start, or leave it out."


def is_plain_number(dtype: Any) -> bool:
    return dtype.kind in "iuf"


def _distinct(column: pd.Series, missing_values: Any) -> tuple[np.ndarray, list[Any], Booleans]:
    """Return each cell's index into the distinct values, those values, and which are gaps.

    The gaps' mask has one more entry, at index -1, for nulls.
    """
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise TypeError(
            f"Column {column.name!r} holds lists or other containers. Each cell of the argument "
            "must be a string, a number or a gap."
        ) from None
    values = list(distinct)
    marked = not pd.isna(missing_values)
    gaps = [
        (isinstance(value, str) and value.strip() in ("", "nan"))  # as NumPy writes a gap in text
        or (isinstance(value, float) and np.isnan(value))
        or (marked and bool(value == missing_values))
        for value in values
    ]
    return codes, values, np.array([*gaps, True], dtype=bool)


def _number(value: Any) -> float | None:
    if isinstance(value, str | numbers.Real | decimal.Decimal | np.bool_) and "_" not in str(value):
        try:
            return float(value)
        except ValueError:
            return None
    return None


def find_levels(column: pd.Series, missing_values: Any, *, declared: bool) -> np.ndarray | None:
    """Return a category column's observed levels, in order; None for a numeric column."""
    name, has_categories = column.name, isinstance(column.dtype, pd.CategoricalDtype)
    if is_plain_number(column.dtype) and not declared:
        return None
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, and column {name!r} holds some.")
    _, distinct, gaps = _distinct(column, missing_values)
    values = [value for value, gap in zip(distinct, gaps, strict=False) if not gap]
    if not (declared or has_categories) and _holds_numbers(name, values, column.count()):
        return None
    if len(values) > MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(values):,} levels, and the limit is {MAX_LEVELS:,}. "
            "Group its rare levels, or leave it out."
        )
    if has_categories:
        present = set(values)
        values = [value for value in column.cat.categories if value in present]
        values = values or list(column.cat.categories[:1])
    else:
        values.sort(key=lambda v: (0, v, "") if isinstance(v, numbers.Real) else (1, 0, str(v)))
    plain = (value.item() if isinstance(value, np.generic) else value for value in values)
    return np.fromiter(plain, dtype=object, count=len(values)) if values else None


def _holds_numbers(name: Any, values: list[Any], n_observed: int) -> bool:
    """Tell numbers from levels, and refuse a column that is neither."""
    kind = pd.api.types.infer_dtype(values)
    if kind.startswith(("date", "time", "period")):
        raise TypeError(f"Column {name!r} holds dates or times. {_DATE_REMEDY}")
    if kind == "boolean":
        return False
    texts = [value for value in values if isinstance(value, str)]
    if any(_CODE.fullmatch(text) for text in texts):
        odd = values
    else:
        odd = [value for value in values if _number(value) is None]
        if not odd:
            return True
        n_numeric = (
            len(values) - len(odd) + sum(bool(_DRESSED_NUMBER.fullmatch(str(v))) for v in odd)
        )
        if len(values) > 10 and all(_DATE.fullmatch(str(value)) for value in values):
            raise ValueError(f"Column {name!r} holds dates, such as {odd[0]!r}. {_DATE_REMEDY}")
        marks = len(odd) < len(values) and all(_GAP_MARK.fullmatch(str(each)) for each in odd)
        if marks or n_numeric > max(10, len(values) / 2):
            raise _not_a_number(name, odd[0])
    if len(values) > max(100, 0.9 * n_observed):
        raise ValueError(
            f"Column {name!r} looks like free text or an identifier: {len(values):,} of its "
            f"{n_observed:,} values differ. Leave it out, or give it a category dtype."
        )
    return False


def _not_a_number(name: Any, value: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} holds numbers, but {value!r} is not one. If that marks a gap or is "
        "written in a local format, say so when reading the file (na_values=, decimal= and "
        "thousands= in pandas.read_csv). If the column holds categories, give it a category dtype."
    )


def read_column(
    column: pd.Series, levels: np.ndarray | None, missing_values: Any
) -> tuple[Floats, Booleans]:
    """Return the cells as numbers or level numbers, and the gaps. An unseen level is NaN too."""
    if levels is None and is_plain_number(column.dtype):
        return read_numbers(column.to_numpy(dtype=float, na_value=np.nan), missing_values)
    codes, distinct, gaps = _distinct(column, missing_values)
    lookup = np.full(len(gaps), np.nan)
    places = {} if levels is None else {level: place for place, level in enumerate(levels)}
    for index in np.flatnonzero(~gaps):
        value = distinct[index]
        number = _number(value) if levels is None else places.get(value, np.nan)
        if number is None:
            raise _not_a_number(column.name, value)
        lookup[index] = number
    if levels is None:
        return read_numbers(lookup[codes], missing_values)
    return lookup[codes], gaps[codes]


def read_numbers(values: Any, missing_values: Any) -> tuple[Any, Booleans]:
    """Return floats with NaN at every gap, and the gaps. NaN is a gap whatever else marks one."""
    if isinstance(missing_values, numbers.Real) and not pd.isna(missing_values):
        # The marker may have been rounded to float32 with the column.
        marked = (values == missing_values) | (values == np.float32(float(missing_values)))
        values = np.where(marked, np.nan, values)
    return values, np.isnan(values)
