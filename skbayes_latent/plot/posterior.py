"""Figures of posterior draws."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from skbayes_latent.models.sampling.diagnostics import diagnose
from skbayes_latent.plot._axes import axes_or_new, label_rows

MAX_WALKERS = 8


def traces(model: Any, parameter: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot one parameter's draws in order, for up to eight walkers.

    Parameters
    ----------
    model : fitted BayesianMissingRegressor, AlleleBayes or ABOAlleleBayes
    parameter : str, default=None
        A coefficient's name, ``"intercept"``, ``"noise_std"``, or an allele. None takes the one
        with the smallest effective sample size.
    ax : matplotlib Axes, default=None
    """
    check_is_fitted(model)
    if hasattr(model, "coef_names_"):
        vector, names = model.posterior_["coef"], model.coef_names_
        draws = {name: model.posterior_[name] for name in ("intercept", "noise_std")}
    elif hasattr(model, "alleles_") and hasattr(model, "posterior_"):
        vector, names, draws = model.posterior_["allele_freq"], model.alleles_, {}
    else:
        raise TypeError("Traces need a fitted BayesianMissingRegressor or Bayesian allele model.")
    draws |= dict(zip(names, np.moveaxis(vector, -1, 0), strict=True))
    if parameter is None:
        ess = diagnose(np.dstack(list(draws.values())), coupled=model.moves is not None)[0]
        parameter = list(draws)[ess.argmin()]
    if parameter not in draws:
        raise ValueError(f"parameter must be one of {list(map(str, draws))}; got {parameter!r}.")
    ax = axes_or_new(ax)
    ax.plot(draws[parameter][:MAX_WALKERS].T, linewidth=0.6, alpha=0.7)
    ax.set_xlabel("Draw")
    ax.set_ylabel(parameter, parse_math=False)
    return ax


def coefficients(model: Any, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """Plot each coefficient's posterior mean and central interval.

    Parameters
    ----------
    model : fitted BayesianMissingRegressor
    level : float, default=0.95
    ax : matplotlib Axes, default=None
    """
    table = model.summary(level).iloc[-1 - len(model.coef_) : -1]
    ax, rows = axes_or_new(ax), np.arange(len(table))
    ax.axvline(0, color="0.7", linewidth=1)
    ax.hlines(rows, table["lower"], table["upper"])
    ax.plot(table["mean"], rows, "o", markersize=4)
    label_rows(ax, table.index)
    ax.set_xlabel(f"Coefficient, with {100 * level:g}% interval")
    return ax
