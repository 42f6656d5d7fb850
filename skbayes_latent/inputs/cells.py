"""Single cells: which are gaps, which are numbers, and how each is spelt."""

import decimal
import numbers
import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skbayes_latent._typing import Booleans, Floats, Integers

GAP_MARK = re.compile(r"\s*(#?n[./]?a\.?|null|missing|[-.?]+)\s*", re.I)
"""Text that often means a gap, but that only the caller can declare to be one."""
_BLANKS = frozenset(["", "nan", "NaT", "<NA>"])
"""Gaps, as NumPy and pandas write them in text."""
_INVISIBLE = dict.fromkeys([0x200B, 0xFEFF])
_SIGNS = str.maketrans("\u2212\uff0d\uff0e", "--.")
"""Typeset and full-width signs. `float` reads every script's digits itself."""


def spelling(value: Any) -> str:
    """Return a cell as text that does not depend on its type, its spaces or its Unicode form."""
    if isinstance(value, str):
        return " ".join(unicodedata.normalize("NFKC", value).translate(_INVISIBLE).split())
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def number(value: Any) -> float | None:
    if isinstance(value, str | numbers.Real | decimal.Decimal | np.bool_) and "_" not in str(value):
        try:
            return float(value.translate(_SIGNS) if isinstance(value, str) else value)
        except ValueError:
            return None
    return None


def holds_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "string"


class Distinct(NamedTuple):
    """A column as its distinct observed values, so that each is looked at once."""

    values: list[Any]
    codes: Integers
    """(row): the place in `values`; -1 at a gap"""

    @classmethod
    def of(cls, column: pd.Series, missing_values: Any) -> Distinct:
        try:
            codes, found = pd.factorize(column)
        except TypeError, NotImplementedError:
            raise TypeError(
                f"Column {column.name!r} holds lists or other containers. Each cell of the "
                "argument must be a string, a number or a gap. Leave the column out, or list it "
                "in the imputer's passthrough."
            ) from None
        values = list(found)
        gaps = [
            value.strip() in _BLANKS if isinstance(value, str) else value != value
            for value in values
        ]
        if not pd.isna(missing_values):
            gaps = [g or _is_marker(v, missing_values) for g, v in zip(gaps, values, strict=True)]
        if any(gaps):
            places = np.where(gaps, -1, np.cumsum(np.logical_not(gaps)) - 1)
            codes = np.append(places, -1)[codes]
            values = [value for value, gap in zip(values, gaps, strict=True) if not gap]
        return cls(values, codes)

    @property
    def gaps(self) -> Booleans:
        return self.codes < 0

    @property
    def counts(self) -> Integers:
        return np.bincount(self.codes[~self.gaps], minlength=len(self.values))

    def spread(self, readings: Any) -> Floats:
        """Turn one reading a distinct value into one a row. None and gaps become NaN."""
        return np.array([*readings, None], dtype=float)[self.codes]


def _is_marker(value: Any, marker: Any) -> bool:
    if isinstance(value, str) or isinstance(marker, str):
        return spelling(value) == spelling(marker) or number(value) == marker
    return bool(value == marker)
