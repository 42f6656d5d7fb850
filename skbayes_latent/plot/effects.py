"""Figures of estimates and their intervals."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from skbayes_latent._typing import Floats
from skbayes_latent.plot._axes import as_label, axes_or_new, label_rows, legend_above

LARGEST_RATIO = 1e100
"""Ratios are drawn no further out, as a log axis has no place for zero or infinity."""


def forest(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot each row's estimate and interval, beside a line at no effect.

    An exponentiated table gets a log axis and its line at 1.

    Parameters
    ----------
    table : DataFrame from `pool`, or from an estimator's ``summary``
        Every row is drawn, so drop those that are no effects, such as the intercept.
    ax : matplotlib Axes, default=None
    """
    estimate, lower, upper = _intervals(table)
    ax, rows = axes_or_new(ax, len(table)), np.arange(len(table))
    ax.axvline(_no_effect(table), color="0.7", linewidth=1)
    ax.hlines(rows, lower, upper)
    ax.plot(estimate, rows, "o", markersize=4)
    if _is_ratio(table):
        ax.set_xscale("log")
        _tick_ratios(ax.xaxis)
    label_rows(ax, table.index)
    ax.set_xlabel(_caption(table, "Ratio" if _is_ratio(table) else "Estimate"))
    return ax


def coefficients(
    model: Any, *, level: float = 0.95, exponentiate: bool = False, ax: Axes | None = None
) -> Axes:
    """Plot each coefficient's posterior mean and central interval.

    Parameters
    ----------
    model : fitted BayesianMissingRegressor or BayesianMissingClassifier
    level : float, default=0.95
    exponentiate : bool, default=False
        Show ratios, such as a classifier's odds ratios, on a log axis.
    ax : matplotlib Axes, default=None
    """
    table = model.summary(level, exponentiate=exponentiate)
    ax = forest(table[table.index.get_level_values(-1).isin(model.coef_names_)], ax=ax)
    ax.set_xlabel(f"{'Ratio' if exponentiate else 'Coefficient'}, with {100 * level:g}% interval")
    return ax


def tipping_point(
    tables: Mapping[float, pd.DataFrame], term: Any, *, ax: Axes | None = None
) -> Axes:
    """Plot an effect and its interval against the shift, and mark where the conclusion changes.

    That is where an end of the interval crosses no effect, interpolated between the shifts given.

    Parameters
    ----------
    tables : dict from a shift to a DataFrame from `pool`
        The same analysis, of completions whose drawn gaps were moved by each shift.
    term : label
        The row to follow.
    ax : matplotlib Axes, default=None
    """
    shifts, (estimate, lower, upper) = _follow(tables, term)
    table = next(iter(tables.values()))
    scale = np.log if _is_ratio(table) else np.asarray
    points = sorted([*_crossings(shifts, scale(lower)), *_crossings(shifts, -scale(upper))])

    ax = axes_or_new(ax)
    ax.axhline(_no_effect(table), color="0.7", linewidth=1)
    line = ax.plot(shifts, estimate, "o-", markersize=4, label=_caption(table, "Estimate"))[0]
    ax.fill_between(shifts, lower, upper, color=line.get_color(), alpha=0.2, linewidth=0)
    if points:
        where = ", ".join(f"{float(f'{point:.3g}'):g}" for point in points)
        label = f"Conclusion changes at {as_label(where)}"
        for number, point in enumerate(points):
            ax.axvline(point, color="C3", linestyle="--", label="" if number else label)
    else:
        ax.plot([], [], " ", label="Same conclusion at every shift")
    if _is_ratio(table):
        ax.set_yscale("log")
        _tick_ratios(ax.yaxis)
    ax.set_xlabel("Shift of the imputed values")
    ax.set_ylabel(as_label(term) + " (ratio)" * _is_ratio(table), parse_math=False)
    legend_above(ax, n_columns=1)
    return ax


def _follow(tables: Mapping[float, pd.DataFrame], term: Any) -> tuple[Floats, Floats]:
    """Return the shifts in order, and the term's estimate, lower and upper end at each."""
    if not isinstance(tables, Mapping):
        raise TypeError("tables must be a dict from each shift to its pooled table.")
    if len(tables) < 2 or not all(isinstance(s, numbers.Real) and np.isfinite(s) for s in tables):
        raise ValueError(f"tables needs two or more numbers as its shifts; got {list(tables)}.")
    shifts, rows = sorted(tables), []
    for shift in shifts:
        intervals, labels = _intervals(tables[shift]), tables[shift].index.tolist()
        if term not in labels:
            raise ValueError(f"The table at shift {shift} has no row {term!r}. It has {labels}.")
        rows.append(intervals[:, labels.index(term)])
    if len({_is_ratio(table) for table in tables.values()}) > 1:
        raise ValueError("Some of the tables are exponentiated and some are not.")
    return np.array(shifts, dtype=float), np.transpose(rows)


def _crossings(shifts: Floats, margins: Floats) -> Floats:
    """Return the shifts at which the line through `margins` starts or stops being positive."""
    before = np.flatnonzero(np.diff(margins > 0))
    share = margins[before] / (margins[before] - margins[before + 1])
    return shifts[before] + share * np.diff(shifts)[before]


def _intervals(table: pd.DataFrame) -> Floats:
    """Return the estimates, the lower ends and the upper ends, shaped (3, row)."""
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected a table from pool or summary; got {type(table).__name__}.")
    columns = ["estimate" if "estimate" in table else "mean", "lower", "upper"]
    if not set(columns) <= set(table.columns):
        raise ValueError(
            "The table needs the columns estimate (or mean), lower and upper; it has "
            f"{list(table.columns)}."
        )
    values = table[columns].to_numpy(dtype=float).T
    return np.clip(values, 1 / LARGEST_RATIO, LARGEST_RATIO) if _is_ratio(table) else values


def _is_ratio(table: pd.DataFrame) -> bool:
    return bool(table.attrs.get("exponentiated"))


def _no_effect(table: pd.DataFrame) -> int:
    return 1 if _is_ratio(table) else 0


def _caption(table: pd.DataFrame, quantity: str) -> str:
    level = f"{100 * table.attrs['level']:g}% " if "level" in table.attrs else ""
    return f"{quantity}, with {level}interval"


def _tick_ratios(axis: Axis) -> None:
    """Write 0.5, 1, 2 on a log axis. Powers of ten would leave most ratios a single tick."""
    low, high = np.log10(axis.get_view_interval())
    if high - low < 0.45:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], min_n_ticks=3))
    elif high - low < 1.2:
        axis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7), numticks=12))
    elif high - low < 3:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=12))
    else:
        axis.set_major_locator(LogLocator(numticks=6))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())
