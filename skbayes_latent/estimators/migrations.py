"""The state of a pickled estimator, brought from an earlier format to the current one."""

from collections.abc import Callable
from typing import Any

from skbayes_latent.inputs.columns import LEVELS, NUMBERS

State = dict[str, Any]


def _from_format_1(state: State, lineage: set[str]) -> None:
    if "BayesianImputer" in lineage:
        state.update(passthrough=None, derived=None)
    if "TableCompleter" in lineage and "categories_" in state:
        categories = state["categories_"]
        state["_schema_"] = {
            "labels": list(state.get("feature_names_in_", range(len(categories)))),
            "kinds": [NUMBERS if levels is None else LEVELS for levels in categories],
            "categories": categories,
            "clocks": {},
        }
        state.update(passthrough_=[], _derived_=None)


_STEPS: list[Callable[[State, set[str]], None]] = [_from_format_1]
"""Each changes a state in place to the next format, given the names of its class and bases."""

FORMAT_VERSION = len(_STEPS) + 1


def migrate(state: State, version: int, kind: type) -> None:
    lineage = {each.__name__ for each in kind.__mro__}
    for step in _STEPS[version - 1 :]:
        step(state, lineage)
