"""A regression of format 2, in the terms of format 3. `migrations` has done the table model."""

from typing import Any

import numpy as np

from skbayes_latent.models.outcomes.noise import NORMAL
from skbayes_latent.models.regression.answers import KEPT_DRAWS, recentred

type State = dict[str, Any]


def restate_regression(state: State) -> None:
    state.update(_completer_=None, _shrinks_=False)
    if "thetas" in state["_answers_"]:
        state["_answers_"] = _from_posterior(state)
    answers = state["_answers_"] = dict(state["_answers_"])
    counts = np.array([answers["levels"].shape[2]] * bool(state["_groups_"]), dtype=np.intp)
    roots = answers.pop("level_std")[:, : len(counts), None, None]
    answers.update(roots=roots, counts=counts, slopes=counts[:0])
    encoding = state["_table_model_"]["encoding"]
    if len(encoding["discrete"]) + len(encoding["numeric"]) > state["n_features_in_"]:
        _drop_last_column(state["_table_model_"], state["n_features_in_"])


def _from_posterior(state: State) -> State:
    """One Gaussian with normal noise had a form of its own. Its public draws say the same."""
    schema, (origin, unit) = state["_schema_"], state["_outcome_scale_"]
    columns: list[int] = []
    levels: list[float] = []
    for column, (kind, own) in enumerate(zip(schema["kinds"], schema["categories"], strict=True)):
        numbers = [np.nan] * (kind != "carried") if own is None else range(1, len(own))
        columns, levels = columns + [column] * len(numbers), levels + list(numbers)
    posterior = {name: np.concatenate(each) for name, each in state["posterior_"].items()}
    size = len(columns)
    every = np.c_[posterior["intercept"] - origin, posterior["coef"]] / unit
    chosen = np.linspace(0, len(every) - 1, KEPT_DRAWS).astype(int)
    design = {"columns": np.array(columns, dtype=np.intp), "levels": np.array(levels, dtype=float)}
    standard = {"terms": np.arange(size), "origins": np.zeros(size), "units": np.ones(size)}
    return {
        "design": design,
        "standard": standard | {"intercept": True},
        "shape": NORMAL._asdict(),
        "coef": recentred(every[chosen], every)[:, None],
        "noise": posterior["noise_std"][chosen, None] / unit,
        "level_std": np.zeros((KEPT_DRAWS, 1)),
        "levels": np.zeros((KEPT_DRAWS, 1, 0), dtype=np.float32),
    }


def _drop_last_column(model: State, column: int) -> None:
    """The table model held y, and took it for a gap in new rows. So it is integrated out."""
    encoding = model["encoding"]
    levels = encoding["levels"]
    is_number = encoding["numeric"] != column
    is_level = encoding["discrete"] != column
    widths, counts = np.diff(levels["dimension_starts"]), np.diff(levels["level_starts"])
    dimensions, own_levels = np.r_[is_level.repeat(widths), is_number], is_level.repeat(counts)
    for name in ("draws", "centre"):
        model[name] = _marginal(model[name], dimensions, own_levels)
    if clusters := model["clusters"]:
        model["clusters"] = clusters | {
            "dimensions": dimensions.cumsum()[clusters["dimensions"]] - 1
        }
    if links := model["links"]:  # A partner that is the gap itself is never seen.
        numbers, owners = dimensions.cumsum() - 1, np.flatnonzero(links["places"] >= 0)[:, None]
        partners = np.where(dimensions[links["partners"]], links["partners"], owners)
        model["links"] = links | {
            "places": links["places"][dimensions],
            "partners": numbers[partners],
        }
    if len(model["support"]["slopes"]):
        model["support"] = {k: v[is_number][:, is_number] for k, v in model["support"].items()}

    scales = {
        name: _curves(each, is_number) if isinstance(each, dict) else each[is_number]
        for name, each in encoding["scales"].items()
    }
    slopes, offsets = encoding["relations"]["slopes"], encoding["relations"]["offsets"]
    stays = ~slopes[:, ~is_number].any(axis=1)
    by_level = {
        name: levels[name][own_levels] for name in ("embeddings", "frequencies", "values", "tilts")
    }
    encoding.update(
        {name: encoding[name][is_level] for name in ("discrete", "ordered")},
        numeric=encoding["numeric"][is_number],
        graded=encoding["graded"][is_number],
        scales=scales,
        wild={name: each[is_number] for name, each in encoding["wild"].items()},
        relations={"slopes": slopes[stays][:, is_number], "offsets": offsets[stays]},
        levels=levels | by_level | {
            "level_starts": np.r_[0, counts[is_level].cumsum()],
            "dimension_starts": np.r_[0, widths[is_level].cumsum()],
            "blends": levels["blends"][is_level],
            "pair_starts": np.zeros(own_levels.sum() + 1, dtype=np.intp),
        },
    )  # fmt: skip


def _curves(curves: State, kept: np.ndarray) -> State:
    counts = np.diff(curves["starts"])
    knots = {name: curves[name][kept.repeat(counts)] for name in ("inputs", "outputs")}
    return knots | {"starts": np.r_[0, counts[kept].cumsum()]}


def _marginal(draws: State, dimensions: np.ndarray, levels: np.ndarray) -> State:
    if "loadings" in draws:
        return {name: each[:, dimensions] for name, each in draws.items()}
    precisions = draws["precisions"]
    kept = np.r_[dimensions, np.ones(precisions.shape[-1] - len(dimensions), dtype=bool)]
    across, own = precisions[..., ~kept, :][..., kept], precisions[..., ~kept, :][..., ~kept]
    return {
        "constants": draws["constants"] - 0.5 * np.linalg.slogdet(own)[1],
        "means": draws["means"][..., kept],
        "precisions": precisions[..., kept, :][..., kept]
        - across.mT @ np.linalg.solve(own, across),
        "corrections": draws["corrections"][..., levels],
    }
