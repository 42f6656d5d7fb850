"""Columns of levels: which cells are the same level, and levels back in a batch's own type."""

import numbers
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.inputs.cells import Distinct, holds_text, number, spelling
from skbayes_latent.inputs.notices import warn

MAX_LEVELS = 5000

_FLAGS = {"false": 0, "true": 1}
_NUMBER_TYPES = {"boolean": bool, "integer": int, "floating": float}


def _likeness(value: Any) -> Any:
    """Return what is left of a level without its case, or the way that its number is written."""
    text = spelling(value).casefold()
    if text.isdecimal():
        return int(text)
    reading = number(text)
    if reading is None or not np.isfinite(reading):
        return _FLAGS.get(text, text)
    return reading if reading.is_integer() else f"{reading:.7g}"  # As many digits as float32 has.


def find_levels(column: pd.Series, distinct: Distinct) -> np.ndarray:
    """Return the observed levels in order, each in its commonest spelling."""
    commonest: dict[str, Any] = {}
    for place in np.argsort(-distinct.counts, kind="stable"):
        commonest.setdefault(spelling(distinct.values[place]), distinct.values[place])
    if len(commonest) > MAX_LEVELS:
        raise ValueError(
            f"Column {column.name!r} has {len(commonest):,} levels, and the limit is "
            f"{MAX_LEVELS:,}. Group its rare levels, leave it out, or list it in the imputer's "
            "passthrough."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        declared = dict.fromkeys(map(spelling, column.cat.categories))
        levels = [commonest[text] for text in declared if text in commonest]
        levels = levels or list(column.cat.categories[:1])
    else:
        levels = sorted(
            commonest.values(),
            key=lambda v: (0, v, "") if isinstance(v, numbers.Real) else (1, 0, spelling(v)),
        )
    alike = [[levels[place] for place in each] for each in _alike(levels).values() if each[1:]]
    if alike:
        warn(
            f"Column {column.name!r} has levels that differ only by case or by how a number is "
            f"written, and they are kept apart: {str(alike[:5])[1:-1]}. If they mean the same, "
            "spell them alike."
        )
    plain = (level.item() if isinstance(level, np.generic) else level for level in levels)
    return np.fromiter(plain, dtype=object, count=len(levels))


def _alike(levels: Any) -> dict[Any, list[int]]:
    places = defaultdict(list)
    for place, level in enumerate(levels):
        places[_likeness(level)].append(place)
    return places


def match_levels(values: Any, levels: np.ndarray) -> list[int | None]:
    """Return each value's place: that of the level spelt as it is, or of the only one like it."""
    equal = {level: place for place, level in enumerate(levels)}
    places = [equal.get(value) for value in values]
    if None in places:
        spelt = {spelling(level): place for place, level in enumerate(levels)}
        alike = {key: each[0] for key, each in _alike(levels).items() if len(each) == 1}
        places = [
            spelt.get(spelling(value), alike.get(_likeness(value))) if place is None else place
            for value, place in zip(values, places, strict=True)
        ]
    return places


def read_levels(
    column: pd.Series, levels: np.ndarray, missing_values: Any
) -> tuple[Floats, Booleans]:
    """Return the cells as level numbers, and the gaps. An unseen level is NaN, but no gap."""
    distinct = Distinct.of(column, missing_values)
    return distinct.spread(match_levels(distinct.values, levels)), distinct.gaps


def levels_at(levels: Any, places: Floats) -> Any:
    """Look levels up. A place is NaN where an unordered column has no interval."""
    return np.append(levels, np.nan)[np.nan_to_num(places, nan=-1).astype(np.intp)]


def write_levels(column: pd.Series, levels: np.ndarray, places: Floats, gaps: Booleans) -> Any:
    """Return a column's cells with its gaps filled, in its own dtype wherever that holds them."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _write_categories(column, levels, places, gaps)
    if column.isna().all() and not holds_text(column):  # It may have been read with any dtype.
        return pd.array(levels_at(levels, places))
    written, fits = _in_type_of(column, levels)
    cells = column.to_numpy(dtype=object, copy=True)
    cells[gaps] = levels_at(written, places[gaps])
    if np.isin(places[gaps], np.flatnonzero(~fits)).any():
        return pd.array(cells, dtype=object)
    needs_nulls = dtype.kind in "iub" and isinstance(dtype, np.dtype) and pd.isna(cells).any()
    return pd.array(cells, dtype=None if needs_nulls else dtype)


def _write_categories(column: pd.Series, levels: np.ndarray, places: Floats, gaps: Booleans) -> Any:
    own = column.cat.categories
    written, fits = _in_type_of(own, levels)
    for category, place in zip(own, match_levels(own, levels), strict=True):
        if place is not None and written[place] not in own:
            written[place] = category
    wanted = written[fits | np.isin(np.arange(len(levels)), places[gaps])]
    absent = [level for level in dict.fromkeys(wanted) if level not in own]
    array = column.array.add_categories(absent) if absent else column.array.copy()
    array[gaps] = levels_at(written, places[gaps])
    return array


def _in_type_of(cells: Any, levels: np.ndarray) -> tuple[np.ndarray, Booleans]:
    """Return the levels as text, flags or numbers, as `cells` are, and which could be made so."""
    kind, written = pd.api.types.infer_dtype(cells), levels.copy()
    fits = np.ones(len(levels), dtype=bool)
    if kind == "string":
        written[:] = [level if isinstance(level, str) else spelling(level) for level in levels]
    elif kind in _NUMBER_TYPES:
        for place, level in enumerate(levels):
            key = _likeness(level)
            reading = number(level) if isinstance(key, str) else key
            if reading is not None and _can_hold(kind, cells.dtype, reading):
                written[place] = _NUMBER_TYPES[kind](reading)
            else:
                fits[place] = False
    return written, fits


def _can_hold(kind: str, dtype: Any, reading: float) -> bool:
    if kind == "integer":
        limits = np.iinfo(f"{dtype.kind}{dtype.itemsize}" if dtype.kind in "iu" else "i8")
        return reading % 1 == 0 and limits.min <= reading <= limits.max
    return kind == "floating" or reading in (0, 1)
