"""Columns of dates or durations: their cells as days, and days back in the column's own form."""

import datetime
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.inputs.cells import Distinct

_DATE = re.compile(
    r"\s*\d{4}([-/.])\d\d?\1\d\d?(([ T])\d\d?:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?\s*"
)
"""With the year first, a date can be read in one way only."""
_DURATION = re.compile(r"\s*-?\d+ days?,?( \+?\d\d?:\d\d:\d\d(\.\d+)?)?\s*")
_DAY = 86_400e6
_STEPS = {"D": _DAY, "h": 3600e6, "min": 60e6, "s": 1e6, "ms": 1e3, "us": 1.0}
"""In microseconds, as is `_DAY`."""
_YEARS_1_TO_9999 = (-719_000, 2_932_000)
_NANOSECOND_RANGE = (-106_000, 106_000)
"""In days."""


def is_time(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_DATE.fullmatch(value) or _DURATION.fullmatch(value))
    return isinstance(value, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64)


def has_time_dtype(column: pd.Series) -> bool:
    return column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)


def _parse(value: Any, name: Any) -> Any:
    is_duration = isinstance(value, datetime.timedelta | np.timedelta64) or "day" in str(value)
    try:
        if is_time(value):
            value = value.strip() if isinstance(value, str) else value
            return (pd.Timedelta if is_duration else pd.Timestamp)(value).as_unit("us")
    except ValueError:
        pass
    raise ValueError(
        f"Column {name!r} holds dates or durations, but {value!r} cannot be read as one. Convert "
        "the column with pandas.to_datetime or to_timedelta, and name its format."
    )


def _kind(time: Any) -> str:
    """Describe a Timestamp, a Timedelta, or the `dt` of a column of either."""
    if not hasattr(time, "tz"):
        return "durations"
    return "dates without a time zone" if time.tz is None else "dates with a time zone"


def _as_times(column: pd.Series, missing_values: Any) -> pd.Series:
    """Return the column in one of pandas' datetime or timedelta dtypes."""
    if isinstance(column.dtype, pd.PeriodDtype):
        # A period stands at its middle, so that a fill falls into the nearest one.
        start = column.dt.start_time
        return (start + (column.dt.end_time - start) / 2).dt.round("s")
    if column.dtype.kind in "mM":
        marks = is_time(missing_values)
        return column.mask(column == _parse(missing_values, column.name)) if marks else column
    distinct = Distinct.of(column, missing_values)
    times = [_parse(value, column.name) for value in distinct.values]
    kinds = sorted(set(map(_kind, times)))
    if len(kinds) > 1:
        raise ValueError(f"Column {column.name!r} mixes {kinds[0]} and {kinds[1]}.")
    dtype = "m8[us]" if kinds == ["durations"] else "M8[us]"
    result = pd.Series(np.array([*(time.asm8 for time in times), "NaT"], dtype)[distinct.codes])
    return result.dt.tz_localize("UTC") if kinds == ["dates with a time zone"] else result


def _days(times: pd.Series) -> Floats:
    if getattr(times.dt, "tz", None):
        times = times.dt.tz_convert(None)
    ticks = times.to_numpy()
    per_day = np.timedelta64(1, "D") / np.timedelta64(1, times.dt.unit)
    return np.where(np.isnat(ticks), np.nan, ticks.view(np.int64) / per_day)


def days_of(column: pd.Series) -> Floats:
    """Return dates as days since 1970, in UTC if they have a zone, and durations as days."""
    return _days(_as_times(column, np.nan))


