"""Conventions that every estimator shares: argument checks, atomic fits, seeds and pickles."""

import functools
import numbers
import warnings
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar

from skbayes_latent._typing import Draws
from skbayes_latent.estimators.migrations import FORMAT_VERSION, migrate
from skbayes_latent.models.sampling.driver import Result

UNSETTLED = (
    "The walkers were still drifting, or did not agree, when the warm-up ended, so some fills rest "
    "on very few rows. plot.traces and check_imputation show which."
)


class LatentEstimator(BaseEstimator):
    """An estimator whose pickles say which format they hold."""

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this release "
                f"reads up to format {FORMAT_VERSION}. Upgrade skbayes_latent."
            )
        migrate(state, version, type(self))
        super().__setstate__(state)


def atomic[Method: Callable[..., Any]](fit: Method) -> Method:
    """Make a `fit` all or nothing: it runs on a blank twin, whose state is adopted on success."""

    @functools.wraps(fit)
    def fit_twin(self: Any, *args: Any, **kwargs: Any) -> Any:
        twin = object.__new__(type(self))
        twin.__dict__ = {k: v for k, v in vars(self).items() if not k.endswith("_")}
        fit(twin, *args, **kwargs)
        self.__dict__ = twin.__dict__
        return self

    return cast(Method, fit_twin)


def seed_from(random_state: Any) -> int:
    """Return an integer seed. As in scikit-learn, None draws it from NumPy's global state."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    if isinstance(random_state, numbers.Integral):
        return int(check_scalar(random_state, "random_state", numbers.Integral, min_val=0))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    raise TypeError(
        f"random_state must be None, an int, a RandomState or a Generator; got {random_state!r}."
    )


def check_sampling(n_walkers: int | None, n_draws: int | None) -> None:
    for name, value in (("n_walkers", n_walkers), ("n_draws", n_draws)):
        if value is not None:
            check_scalar(value, name, numbers.Integral, min_val=1)


def check_choice(value: Any, name: str, choices: tuple[Any, ...]) -> None:
    if not (np.isscalar(value) and value in choices):
        raise ValueError(f"{name} must be one of {choices}; got {value!r}.")


def tail_probabilities(level: float) -> tuple[float, float]:
    """Return the quantiles that bound a central interval."""
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    return (1 - level) / 2, (1 + level) / 2


def accept(result: Result) -> Draws:
    """Return the draws of a run, with a warning if they do not suffice."""
    if result.shortfall:
        warnings.warn(result.shortfall, ConvergenceWarning, stacklevel=4)
    return result.draws
