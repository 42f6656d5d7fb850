"""What kind of thing a column holds. `docs/tables.md` states these rules in the same order."""

import re
from typing import Any

import pandas as pd

from skbayes_latent.inputs.cells import GAP_MARK, Distinct, number, spelling
from skbayes_latent.inputs.levels import MAX_LEVELS
from skbayes_latent.inputs.numeric import has_long_integers, is_plain_number, not_a_number
from skbayes_latent.inputs.times import has_time_dtype, is_time

NUMBERS = "numbers"
NUMERALS = "numerals"
"""A few numbers written as text. They may be levels whose "5+" has not come up yet."""
EMPTY = "empty"
"""Nothing was observed, so anything may come later."""
LEVELS = "levels"
TIMES = "times"
CARRIED = "carried"
"""Handed back unchanged, and shown to the model as an empty column."""

FEW = 10

_CODE = re.compile(r"\s*(0\d+|-?\d{16,})\s*")
"""Read as a number, it would lose its leading zero or its last digits."""
_DRESSED_NUMBER = re.compile(
    r"\s*[<>~(]?[-+\u2212]?[$€£]?\s?(?!(\d+\.){3}\d+$)[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?"
    r"\s?[-%$€£)]?\s*",
    re.I,
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LOCAL_DATE = re.compile(
    rf"\s*(\d\d?[-/.]\d\d?[-/.]|\d\d?[-. ]*{_MONTH}[-., ]*|{_MONTH}\.? \d\d?, ?)\d\d(\d\d)?"
    r"(,?[ T]\d.*)?\s*",
    re.I,
)


def find_kind(column: pd.Series, missing_values: Any, *, declared: bool) -> str:
    """Return a column's kind, or refuse it. `declared` says that it holds levels."""
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, and column {column.name!r} holds some.")
    if not declared:
        if has_time_dtype(column):
            return TIMES
        if is_plain_number(column.dtype) and not has_long_integers(column):
            return NUMBERS
    distinct = Distinct.of(column, missing_values)
    values = distinct.values
    if isinstance(column.dtype, pd.CategoricalDtype) and len(column.dtype.categories):
        may_be_names = not (declared or column.dtype.ordered) and _all_text(values)
        return CARRIED if may_be_names and _mostly_unique(distinct) else LEVELS
    if not values:
        return EMPTY
    if declared or pd.api.types.infer_dtype(values) == "boolean":
        return LEVELS
    if _holds_times(column.name, values):
        return TIMES
    if _holds_numbers(column.name, distinct):
        return NUMERALS if len(values) <= FEW and _all_text(values) else NUMBERS
    return CARRIED if len(values) > MAX_LEVELS or _mostly_unique(distinct) else LEVELS


def _all_text(values: list[Any]) -> bool:
    return all(isinstance(value, str) for value in values)


def _mostly_unique(distinct: Distinct) -> bool:
    """A level that has one row can only describe that row."""
    counts = distinct.counts
    return bool((counts == 1).sum() > max(7, counts.sum() / 2))


def _holds_times(name: Any, values: list[Any]) -> bool:
    """Most values decide, so that reading the column then names any that is no date."""
    local = [v for v in values if isinstance(v, str) and _LOCAL_DATE.fullmatch(v)]
    if len(local) > max(7, len(values) / 2):
        raise ValueError(
            f"Column {name!r} holds dates in a local format, such as {local[0]!r}. Convert it "
            "with pandas.to_datetime and name the format, or list it in the imputer's passthrough."
        )
    if len(values) <= FEW and _all_text(values) and "day" in values[0]:
        return False  # "3 days" and "7 days" are more likely the arms of a trial.
    n_times = sum(map(is_time, values))
    return n_times == len(values) or n_times > max(FEW, len(values) / 2)


def _holds_numbers(name: Any, distinct: Distinct) -> bool:
    """Tell numbers from labels, and refuse numbers among which some cannot be read."""
    values = distinct.values
    if any(not isinstance(v, float) and _CODE.fullmatch(str(v)) for v in values):
        return False
    odd = [value for value in values if number(value) is None]
    if not odd:
        return True
    if len(odd) < len(values) and all(GAP_MARK.fullmatch(str(value)) for value in odd):
        raise not_a_number(name, odd[0])
    n_words = sum(not _DRESSED_NUMBER.fullmatch(spelling(value)) for value in odd)
    n_numbers = len(values) - n_words
    if n_words <= FEW and n_numbers > n_words and (n_numbers > FEW or _mostly_unique(distinct)):
        raise not_a_number(name, odd[0])
    return False
