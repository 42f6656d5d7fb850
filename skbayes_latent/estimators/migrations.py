"""The state of a pickled estimator, brought from an earlier format to the current one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skbayes_latent.inputs.columns import LEVELS, NUMBERS

State = dict[str, Any]


def _from_format_1(state: State, lineage: set[str]) -> None:
    if "TableCompleter" not in lineage:
        return
    is_imputer = "BayesianImputer" in lineage
    state.update({"passthrough": None, "derived": None} if is_imputer else {"formula": None})
    state["groups"] = None
    if "categories_" not in state:
        return
    categories = state["categories_"]
    state["_schema_"] = {
        "labels": list(state.get("feature_names_in_", range(len(categories)))),
        "kinds": [NUMBERS if levels is None else LEVELS for levels in categories],
        "categories": categories,
        "clocks": {},
    }
    # Format 1 did not record how its run went.
    state.update(passthrough_=[], _derived_=None, _groups_=None, converged_=None, n_iter_=None)
    if is_imputer:
        count = int(np.prod(state["_draws_shape_"]))
        draws = {name: _unpacked(each)[:count] for name, each in state.pop("_packs_").items()}
        centre = state.pop("_centre_")
        state.update(trace_={}, _by_row_=False)
    else:
        draws, centre = {name: _unpacked(each) for name, each in state.pop("_kept_").items()}, None
        state["_answers_"] = {"thetas": draws.pop("lines")}
    state["_table_model_"] = {
        "encoding": _encoding_from_format_1(state.pop("_encoding_")),
        "draws": draws,
        "centre": centre or {name: each[:0] for name, each in draws.items()},
        "radii": np.full((1, 8), np.sqrt(3)),  # Three Gauss-Hermite nodes.
        **dict.fromkeys(["clusters", "links", "nudges"]),
    }


def _unpacked(packs: np.ndarray) -> np.ndarray:
    """Format 1 held draws as (pack, ..., 8)."""
    return np.moveaxis(packs, -1, 1).reshape(8 * len(packs), *packs.shape[1:-1])


def _encoding_from_format_1(old: State) -> State:
    """Its curves were x + shift + sum(bend * max(x - knot, 0)), and their inverses."""
    scales, levels, size = old["scales"], old["levels"], len(old["numeric"])
    knots, bends = scales["knots"][:, 0], scales["bends"][:, 0]
    inputs, outputs = [], []
    for own, bend, shift in zip(knots, bends, scales["shifts"], strict=True):
        inner = own[bend != 0]
        points = np.r_[inner.min(initial=0) - 1, inner, inner.max(initial=0) + 1]
        inputs.append(points)
        outputs.append(points + shift + np.maximum(points[:, None] - own, 0) @ bend)
    starts = np.cumsum([0, *map(len, inputs)])
    there, back = np.concatenate([[], *inputs]), np.concatenate([[], *outputs])

    # A wild value in a bent column that had a limit counted as the end of the fitted range.
    unbounded = np.tile([-np.inf, np.inf], (size, 1))
    ends = np.c_[knots.min(axis=1), knots.max(axis=1)] * scales["units"][:, None]
    is_capped = bends.any(axis=1) & np.isfinite(scales["limits"]).any(axis=1)
    caps = np.where(is_capped[:, None], scales["origins"][:, None] + ends, unbounded)
    same = ("origins", "units", "limits", "bounds", "lattices", "supports")
    return {name: old[name] for name in ("discrete", "numeric", "ordered")} | {
        "graded": np.zeros(size, dtype=bool),
        "levels": levels
        | {"blends": np.zeros(len(old["discrete"])), "tilts": np.ones(len(levels["values"]))},
        "scales": {name: scales[name] for name in same}
        | {
            "there": {"starts": starts, "inputs": there, "outputs": back},
            "back": {"starts": starts, "inputs": back, "outputs": there},
            "sharpness": np.ones(size),
            "ranges": unbounded,
            "atoms": np.full((size, 5), np.nan),
        },
        "wild": {
            "tame": old["tame"],
            "caps": caps,
            "mean": np.zeros(size),
            "loadings": np.zeros((size, 0)),
        },
        "relations": {"slopes": np.zeros((0, size)), "offsets": np.zeros(0)},
    }


_STEPS: list[Callable[[State, set[str]], None]] = [_from_format_1]
"""Each changes a state in place to the next format, given the names of its class and bases."""

FORMAT_VERSION = len(_STEPS) + 1


def migrate(state: State, version: int, kind: type) -> None:
    lineage = {each.__name__ for each in kind.__mro__}
    for step in _STEPS[version - 1 :]:
        step(state, lineage)
