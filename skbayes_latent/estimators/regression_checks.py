"""What the regressor refuses, and what it warns of, before it samples."""

import warnings

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.estimators.design import coefficient_counts
from skbayes_latent.inputs.schema import MAX_COLUMNS
from skbayes_latent.inputs.tables import Table
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.regression.derived import find_product
from skbayes_latent.models.regression.outcome import Options

_CALLER = 4
"""The stack level of whoever called `fit`."""


def check_size(table: Table, y: Floats, fit_intercept: bool) -> None:
    n_known = np.count_nonzero(~np.isnan(y))
    if n_known < 3:
        raise ValueError(f"A regression needs 3 known values of y; got {n_known} sample(s).")
    if table.carried.all():
        raise ValueError(
            f"X has no predictor: {table.schema.labels} look like identifiers or free text, "
            "since most of their values occur once."
        )
    n_coefficients = sum(coefficient_counts(table.schema))
    if n_coefficients > MAX_COLUMNS:
        raise ValueError(
            f"With one for each level of its category columns, X needs {n_coefficients:,} "
            f"coefficients, and the limit is {MAX_COLUMNS:,}. Group the rare levels."
        )
    if table.categorical.any() and not fit_intercept:
        raise ValueError(
            f"Column {table.name(table.categorical.argmax())!r} holds categories, whose first "
            "level needs an intercept. Use fit_intercept=True, or one-hot encode it."
        )
    empty = [table.name(column) for column in np.flatnonzero(table.empty)]
    if empty:
        message = f"Features without any observed values get a coefficient of zero: {empty}."
        warnings.warn(message, stacklevel=_CALLER)


def set_aside_outliers(table: Table, encoding: Encoding, y: Floats) -> Floats:
    """Return y with a gap in each row that has a wild predictor.

    Such a cell would swamp the predictors' covariance. Choosing rows by their predictors alone
    does not bias a regression.
    """
    for column, (low, high) in zip(encoding.numeric, encoding.tame, strict=True):
        cells = table.values[:, column]
        wild = (cells < low) | (cells > high)
        if wild.any():
            y, row = np.where(wild, np.nan, y), wild.argmax()
            warnings.warn(
                f"Column {table.name(column)!r} has {wild.sum()} value(s) more than five times its "
                f"range away from the rest, such as {cells[row]:g} in row {row}. Their rows are "
                "left out of the regression. If they are real, transform the column, as by a log.",
                stacklevel=_CALLER,
            )
    return y


def check_flat_prior(batch: Batch, options: Options) -> None:
    """Refuse a design on which the flat prior's posterior is improper."""
    design = batch.rows[~np.isnan(batch.rows[:, -1]), :-1]
    size = design.shape[1]
    if len(design) < size + options.intercept + 3:
        raise ValueError(
            f"prior='flat' needs {size + options.intercept + 3} known values of y for {size} "
            f"coefficients; got {len(design)}. Use prior='ridge'."
        )
    complete = design[~np.isnan(design).any(axis=1)]
    if len(complete) <= size + 1:
        return
    # A rare level may be absent from the complete rows, which does not make it collinear.
    varies = np.ptp(complete, axis=0) > 0
    shown = (complete + (-complete.mean(axis=0) if options.intercept else options.offsets[:-1]))[
        :, varies
    ]
    if shown.size and np.linalg.matrix_rank(shown.T @ shown, rtol=1e-12) < shown.shape[1]:
        raise ValueError(
            "prior='flat' cannot tell collinear columns apart, such as duplicates or a full "
            "one-hot block. Drop one of them, or use prior='ridge'."
        )


def warn_of_products(batch: Batch, encoding: Encoding, names: list[str]) -> None:
    found = find_product(batch.rows[:, :-1], int(encoding.levels.dimension_starts[-1]))
    if found:
        first, second, third = (names[dimension] for dimension in found)
        warnings.warn(
            f"Column {first!r} is tied to the product of {second!r} and {third!r}, and they have "
            "gaps. The predictors' model is normal, so coefficients can be biased and intervals "
            "too narrow. Instead, impute the plain columns and y with BayesianImputer, form the "
            "product in each of its sample_imputations, and combine the fits with pool.",
            stacklevel=_CALLER,
        )
