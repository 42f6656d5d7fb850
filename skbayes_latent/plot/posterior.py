"""Figures of posterior draws."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from skbayes_latent._typing import Floats
from skbayes_latent.models.sampling.diagnostics import diagnose
from skbayes_latent.plot._axes import as_label, axes_or_new

MAX_WALKERS = 8


def traces(model: Any, parameter: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot one quantity's draws in order, for up to eight walkers.

    Walkers that have settled overlap, and none drifts.

    Parameters
    ----------
    model : any fitted estimator that samples
    parameter : str, default=None
        A key of the imputer's ``trace_``, a row of the estimator's ``summary``, or an allele.
        None takes the one with the smallest effective sample size.
    ax : matplotlib Axes, default=None
    """
    draws = model.trace_ if hasattr(model, "trace_") else _posterior_draws(model)
    if not draws:
        raise ValueError(f"This {type(model).__name__} traced no quantity in its fit.")
    if parameter is None:
        coupled = getattr(model, "moves", None) is not None
        ess = [diagnose(each[..., None], coupled=coupled)[0][0] for each in draws.values()]
        parameter = list(draws)[np.argmin(ess)]
    if parameter not in draws:
        raise ValueError(f"parameter must be one of {list(map(str, draws))}; got {parameter!r}.")
    ax = axes_or_new(ax)
    ax.plot(draws[parameter][:MAX_WALKERS].T, linewidth=0.6, alpha=0.7)
    ax.set_xlabel("Step" if hasattr(model, "trace_") else "Draw")
    ax.set_ylabel(as_label(parameter), parse_math=False)
    return ax


def _posterior_draws(model: Any) -> dict[Any, Floats]:
    """Return each parameter's draws, shaped (walker, draw)."""
    check_is_fitted(model)
    if hasattr(model, "coef_names_"):
        draws, names = model._named_draws()
    elif hasattr(model, "alleles_") and hasattr(model, "posterior_"):
        draws, names = model.posterior_["allele_freq"], model.alleles_
    else:
        raise TypeError(f"This {type(model).__name__} holds no draws to trace.")
    return dict(zip(names, np.moveaxis(draws, -1, 0), strict=True))