class Clock(NamedTuple):
    """What `fit` saw of a column of dates or durations."""

    kind: str
    step: str
    """The coarsest unit of which every value is a multiple. Fills are rounded to it."""
    layout: str
    """For dates that came as text, their `strftime` format."""

    @classmethod
    def learn(cls, column: pd.Series, missing_values: Any) -> Clock:
        times = _as_times(column, missing_values).reset_index(drop=True).dropna()
        zoned = bool(getattr(times.dt, "tz", None))
        local = (times.dt.tz_localize(None) if zoned else times).dt.as_unit("us")
        ticks = local.to_numpy().view(np.int64)
        step = next(name for name, size in _STEPS.items() if not (ticks % int(size)).any())
        first = column.iloc[times.index[0]] if len(times) else None
        return cls(_kind(times.dt), step, _layout(first, step, zoned))

    def read(self, column: pd.Series, missing_values: Any) -> tuple[Floats, Booleans]:
        times = _as_times(column, missing_values)
        days = _days(times)
        if _kind(times.dt) != self.kind and not np.isnan(days).all():
            raise ValueError(
                f"Column {column.name!r} held {self.kind} at fit, and now meets {_kind(times.dt)}."
            )
        return days, np.isnan(days)

    def times(self, days: Floats) -> pd.Series:
        """Undo `days_of`. What lies outside the calendar becomes NaT."""
        is_duration = self.kind == "durations"
        low, high = _NANOSECOND_RANGE if is_duration else _YEARS_1_TO_9999
        ticks = np.round(np.where((low <= days) & (days <= high), days, np.nan) * _DAY)
        times = pd.Series(ticks.astype("m8[us]" if is_duration else "M8[us]"))
        return times.dt.tz_localize("UTC") if self.kind == "dates with a time zone" else times

    def rounded(self, days: Floats, column: pd.Series) -> pd.Series:
        """Return fills that `column` can hold, in its zone and on the steps of its wall clock."""
        narrow = self.kind == "durations" or "[ns" in str(column.dtype)
        times = self.times(np.clip(days, *(_NANOSECOND_RANGE if narrow else _YEARS_1_TO_9999)))
        if not getattr(times.dt, "tz", None):
            return times.dt.round(self.step)
        times = times.dt.tz_convert(getattr(column.dtype, "tz", "UTC"))
        summer = np.ones(len(times), dtype=bool)
        return times.dt.round(self.step, ambiguous=summer, nonexistent="shift_forward")

    def write(self, column: pd.Series, days: Floats, gaps: Booleans) -> Any:
        """Return a column's cells with its gaps filled, as the same kind of object or text."""
        fills, dtype = self.rounded(days[gaps], column), column.dtype
        if gaps.all() and not (isinstance(dtype, pd.PeriodDtype) or _is_like(dtype, fills.dtype)):
            # A column that is all gaps may have been read with any dtype.
            return (fills.dt.strftime(self.layout) if self.layout else fills).array
        if has_time_dtype(column):
            array = column.array.copy()
            is_period = isinstance(dtype, pd.PeriodDtype)
            array[gaps] = (
                fills.dt.to_period(dtype.freq) if is_period else fills.astype(dtype)
            ).array
            return array
        cells = column.to_numpy(dtype=object, copy=True)
        first = cells[~gaps][0]
        if isinstance(first, str):
            layout = self.layout or _layout(first, self.step, "with a" in self.kind)
            fills = fills.dt.strftime(layout) if layout else fills.astype(str)
        elif type(first) is datetime.date:
            fills = fills.dt.date
        elif getattr(first, "tzinfo", None):
            fills = fills.dt.tz_convert(first.tzinfo)
        cells[gaps] = fills.to_numpy(dtype=object)
        return pd.array(cells, dtype=object if isinstance(dtype, pd.CategoricalDtype) else dtype)


def _is_like(first: Any, second: Any) -> bool:
    return first.kind == second.kind and hasattr(first, "tz") == hasattr(second, "tz")


def _layout(sample: Any, step: str, zoned: bool) -> str:
    found = _DATE.fullmatch(sample) if isinstance(sample, str) else None
    if not found:
        return ""
    layout = found[1].join(["%Y", "%m", "%d"])
    if found[2] or step != "D":
        layout += (found[3] or " ") + "%H:%M"
        layout += ":%S" * bool(found[4] or _STEPS[step] < _STEPS["min"])
        layout += ".%f" * bool(found[5] or _STEPS[step] < _STEPS["s"])
    return layout + ("Z" if found[6] == "Z" else "+00:00") * zoned
