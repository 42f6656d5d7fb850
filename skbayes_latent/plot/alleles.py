"""Figures of allele frequencies."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from skbayes_latent._typing import Floats
from skbayes_latent.plot._axes import axes_or_new

MAX_POINTS = 4000
MAX_NAMES = 30
_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, np.sqrt(3) / 2]])


def em_path(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each allele's frequency by EM iteration.

    Parameters
    ----------
    model : fitted AlleleEM or ABOAlleleEM
    ax : matplotlib Axes, default=None
    """
    check_is_fitted(model, "history_", msg="This plot needs a fitted AlleleEM or ABOAlleleEM.")
    ax = axes_or_new(ax)
    lines = ax.plot(model.history_, marker="o", markersize=3)
    names = [f"{a}: {f:.4f}" for a, f in zip(model.alleles_, model.allele_freq_, strict=True)]
    # Named afterwards, because a legend drops labels that start with an underscore.
    legend = ax.legend(lines, ["allele"] * len(lines), title="Allele")
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Iteration", ylabel="Allele frequency", ylim=(-0.02, 1.02))
    return ax


def posterior_simplex(model: Any, *, zoom: bool = False, ax: Axes | None = None) -> Axes:
    """Plot posterior draws of three allele frequencies on their triangle, with the mean.

    Parameters
    ----------
    model : fitted AlleleBayes or ABOAlleleBayes
    zoom : bool, default=False
        Show only the part of the triangle that holds the draws.
    ax : matplotlib Axes, default=None
    """
    check_is_fitted(model, "posterior_", msg="This plot needs a fitted Bayesian allele estimator.")
    draws = model.posterior_["allele_freq"].reshape(-1, len(model.alleles_))
    draws = draws[:: -(-len(draws) // MAX_POINTS)]
    ax, window = _triangle(ax, model.alleles_, draws, zoom)
    x, y = _place(draws, window).T
    ax.scatter(x, y, s=4, alpha=0.25, linewidths=0, label="Posterior draws")
    ax.scatter(*_place(model.allele_freq_, window), marker="+", color="black", label="Mean")
    for handle in ax.legend(loc="upper right", frameon=False).legend_handles:
        plt.setp(handle, alpha=1, sizes=[30])
    return ax


def population_simplex(table: pd.DataFrame, *, zoom: bool = True, ax: Axes | None = None) -> Axes:
    """Plot populations on the triangle of three allele frequencies, named if at most 30.

    Parameters
    ----------
    table : DataFrame
        From ``population_table``; or one row a population and one column an allele.
    zoom : bool, default=True
        Show only the part of the triangle that holds the populations.
    ax : matplotlib Axes, default=None
    """
    if "allele" in table.index.names:
        alleles = table.index.unique("allele")
        freq = table["estimate" if "estimate" in table else "mean"].to_numpy()
        names = table.index.get_level_values("population")[:: len(alleles)]
        table = pd.DataFrame(freq.reshape(-1, len(alleles)), names, alleles)
    ax, window = _triangle(ax, list(table.columns), table.to_numpy(), zoom)
    points = _place(table.to_numpy(), window)
    named = len(table) <= MAX_NAMES
    x, y = points.T
    ax.scatter(x, y, s=28 if named else 6, alpha=1 if named else 0.4, linewidths=0, zorder=3)
    if named:
        for name, point in zip(table.index, points, strict=True):
            _label(ax, str(name), point, (5, 4), fontsize="small")
    return ax


def observed_expected(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each phenotype's observed count beside its Hardy-Weinberg expectation.

    Parameters
    ----------
    model : fitted allele estimator
    ax : matplotlib Axes, default=None
    """
    table = model.phenotype_table()
    ax, places = axes_or_new(ax), np.arange(len(table))
    ax.bar(places - 0.2, table["observed"], width=0.4, label="Observed")
    ax.bar(places + 0.2, table["expected"], width=0.4, label="Expected", color="0.7")
    ax.set_xticks(places, table.index, parse_math=False)
    ax.set(xlabel="Phenotype", ylabel="Count")
    ax.legend()
    return ax


def _place(freq: Floats, window: Floats) -> Floats:
    """Map frequencies to the plane; `window` is each allele's least frequency on show."""
    return (freq - window) / (1 - window.sum()) @ _CORNERS


def _label(ax: Axes, text: str, point: Any, offset: Any, **style: Any) -> None:
    ax.annotate(text, point, offset, textcoords="offset points", parse_math=False, **style)


def _triangle(
    ax: Axes | None, alleles: Sequence[str], freq: Floats, zoom: bool
) -> tuple[Axes, Floats]:
    """Draw the frame, with each allele's scale along the side that rises to its corner."""
    if len(alleles) != 3:
        raise ValueError(f"A triangle shows three alleles; got {len(alleles)}: {list(alleles)}.")
    ax, window = axes_or_new(ax), np.zeros(3)
    if zoom:
        margin = 0.2 * (np.ptp(freq, axis=0).max() or 0.3)
        window = np.maximum(freq.min(axis=0) - margin, 0)
    side = 1 - window.sum()
    ax.fill(*_CORNERS.T, fill=False, color="0.3", linewidth=1)
    for allele, name in enumerate(alleles):
        corner, after, before = np.roll(_CORNERS, -allele, axis=0)
        middle = (corner + before) / 2
        outward = (middle - after) / np.linalg.norm(middle - after)
        for tick in MaxNLocator(8, steps=[1, 2, 5]).tick_values(
            window[allele], window[allele] + side
        ):
            if 0.02 < (rise := (tick - window[allele]) / side) < 0.98:
                ends = rise * corner + (1 - rise) * np.array([before, after])
                # The tick continues its own grid line, which tells the three families apart.
                ends[0] += 0.02 * (before - after)
                ax.plot(*ends.T, color="0.8", linewidth=0.7, zorder=0)
                style = {"ha": ("right", "right", "left")[allele], "va": "center", "color": "0.35"}
                _label(ax, f"{tick:.8g}", ends[0], (before - after) * (2, 7), size="small", **style)
        slant = {"ha": "center", "va": "center", "rotation": (60, 0, -60)[allele]}
        _label(ax, f"Frequency of {name}", middle, outward * (48, 32, 48)[allele], **slant)
    ax.set(aspect="equal", xlim=(-0.08, 1.08), ylim=(-0.13, 0.92))
    ax.set_axis_off()
    return ax, window
