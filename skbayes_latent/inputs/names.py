"""Arguments that name columns, as positions."""

import numbers
from typing import Any

import numpy as np

from skbayes_latent._typing import Booleans


def _plain(label: Any) -> Any:
    """Return a label that a pickle can hold without pandas."""
    if isinstance(label, tuple):
        return tuple(map(_plain, label))
    if isinstance(label, np.number | np.str_):
        return label.item()
    return label if isinstance(label, str | int | float) else str(label)


def labels_of(cells: Any) -> list[Any]:
    """Return a frame's column labels, or an array's column positions."""
    return list(map(_plain, getattr(cells, "columns", range(cells.shape[1]))))


def _is_position(entry: Any, n_columns: int) -> bool:
    return isinstance(entry, numbers.Integral) and -n_columns <= int(entry) < n_columns


def find_column(entry: Any, labels: list[Any], argument: str) -> int:
    """Return the position of the column with this label, or failing that at this position."""
    if _plain(entry) in labels:
        return labels.index(_plain(entry))
    if _is_position(entry, len(labels)):
        return int(entry) % len(labels)
    raise ValueError(f"{argument} names {entry!r}, which is no column of X.")


def find_columns(declared: Any, cells: Any, argument: str, *, by_label: bool = False) -> Booleans:
    """Turn an argument that lists names, positions or flags into flags.

    An integer is a position, as in scikit-learn, unless `by_label` and a column has that label.
    """
    n_columns = cells.shape[1]
    chosen = np.zeros(n_columns, dtype=bool)
    if declared is None:
        return chosen
    entries: list[Any] = [declared] if np.isscalar(declared) else list(declared)
    labels = labels_of(cells)
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != n_columns:
            raise ValueError(f"{argument} has {len(entries)} flags, but X has {n_columns} columns.")
        return np.array(entries)
    for entry in entries:
        is_position = not by_label and _is_position(entry, n_columns)
        chosen[entry if is_position else find_column(entry, labels, argument)] = True
    return chosen
