"""Figures of one fitted allele estimator."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from skbayes_latent.plot._axes import axes_or_new
from skbayes_latent.plot._triangle import draw_triangle, place

MAX_POINTS = 4000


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
    ax, window = draw_triangle(ax, model.alleles_, draws, zoom)
    x, y = place(draws, window).T
    ax.scatter(x, y, s=4, alpha=0.25, linewidths=0, label="Posterior draws")
    ax.scatter(*place(model.allele_freq_, window), marker="+", color="black", label="Mean")
    for handle in ax.legend(loc="upper right", frameon=False).legend_handles:
        plt.setp(handle, alpha=1, sizes=[30])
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
