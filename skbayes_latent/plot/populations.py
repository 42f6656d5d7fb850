"""Figures that compare populations."""

import itertools
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from skbayes_latent._typing import Floats
from skbayes_latent.plot._axes import label_rows
from skbayes_latent.plot._triangle import check_three, draw_triangle, label, place

MAX_NAMES = 30
MARKERS = "osD^vPX"
"""Seven shapes against ten colours tell 70 series apart, and the first seven in grey."""


def population_simplex(
    table: pd.DataFrame, *, zoom: bool = True, intervals: bool | None = None, ax: Axes | None = None
) -> Axes:
    """Plot populations on the triangle of three allele frequencies, named if at most 30.

    Parameters
    ----------
    table : DataFrame
        From ``population_table``; or one row a population and one column an allele.
    zoom : bool, default=True
        Show only the part of the triangle that holds the populations.
    intervals : bool, default=None
        Shade where all three frequencies lie within their intervals. None does so for up to 30
        populations, if the table has intervals.
    ax : matplotlib Axes, default=None
    """
    data = _Estimates.read(table)
    check_three(data.labels)
    if data.kind != "allele":
        raise ValueError("A triangle shows alleles. Plot phenotypes with population_intervals.")
    if intervals and data.bounds is None:
        raise ValueError("This table has no intervals: pass the result of population_table.")
    named = len(data.names) <= MAX_NAMES
    regions = []
    if data.bounds is not None and (named if intervals is None else intervals):
        regions = [_region(*each) for each in zip(*data.bounds, strict=True)]
    ax, window = draw_triangle(ax, data.labels, np.vstack([data.values, *regions]), zoom)
    points = place(data.values, window)
    # Where regions overlap, colour says whose each is.
    colours = to_rgba_array([f"C{row}" for row in range(len(points))] if regions else "C0")
    size, alpha = (20, 1.0) if named else (6, 0.4)
    x, y = points.T
    ax.scatter(x, y, s=size, color=colours, alpha=alpha, linewidths=0, zorder=3)
    if regions:
        outlines = [place(region, window) for region in regions]
        fills = to_rgba_array(colours, alpha=0.15)
        ax.add_collection(PolyCollection(outlines, fc=fills, ec=colours, linewidths=0.7))
        key = Patch(facecolor="0.9", edgecolor="0.4", label=f"Each allele's\n{_interval(table)}")
        ax.legend(handles=[key], loc="upper right", frameon=False, fontsize="small")
    if named:
        for name, point in zip(data.names, points, strict=True):
            label(ax, str(name), point, (4, 3), fontsize="small", zorder=4)
    return ax


def population_intervals(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot each population's estimates and intervals in a row, for any locus.

    Parameters
    ----------
    table : DataFrame
        From ``population_table`` or ``phenotype_percentages``, or some of their rows; or one row
        a population and one column an allele.
    ax : matplotlib Axes, default=None
    """
    data = _Estimates.read(table)
    n_rows, n_series = data.values.shape
    if ax is None:
        inches = np.clip(1 + n_rows * (0.15 + 0.08 * n_series), 1.5 + 0.22 * n_series, 12)
        ax = plt.subplots(figsize=(6.4, inches), layout="constrained")[1]
    markers: list[Any] = []
    for series, marker in zip(range(n_series), itertools.cycle(MARKERS)):
        heights = np.arange(n_rows) + 0.7 * ((series + 0.5) / n_series - 0.5)
        colour, size = f"C{series}", 4 if n_rows <= MAX_NAMES else 2
        markers += ax.plot(data.values[:, series], heights, marker, color=colour, markersize=size)
        if data.bounds is not None:
            ax.hlines(heights, *data.bounds[:, :, series], color=colour, linewidth=1.2)
    if n_rows <= MAX_NAMES:
        for row in range(1, n_rows, 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
    label_rows(ax, data.names)
    quantity = "Allele frequency" if data.kind == "allele" else "Percent of people"
    ax.set_xlabel(quantity if data.bounds is None else f"{quantity}, with {_interval(table)}")
    # Named afterwards, because a legend drops labels that start with an underscore.
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    legend = ax.legend(markers, [data.kind] * n_series, title=data.kind.capitalize(), **beside)
    for text, name in zip(legend.get_texts(), data.labels, strict=True):
        text.set(text=str(name), parse_math=False)
    return ax


@dataclass(frozen=True)
class _Estimates:
    """A table of populations as arrays."""

    names: list[Any]
    kind: str
    """What the `labels` name: "allele" or "phenotype"."""
    labels: list[Any]
    values: Floats
    """Shaped (population, label)."""
    bounds: Floats | None
    """Shaped (2, population, label)."""

    @staticmethod
    def read(table: pd.DataFrame) -> _Estimates:
        if not isinstance(table, pd.DataFrame) or table.empty:
            raise ValueError("table must be a pandas DataFrame with rows, as population_table is.")
        kind = next((each for each in ("allele", "phenotype") if each in table.index.names), None)
        if kind is None:
            return _Estimates([*table.index], "allele", [*table], table.to_numpy(float), None)
        centre = next((each for each in ("estimate", "mean", "percent") if each in table), None)
        if centre is None or "population" not in table.index.names:
            raise ValueError(
                "table must be indexed by population, with a column 'estimate', 'mean' or "
                "'percent': pass the result of population_table or phenotype_percentages."
            )
        owners, names = pd.factorize(table.index.get_level_values("population"))
        series, labels = pd.factorize(table.index.get_level_values(kind))
        # Rows may come in any order, and two populations may share a name.
        repeats = table.groupby([owners, series]).cumcount().to_numpy()
        rows, keys = pd.MultiIndex.from_arrays([owners, repeats]).factorize()
        wanted = [centre, "lower", "upper"] if {"lower", "upper"} <= set(table) else [centre]
        cells = np.full((len(wanted), len(keys), len(labels)), np.nan)
        cells[:, rows, series] = table[wanted].to_numpy(float).T
        shown = [names[owner] if owner >= 0 else "" for owner, _ in keys]
        return _Estimates(shown, kind, [*labels], cells[0], cells[1:] if len(wanted) > 1 else None)


def _interval(table: pd.DataFrame) -> str:
    return f"{100 * table.attrs['level']:g}% interval" if "level" in table.attrs else "interval"


def _region(lower: Floats, upper: Floats) -> Floats:
    """Return, in order, the corners of the frequencies that lie in all three intervals."""
    corners = []
    # Going round the hexagon, an allele at its upper end alternates with another at its lower.
    for high, low in [(0, 1), (0, 2), (1, 2), (1, 0), (2, 0), (2, 1)]:
        middle = 3 - high - low
        corner = lower.copy()
        for allele in (high, middle, low):
            corner[allele] += np.clip(1 - corner.sum(), 0, upper[allele] - lower[allele])
        corners.append(corner)
    return np.array(corners)
