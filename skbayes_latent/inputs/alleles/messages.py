"""Lists of what is wrong, so that one run shows everything to correct."""

from collections.abc import Callable
from typing import Any

import pandas as pd

MAX_LISTED = 50
"""Past this many, the fault lies in how the file was read and not in single entries."""


def listing(items: Any, describe: Callable[[Any], str]) -> str:
    """Join the items' descriptions, and count those past `MAX_LISTED`."""
    more = f" and {len(items) - MAX_LISTED:,} more" if len(items) > MAX_LISTED else ""
    return ", ".join(map(describe, items[:MAX_LISTED])) + more


def name_row(names: pd.Index, row: int) -> str:
    """Return a row's label, or its position if it has none."""
    name = names[row]
    if names.inferred_type == "integer" and names.name is None:
        return f"row {name}"
    return f"row {row}" if pd.isna(name) is True else repr(str(name))
