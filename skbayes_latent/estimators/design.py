"""A regression's standardised line, in the caller's own columns, names and units."""

from typing import Any, NamedTuple

import numpy as np

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.inputs.columns import CARRIED
from skbayes_latent.inputs.schema import Schema
from skbayes_latent.inputs.tables import Table
from skbayes_latent.models.columns.encoding import Encoding


class Design(NamedTuple):
    """Each of the model's dimensions is (a coefficient's column - origin) / unit."""

    names: list[str]
    places: np.ndarray
    """(dimension): its place among `names`. Constant and empty columns have no dimension."""
    origins: Floats
    units: Floats
    constant: tuple[int, float] | None
    """The place and value of a constant column that can stand for the intercept."""


def coefficient_counts(schema: Schema) -> list[int]:
    """A category column has one for each level but its first, and a carried column has none."""
    return [
        int(kind != CARRIED) if levels is None else len(levels) - 1
        for kind, levels in zip(schema.kinds, schema.categories, strict=True)
    ]


def describe_design(table: Table, names: Any, encoding: Encoding) -> Design:
    """Name the coefficients."""
    labels: list[str] = []
    places: list[int] = []
    starts = []
    for name, levels, carried in zip(names, table.categories, table.carried, strict=True):
        starts.append(len(labels))
        if not carried:
            labels += [name] if levels is None else [f"{name}[{level}]" for level in levels[1:]]
    shares, constant = [], None
    for column, (span, _) in zip(encoding.discrete, encoding.levels.spans(), strict=True):
        places += range(starts[column], starts[column] + span.stop - span.start - 1)
        shares += list(encoding.levels.frequencies[span][1:])
        value = encoding.levels.values[span.start]
        if table.categories[column] is None and value != 0 and constant is None:
            constant = starts[column], value
    share = np.array(shares)
    return Design(
        labels,
        np.array(places + [starts[column] for column in encoding.numeric], dtype=np.intp),
        np.concatenate([share, encoding.scales.origins]),
        np.concatenate([np.sqrt(share * (1 - share)), encoding.scales.units]),
        constant,
    )


def outcome_scale(y: Floats, *, intercept: bool) -> tuple[float, float]:
    """Return the origin and unit that standardise y."""
    observed = y[~np.isnan(y)]
    span = np.ptp(observed)
    if span == 0:
        return float(observed[0]), abs(float(observed[0])) or 1.0
    placed = (observed - observed[0]) / span  # Squares of the raw values could underflow.
    unit = span * placed.std()
    origin = observed[0] + span * placed.mean()
    return float(origin), float(unit if intercept else np.hypot(unit, origin))


def posterior_of(
    lines: Floats, design: Design, scale: tuple[float, float], fit_intercept: bool
) -> Draws:
    """Undo the standardisation of draws shaped (walker, draw, p + 2)."""
    origin, unit = scale
    slopes = lines[..., :-2] * (unit / design.units)
    coef = np.zeros((*lines.shape[:2], len(design.names)))
    coef[..., design.places] = slopes
    intercept = origin + unit * lines[..., -2] - slopes @ design.origins
    if not fit_intercept:
        if design.constant:
            coef[..., design.constant[0]] = intercept / design.constant[1]
        intercept = np.zeros_like(intercept)
    return {"coef": coef, "intercept": intercept, "noise_std": unit * lines[..., -1]}
