"""The expressions of `derived`: the columns that each names, their order, and their values."""

import graphlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skbayes_latent._typing import Floats
from skbayes_latent.inputs.columns import CARRIED, TIMES
from skbayes_latent.inputs.levels import read_levels
from skbayes_latent.inputs.names import find_column
from skbayes_latent.inputs.schema import Schema
from skbayes_latent.inputs.times import days_of, has_time_dtype

_TOKEN = re.compile(
    r"""'[^']*'|"[^"]*"|`(?P<quoted>[^`]*)`|(?<![\w.])(?P<name>[^\W\d]\w*)\b(?!\s*(\(|=[^=]))"""
)
"""Text, or a name that is not that of a function, an attribute or a keyword argument."""


class Expression(NamedTuple):
    column: int
    parts: tuple[int, ...]
    code: str
    """The expression with its columns renamed by position, so that any label will do."""
    text: str

    def evaluate(self, schema: Schema, parts: list[Floats]) -> Floats:
        """Compute the column from its parts, all in the units of `Table.values`."""
        name, levels = schema.labels[self.column], schema.categories[self.column]
        given = {f"_{j}": _as_column(schema, j, v) for j, v in zip(self.parts, parts, strict=True)}
        try:
            with np.errstate(all="ignore"):
                result = pd.eval(
                    self.code, engine="python", resolvers=[given], local_dict={}, global_dict={}
                )
            cells = pd.Series(result, name=name)
            if levels is not None:
                values = read_levels(cells, levels, np.nan)[0]
            elif schema.kinds[self.column] == TIMES:
                values = schema.clock(self.column).read(cells, np.nan)[0]
            else:
                values = days_of(cells) if has_time_dtype(cells) else cells.to_numpy(float)
        except Exception as error:  # The expression is the caller's, and may raise anything.
            hint = " Write a power with **." if "^" in self.code else ""
            raise ValueError(
                f"derived column {name!r} cannot be computed as {self.text!r}: {error}.{hint}"
            ) from error
        if len(values) != len(parts[0]):
            raise not_by_row(name)
        return np.where(np.isfinite(values) & ~np.isnan(parts).any(axis=0), values, np.nan)


def not_by_row(name: Any) -> ValueError:
    return ValueError(
        f"derived column {name!r} must depend on its own row alone. Write a mean or the like as "
        "a number."
    )


def _as_column(schema: Schema, j: int, values: Floats) -> pd.Series:
    levels = schema.categories[j]
    if levels is not None:
        return pd.Series(levels[np.nan_to_num(values).astype(np.intp)]).infer_objects()
    return schema.clock(j).times(values) if schema.kinds[j] == TIMES else pd.Series(values)


def read_expressions(derived: Any, schema: Schema) -> list[Expression]:
    """Return the expressions, each after those of its parts."""
    if not (isinstance(derived, Mapping) and all(isinstance(t, str) for t in derived.values())):
        raise TypeError(
            "derived must be a dict of expressions, such as {'bmi': 'weight / height**2'}; "
            f"got {derived!r}."
        )
    found = {each.column: each for each in (_read(*entry, schema) for entry in derived.items())}
    try:
        order = list(graphlib.TopologicalSorter({j: found[j].parts for j in found}).static_order())
    except graphlib.CycleError as error:
        circle = [schema.labels[j] for j in error.args[1]]
        raise ValueError(f"derived columns depend on themselves, in the circle {circle}.") from None
    return [found[j] for j in order if j in found]


def _read(key: Any, text: str, schema: Schema) -> Expression:
    try:
        column = find_column(key, schema.labels, "derived")
    except ValueError as error:
        raise ValueError(f"{error} Add the column first; it may be all NaN.") from None
    positions = {f"x{label}": j for j, label in enumerate(schema.labels) if isinstance(label, int)}
    positions |= {str(label): j for j, label in enumerate(schema.labels)}
    parts: list[int] = []

    def rename(token: re.Match[str]) -> str:
        name = token["quoted"] or token["name"]
        if name in positions:
            parts.append(positions[name])
            return f" _{parts[-1]} "
        if name and name not in ("and", "or", "not", "in", "True", "False", "inf"):
            raise ValueError(
                f"derived column {key!r} is computed from {name!r}, which is no column of X. "
                "Put backticks round a name that has spaces or punctuation."
            )
        return token[0]

    code = " ".join(_TOKEN.sub(rename, text).strip().splitlines())
    if not parts:
        raise ValueError(f"derived column {key!r} is computed from no column: {text!r}.")
    for j in (column, *parts):
        if schema.kinds[j] == CARRIED:
            raise ValueError(
                f"derived names {schema.labels[j]!r}, which is carried along and not modelled."
            )
    return Expression(column, tuple(dict.fromkeys(parts)), code, text)
