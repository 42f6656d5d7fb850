"""The figure of where a table's gaps lie, before any model is fitted."""

import numbers
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Patch
from sklearn.utils import check_scalar

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.inputs.frames import as_cells
from skbayes_latent.plot._axes import axes_or_new, label_columns, label_rows, legend_above

COLOURS = {"Observed": "0.9", "Missing": "C1"}
MAX_OUTLINED_ROWS = 100


def gap_pattern(
    X: Any, *, max_patterns: int = 20, missing_values: Any = np.nan, ax: Axes | None = None
) -> Axes:
    """Plot which columns are missing together, and in how many rows.

    Each upright stripe is one pattern of gaps, the commonest first. The table's columns run down
    the side, the emptiest first, and those without gaps share one line.

    Parameters
    ----------
    X : array or frame of shape (n_samples, n_features)
        Columns of any type, dates and identifiers included.
    max_patterns : int, default=20
        Rarer patterns share a last stripe, shaded by the share of their cells that are gaps.
    missing_values : number or str, default=nan
        What marks a gap, besides nulls and blank text.
    ax : matplotlib Axes, default=None
    """
    check_scalar(max_patterns, "max_patterns", numbers.Integral, min_val=1)
    cells = pd.DataFrame(as_cells(X), copy=False)
    gaps = np.column_stack([_gaps(column, missing_values) for _, column in cells.items()])
    order = np.argsort(-gaps.sum(axis=0), kind="stable")
    n_gappy = int(gaps.any(axis=0).sum())
    names = cells.columns[order[: n_gappy + 1]].tolist()
    if len(order) > n_gappy + 1:
        names[-1] = f"({len(order) - n_gappy:,} complete columns)"
    gaps = gaps[:, order[: len(names)]]
    stripes, counts = _patterns(gaps, max_patterns)

    ax = axes_or_new(ax, len(names))
    ax.pcolormesh(
        np.arange(len(counts) + 1) - 0.5,
        np.arange(len(names) + 1) - 0.5,
        stripes.T,
        cmap=LinearSegmentedColormap.from_list("gaps", list(COLOURS.values())),
        vmin=0,
        vmax=1,
        edgecolors="white" if len(names) <= MAX_OUTLINED_ROWS else "none",
        linewidth=0.5,
    )
    label_rows(ax, names)
    label_columns(ax, counts)
    ax.set_xlabel("Rows with the pattern")
    _label_totals(ax, gaps)
    legend_above(ax, handles=[Patch(color=colour, label=key) for key, colour in COLOURS.items()])
    return ax


def _gaps(column: pd.Series, missing_values: Any) -> Booleans:
    """Find gaps as the estimators do, also in the columns that they refuse to model."""
    marks = [] if pd.isna(missing_values) else [missing_values]
    if column.dtype.kind == "O":
        texts = (value for value in column.unique() if isinstance(value, str))
        marks += [text for text in texts if text.strip() in ("", "nan")]
    elif column.dtype.kind == "f" and isinstance(missing_values, numbers.Real):
        marks.append(float(np.float32(float(missing_values))))  # It may be rounded with the column.
    return (column.isna() | column.isin(marks)).to_numpy(dtype=bool)


def _patterns(gaps: Booleans, max_patterns: int) -> tuple[Floats, list[str]]:
    """Return the share of gaps, shaped (stripe, column), and a label for each stripe."""
    packed = np.ascontiguousarray(np.packbits(gaps, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()  # One value a row sorts far faster.
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    common = np.lexsort((firsts, -counts))[:max_patterns]
    stripes, counts = gaps[firsts[common]].astype(float), counts[common]
    labels, n_rest = [f"{count:,}" for count in counts], len(gaps) - counts.sum()
    if n_rest:
        stripes = np.vstack([stripes, (gaps.sum(axis=0) - counts @ stripes) / n_rest])
        labels.append(f"{n_rest:,} other")
    return stripes, labels


def _label_totals(ax: Axes, gaps: Booleans) -> None:
    """Write each named column's count of gaps on the right."""
    rows, totals = ax.get_yticks().astype(int), gaps.sum(axis=0)
    labels = [f"{totals[row]:,} ({totals[row] / len(gaps):.0%})" for row in rows]
    side = ax.secondary_yaxis("right")
    side.set_ticks(rows, labels, fontsize=ax.get_yticklabels()[0].get_fontsize())
    side.set_ylabel("Gaps in the column")
