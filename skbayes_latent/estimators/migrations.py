"""The state of a pickled estimator, brought from an earlier format to the current one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skbayes_latent.estimators.regression_migration import restate_regression
from skbayes_latent.inputs.columns import LEVELS, NUMBERS
from skbayes_latent.models.columns.curves import Curves
from skbayes_latent.models.columns.shapes import FEW_VALUES
from skbayes_latent.models.table.cluster_effects import Effects

type State = dict[str, Any]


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


def _from_format_2(state: State, lineage: set[str]) -> None:
    if "SupervisedEstimator" in lineage:
        state["slopes"] = None
    if "_table_model_" not in state:
        return
    if "BayesianImputer" in lineage:
        state["_fingerprint_"] = None  # Its table is unknown, so every table is new rows.
    model = state["_table_model_"] = dict(state["_table_model_"])
    encoding = model["encoding"] = dict(model["encoding"])
    scales, levels = dict(encoding["scales"]), encoding["levels"]
    model["support"] = _support_from_format_2(scales["ranges"], encoding["wild"]["loadings"])
    is_transformed = np.diff(scales["there"]["starts"]) > 2
    scales["ranges"] = np.where(is_transformed[:, None], scales["ranges"], [-np.inf, np.inf])
    if (nudges := model.pop("nudges")) is not None:
        scales["back"] = _nudged_curves(scales, nudges)
    no_pairs = {
        "pair_starts": np.zeros(len(levels["values"]) + 1, dtype=np.intp),
        "pair_levels": np.zeros(0, dtype=np.intp),
        "pair_tilts": np.zeros(0),
    }
    encoding.update(scales=scales, levels=levels | no_pairs)
    if "SupervisedEstimator" in lineage:
        restate_regression(state)
    state["_groups_"] = [state["_groups_"]] if state["_groups_"] else []
    model["clusters"] = model["clusters"] and _clusters_from_format_2(**model["clusters"])


def _clusters_from_format_2(levels: np.ndarray, dimensions: np.ndarray, traits: State) -> State:
    """It had one grouping's intercepts. It kept no Gaussians, so it learns no new cluster."""
    none, size = np.zeros(0, dtype=np.intp), len(dimensions)
    blank = {"mean": np.zeros(0), "precision": np.zeros(0)}
    return blank | {
        "groupings": [blank | {"effects": levels, "traits": traits, "predictors": none}],
        "effects": Effects.intercepts(dimensions)._asdict(),
        "varying": none,
        "trends": np.zeros((1, 0)),
        "scaling": np.array([np.ones(size), np.zeros(size)]),
    }


def _support_from_format_2(ranges: np.ndarray, loadings: np.ndarray) -> State:
    """A fill left its range as far as its row did, in a column that correlated by over a half."""
    size = len(ranges) if loadings.size else 0
    units = loadings[:size] / np.maximum(
        np.linalg.norm(loadings[:size], axis=1, keepdims=True), 1e-9
    )
    return {
        "ranges": np.tile(ranges[:size], (size, 1, 1)),
        "slopes": 0.6 * (np.abs(units @ units.T) > 0.5),
        "doubts": np.zeros((size, size)),
        "follows": np.ones((size, size, 2)),
    }


def _nudged_curves(scales: State, nudges: np.ndarray) -> State:
    """A wide table's draws were shifted, and then rounded. Now the way back does both."""
    back, curves = Curves(**scales["back"]), []
    for column, nudge in enumerate(nudges):
        inputs, outputs = back.knots(column)
        (low, high), step = scales["limits"][column], scales["lattices"][column, 1]
        if nudge and step and high - low < FEW_VALUES * step:
            values = np.arange(low, high + step / 2, step) - scales["origins"][column]
            values /= scales["units"][column]
            cuts = back.reach((values[1:] + values[:-1]) / 2, np.full(len(values) - 1, column))
            inputs = np.r_[cuts[0] - 1, np.c_[cuts - 1e-9, cuts].ravel(), cuts[-1] + 1]
            outputs = values.repeat(2)
        elif nudge:  # With a third knot, its mean is taken within its limits, as its draws are.
            inputs, outputs = (np.insert(each, 1, each[:2].mean()) for each in (inputs, outputs))
        curves.append((inputs - nudge, outputs))
    return Curves.join(curves)._asdict()


_STEPS: list[Callable[[State, set[str]], None]] = [_from_format_1, _from_format_2]
"""Each changes a state in place to the next format, given the names of its class and bases."""

FORMAT_VERSION = len(_STEPS) + 1


def migrate(state: State, version: int, kind: type) -> None:
    lineage = {each.__name__ for each in kind.__mro__}
    for step in _STEPS[version - 1 :]:
        step(state, lineage)
