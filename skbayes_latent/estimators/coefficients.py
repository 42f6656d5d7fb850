"""A regression's standardised coefficients, in the caller's own columns, names and units."""

import numpy as np

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.inputs.columns import CARRIED
from skbayes_latent.inputs.schema import Schema
from skbayes_latent.inputs.tables import Table
from skbayes_latent.models.regression.answers import Regression
from skbayes_latent.models.regression.matrix import Standard


def coefficient_counts(schema: Schema) -> list[int]:
    """A category column has one for each level but its first, and a carried column has none."""
    return [
        int(kind != CARRIED) if levels is None else len(levels) - 1
        for kind, levels in zip(schema.kinds, schema.categories, strict=True)
    ]


def column_names(labels: list) -> list[str]:
    return [label if isinstance(label, str) else f"x{label}" for label in labels]


def plain_names(schema: Schema) -> list[str]:
    names: list[str] = []
    columns = zip(column_names(schema.labels), schema.categories, schema.kinds, strict=True)
    for name, levels, kind in columns:
        if kind != CARRIED:
            names += [name] if levels is None else [f"{name}[{level}]" for level in levels[1:]]
    return names


def find_constant(table: Table) -> tuple[int, float] | None:
    """Return the coefficient and the value of a constant column that can stand for an intercept."""
    low, high = np.fmin.reduce(table.values, axis=0), np.fmax.reduce(table.values, axis=0)
    for column in np.flatnonzero((low == high) & (low != 0) & ~table.categorical):
        return sum(coefficient_counts(table.schema)[:column]), float(low[column])
    return None


def outcome_scale(y: Floats, *, intercept: bool) -> tuple[float, float]:
    """Return the origin and unit that standardise y. Without an intercept, zero stays zero."""
    known = y[~np.isnan(y), None]
    known = known if len(known) else np.zeros((1, 1))
    standard = Standard.of(known, intercept)
    if len(standard.terms):
        return float(standard.origins[0]), float(standard.units[0])
    value = float(known[0, 0])
    return value * intercept, abs(value) or 1.0


def unstandardised(coef: Floats, standard: Standard, n_terms: int) -> tuple[Floats, Floats]:
    """Return the terms' coefficients and the intercept, from `coef` shaped (..., column)."""
    slopes = coef[..., int(standard.intercept) :] / standard.units
    result = np.zeros((*coef.shape[:-1], n_terms))
    result[..., standard.terms] = slopes
    intercept = coef[..., 0] if standard.intercept else np.zeros(coef.shape[:-1])
    return result, intercept - slopes @ standard.origins


def spreads(covariances: Floats, fit: Regression, groupings: list[str], terms: list[str]) -> Draws:
    """Return the random effects' standard deviations, and each slope's correlation with the
    intercept. That is the effect where the terms are zero."""
    own, standard, result = fit.slopes - fit.standard.intercept, fit.standard, {}
    change = np.diag(np.r_[1.0, 1 / standard.units[own]])
    change[0, 1:] = -standard.origins[own] / standard.units[own]
    for k, grouping in enumerate(groupings):
        covariance = change @ covariances[:, :, k] @ change.T
        deviations = np.sqrt(np.diagonal(covariance, axis1=2, axis2=3))
        prefix = f"{grouping}, " * (len(groupings) > 1)
        result[f"group_std[{grouping}]" if prefix else "group_std"] = deviations[..., 0].copy()
        for place, term in enumerate(standard.terms[own], 1):
            label, deviation = f"[{prefix}{terms[term]}]", deviations[..., place].copy()
            result[f"slope_std{label}"] = deviation
            result[f"slope_corr{label}"] = (
                covariance[..., 0, place] / deviations[..., 0] / deviation
            )
    return result
