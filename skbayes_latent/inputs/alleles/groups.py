"""The names of populations, and the people who have none."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skbayes_latent._typing import Integers
from skbayes_latent.inputs.alleles.backends import as_eager, plain_column
from skbayes_latent.inputs.alleles.blood_labels import tidy

BLANK = "(blank)"
# Fewer than for a blood type: NA is Namibia, Nan a province, and None can be a study's arm.
_NO_NAME = {"", BLANK, "-", "--", ".", "?", "n/a", "#n/a", "<na>", "null", "unknown"}


def is_nameless(name: Any) -> bool:
    if isinstance(name, tuple):
        return all(map(is_nameless, name))
    if isinstance(name, str):
        return name in ("nan", "NaN") or tidy(name).casefold() in _NO_NAME
    return pd.isna(name) is True


def read_groups(groups: Any, n_people: int) -> tuple[Integers, pd.Index]:
    """Return each person's group and the groups' names; stray spaces and case do not split one."""
    column = _as_column(groups)
    if len(column) != n_people:
        raise ValueError(f"groups has {len(column)} values for {n_people} people.")
    codes, values = pd.factorize(column, use_na_sentinel=False)
    names = [" ".join(value.split()) if isinstance(value, str) else value for value in values]
    keys = ["" if is_nameless(name) else tidy(name).casefold().rstrip(".") for name in names]
    distinct, first, merged = np.unique(keys, return_index=True, return_inverse=True)
    order = np.lexsort((first, distinct == ""))  # The nameless come last.
    kept = [names[place] if keys[place] else BLANK for place in first[order]]
    return np.argsort(order)[merged][codes], pd.Index(kept, name=column.name, tupleize_cols=False)


def _as_column(groups: Any) -> pd.Series:
    groups = as_eager(groups, "groups")
    if isinstance(groups, nw.DataFrame) and groups.shape[1] == 1:
        groups = next(groups.iter_columns())
    elif isinstance(groups, pd.DataFrame) and groups.shape[1] == 1:
        groups = groups.iloc[:, 0]
    if isinstance(groups, pd.Series):
        return plain_column(groups)
    if isinstance(groups, nw.Series):
        # Through NumPy, whole numbers beside a gap would become floats.
        return pd.Series(plain_column(groups).to_list(), dtype=object, name=groups.name or None)
    if len(shape := getattr(groups, "shape", np.shape(np.asarray(groups, object)))) != 1:
        raise ValueError(f"groups must be one column of names; got the shape {shape}.")
    return pd.Series(np.asarray(groups, object))
