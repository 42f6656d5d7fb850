"""What the regressor and the classifier refuse, and what they warn of, before they sample."""

import numpy as np

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.estimators.coefficients import coefficient_counts
from skbayes_latent.estimators.product_columns import find_product
from skbayes_latent.inputs.notices import warn
from skbayes_latent.inputs.tables import Table

MAX_LEVEL_COEFFICIENTS = 2000
"""Those of a category's levels have a joint prior, whose cost is the cube of their number."""


def check_size(table: Table, y: Floats, named: Booleans) -> None:
    n_known = np.count_nonzero(~np.isnan(y))
    if n_known < 3:
        raise ValueError(f"A regression needs 3 known values of y; got {n_known} sample(s).")
    if table.carried.all():
        raise ValueError(
            f"X has no predictor: {table.schema.labels} look like identifiers or free text, "
            "since most of their values occur once."
        )
    n_coefficients = np.array(coefficient_counts(table.schema)) @ (table.categorical & named)
    if n_coefficients > MAX_LEVEL_COEFFICIENTS:
        raise ValueError(
            f"With one for each level of its category columns, X needs {n_coefficients:,} "
            f"coefficients, and the limit is {MAX_LEVEL_COEFFICIENTS:,}. Group the rare levels, "
            "or pass the column with the most as groups."
        )
    empty = [table.name(column) for column in np.flatnonzero(table.empty & named)]
    if empty:
        warn(f"Features without any observed values get a coefficient of zero: {empty}.")


def check_plain_columns(table: Table, fit_intercept: bool) -> None:
    if table.categorical.any() and not fit_intercept:
        raise ValueError(
            f"Column {table.name(table.categorical.argmax())!r} holds categories, whose first "
            "level needs an intercept. Use fit_intercept=True, or a formula."
        )
    numeric = np.flatnonzero(~table.categorical & ~table.carried & ~table.empty)
    if found := find_product(table.values, numeric):
        first, second, third = map(table.name, found)
        warn(
            f"Column {first!r} is tied to the product of {second!r} and {third!r}, and they have "
            "gaps. Drawn gaps will not keep that tie, so coefficients can be biased and intervals "
            "too narrow. Leave the column out, and write the product in formula= instead."
        )
