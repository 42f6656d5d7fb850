"""Figures of imputed cells."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skbayes_latent.inputs.frames import as_cells
from skbayes_latent.inputs.names import find_columns
from skbayes_latent.inputs.tables import Table
from skbayes_latent.plot._axes import as_label, axes_or_new, label_columns, label_rows, legend_above

MAX_CELLS = 120
MAX_POINTS = 2000
N_IMPUTATIONS = 10


def missing_cells(
    model: Any,
    X: Any,
    *,
    y: Any = None,
    truth: Any = None,
    columns: Any = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot each missing cell's median and interval, grouped by column.

    Columns share one axis, so choose `columns` of like units. Of many cells, 120 are shown.

    Parameters
    ----------
    model : fitted BayesianMissingRegressor or BayesianImputer
    X : array or frame of shape (n_samples, n_features)
    y : array-like of shape (n_samples,), default=None
        The regressor's outcome, to condition on.
    truth : array or frame shaped as X, default=None
        The hidden values, if known.
    columns : list of names or positions, default=None
        None takes every numeric column that has gaps.
    level : float, default=0.95
    ax : matplotlib Axes, default=None
    """
    table = _read(model, X)
    chosen = np.flatnonzero(table.missing.any(axis=0) & ~table.categorical)
    if columns is not None:
        chosen = np.intersect1d(chosen, [_position(table, column) for column in columns])
    if not len(chosen):
        raise ValueError("X has no gap in a numeric column to plot.")
    given = {} if y is None else {"y": y}
    lower, upper = (
        _read(model, each).values for each in model.imputation_interval(X, level, **given)
    )
    median = _read(model, model.imputation_interval(X, 1e-9, **given)[0]).values
    true_values = None if truth is None else _read(model, truth).values

    ax = axes_or_new(ax)
    names: list[str] = []
    for column in chosen:
        rows = np.flatnonzero(table.missing[:, column])
        rows = rows[np.argsort(median[rows, column])][:: len(rows) * len(chosen) // MAX_CELLS + 1]
        places, is_first = np.arange(len(rows)) + len(names), not names
        dots = ax.plot(median[rows, column], places, "o", markersize=4, label="Median" * is_first)
        ax.hlines(places, lower[rows, column], upper[rows, column], color=dots[0].get_color())
        if true_values is not None:
            ax.plot(true_values[rows, column], places, "kx", label="True value" * is_first)
        index = getattr(table.cells, "index", range(len(median)))
        names += [f"{table.name(column)}, row {index[row]}" for row in rows]
    label_rows(ax, names)
    ax.set_xlabel(f"Missing value, with {100 * level:g}% interval")
    ax.legend()
    return ax


def observed_imputed(model: Any, X: Any, column: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the distribution of a column's observed values beside that of draws for its gaps.

    They differ, rightly, where the gaps depend on other columns.

    Parameters
    ----------
    model : fitted BayesianImputer or BayesianMissingRegressor
    X : array or frame of shape (n_samples, n_features)
    column : name or position
    ax : matplotlib Axes, default=None
    """
    table = _read(model, X)
    place = _partly_observed(table, column)
    gaps, levels = table.missing[:, place], table.categories[place]
    observed = table.values[~np.isnan(table.values[:, place]), place]
    completions = model.sample_imputations(X, N_IMPUTATIONS)
    drawn = np.concatenate([_read(model, each).values[gaps, place] for each in completions])
    samples = {"Observed": observed, "Imputed": drawn}

    ax = axes_or_new(ax)
    if levels is None:
        edges = np.histogram_bin_edges(np.append(observed, drawn), "sturges").tolist()
        for label, values in samples.items():
            ax.hist(values, edges, density=True, alpha=0.5, label=label)
        ax.set_xlabel(as_label(table.name(place)), parse_math=False)
        ax.set_ylabel("Density")
    else:
        for offset, (label, values) in zip((-0.2, 0.2), samples.items(), strict=True):
            shares = np.bincount(values.astype(int), minlength=len(levels)) / len(values)
            ax.barh(np.arange(len(levels)) + offset, shares, 0.4, alpha=0.7, label=label)
        label_rows(ax, levels)
        ax.set_xlabel(f"Share of {as_label(table.name(place))}", parse_math=False)
    ax.legend()
    return ax


def imputed_along(model: Any, X: Any, column: Any, along: Any, *, ax: Axes | None = None) -> Axes:
    """Plot a column's observed values, and draws for its gaps, against another column.

    At any one value of `along`, the two should lie alike, unless the gaps depend on further
    columns. Each row is one point, from one completion, which also fills the gaps of `along`.
    Levels are jittered. Of many rows, 2,000 of each kind are shown.

    Parameters
    ----------
    model : fitted BayesianImputer or BayesianMissingRegressor
    X : array or frame of shape (n_samples, n_features)
    column : name or position
        The column with gaps, on the vertical axis.
    along : name or position
        The column on the horizontal axis.
    ax : matplotlib Axes, default=None
    """
    table = _read(model, X)
    place, other = _partly_observed(table, column), _position(table, along)
    if place == other:
        raise ValueError(f"along must name another column than {column!r}.")
    completed = _read(model, next(iter(model.sample_imputations(X, 1)))).values
    rng, gaps = np.random.default_rng(0), table.missing[:, place]
    # Within a level, observed points keep to one side and imputed ones to the other.
    sides = np.where(gaps, 1, -1)
    x, y = (
        completed[:, j] + table.categorical[j] * sides * rng.uniform(0.02, 0.35, len(gaps))
        for j in (other, place)
    )

    levels = table.categories[place]
    ax = axes_or_new(ax, 0 if levels is None else len(levels))
    size = 4 if len(gaps) < MAX_POINTS / 2 else 2
    for label, rows in (("Observed", np.flatnonzero(~gaps)), ("Imputed", np.flatnonzero(gaps))):
        shown = rng.permutation(rows)[:MAX_POINTS]
        if len(shown) < len(rows):
            label += f" ({len(shown):,} of {len(rows):,})"
        ax.plot(x[shown], y[shown], "o", markersize=size, markeredgewidth=0, alpha=0.6, label=label)
    for j, name_levels in ((other, label_columns), (place, label_rows)):
        if (levels := table.categories[j]) is not None:
            name_levels(ax, levels)
    ax.set_xlabel(as_label(table.name(other)), parse_math=False)
    ax.set_ylabel(as_label(table.name(place)), parse_math=False)
    legend_above(ax)
    return ax


def imputation_check(report: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot each column's error against the baseline's, and its intervals' coverage.

    Parameters
    ----------
    report : DataFrame from `check_imputation`
    ax : matplotlib Axes, default=None
    """
    ax, rows, level = axes_or_new(ax, len(report)), np.arange(len(report)), report["level"].iloc[0]
    ratios = report["error_ratio"].replace(np.inf, np.nan)
    ax.barh(rows, ratios, 0.6, alpha=0.6, label="Error / baseline's (lower is better)")
    ax.plot(report["coverage"], rows, "o", color="C1", label=f"Coverage (aim: {level:g})")
    ax.axvline(1, color="C0", linewidth=1)
    ax.axvline(level, color="C1", linewidth=1, linestyle="--")
    label_rows(ax, report.index)
    legend_above(ax, n_columns=1)
    return ax


def _read(model: Any, X: Any) -> Table:
    cells = as_cells(X)
    if cells.shape[1] != model.n_features_in_:
        raise ValueError(
            f"Expected {model.n_features_in_} columns; got {cells.shape[1]}. If the imputer drops "
            "an empty column, leave it out or set keep_empty_features=True."
        )
    return Table.read(X, cells, model._schema, getattr(model, "missing_values", np.nan))


def _position(table: Table, column: Any) -> int:
    return int(find_columns([column], table.cells, "column").argmax())


def _partly_observed(table: Table, column: Any) -> int:
    place = _position(table, column)
    if not table.missing[:, place].any() or np.isnan(table.values[:, place]).all():
        raise ValueError(f"Column {column!r} needs both observed values and gaps to be plotted.")
    return place
