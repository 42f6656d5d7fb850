"""Decide from the data whether the special case in `collapsed` holds, and if so fit it."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.columns.encoding import (
    Encoding,
    describe_columns,
    indicator_encoding,
    with_plain_column,
)
from skbayes_latent.models.columns.shapes import Shape
from skbayes_latent.models.gaussian.batches import SPARE_ROWS
from skbayes_latent.models.gaussian.one_gaussian import LEAST_EXCESS, most_excess
from skbayes_latent.models.gaussian.pilot import Pilot, effort, first_rows, run_pilot
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.regression import noise
from skbayes_latent.models.regression.collapsed import Options
from skbayes_latent.models.regression.collapsed_answers import Thetas
from skbayes_latent.models.regression.collapsed_density import CollapsedDensity
from skbayes_latent.models.regression.collapsed_move import CollapsedMove, n_predictor_draws
from skbayes_latent.models.regression.designs import PlainDesign
from skbayes_latent.models.regression.fitting import Fit, Task, refuse_improper
from skbayes_latent.models.regression.matrix import Standard
from skbayes_latent.models.sampling.driver import Sampling, sample, stock_plan
from skbayes_latent.models.table.mixture import as_mixture
from skbayes_latent.models.table.model import TableModel

MOST_TERMS = 100
"""A sweep costs the cube of the terms."""
ROWS_PER_TERM, ROWS_PER_LEVEL = 10, 50
"""With these, and no column that the others all but determine, prior="auto" is as good as flat."""
MOST_INFLATION = 1e3
N_PILOT_SWEEPS = 6
UNSETTLED_SHARE = 0.4
"""The pilot has not settled if the complete rows' noise has under this share of its variance."""
NORMALITY_LEVEL = 0.005
"""The general move is right for normal tables too, so a false alarm only costs time."""


def fit_collapsed(task: Task, design: PlainDesign, sampling: Sampling) -> Fit | None:
    """Return None if the table needs the general move."""
    data, y, rng = task.data, task.y, np.random.default_rng(sampling.seed)
    if data.groups is not None or len(design.columns) > MOST_TERMS:
        return None
    shapes = describe_columns(data.values, data.categorical)
    encoding = indicator_encoding(shapes, data.ordered)
    if not _may_hold(task, shapes, encoding):
        return None
    batch = with_plain_column(encoding).training_batch(np.column_stack([data.values, y]), "scoring")
    # Among many gaps the noise is slow to settle, and until then would not pass for normal.
    pilot = run_pilot(first_rows(batch, rng), rng, N_PILOT_SWEEPS * max(1.0, effort(batch)) ** 3)
    if not _holds(task, shapes, encoding, pilot):
        return None

    standard = _standard(task, design, encoding)
    size, offsets = encoding.n_dimensions, np.append(standard.origins / standard.units, 0.0)
    limit = max(LEAST_EXCESS, most_excess(size, batch.n_paired))
    options = Options(task.prior == "ridge", standard.intercept, task.joint, limit, offsets)
    if task.prior == "flat":
        known = batch.rows[~np.isnan(batch.rows[:, -1]), :-1]
        refuse_improper(known + (not standard.intercept) * offsets[:-1], standard.intercept)
    model: CollapsedMove | CollapsedDensity
    if sampling.moves is None:
        model = CollapsedMove(batch, options, pilot)
        plan = model.plan(sampling.n_walkers, sampling.n_draws)
    else:
        model = CollapsedDensity(batch, options)
        plan = stock_plan(model.layout.size, sampling.n_walkers, sampling.n_draws)
        plan = replace(plan, stride=max(1, plan.n_draws // 20))
    result = sample(model, plan, sampling.reseeded(rng))

    theta = result.draws["theta"]
    coef = theta[..., :-2]
    if standard.intercept:
        coef = np.concatenate([theta[..., -2:-1], coef], axis=-1)
    else:
        standard = standard._replace(origins=np.zeros(size))
    draws = {"coef": coef[:, :, None], "noise_std": theta[..., -1:]}
    return Fit(*_thinned(result.draws, encoding, len(batch)), standard, draws, result)


def _may_hold(task: Task, shapes: list[Shape], encoding: Encoding) -> bool:
    """Rule out what the columns show at a glance: gaps in levels or piles, and too few rows."""
    coarse = [
        j for j, s in enumerate(shapes) if len(s.distinct) > 1 and (s.is_rating or s.piles.any())
    ]
    if task.joint and np.isnan(task.data.values[:, coarse]).any():
        return False
    n_known = int(np.count_nonzero(~np.isnan(task.y)))
    return task.prior != "auto" or bool(
        n_known >= ROWS_PER_TERM * (encoding.n_dimensions + 1)
        and n_known * encoding.levels.frequencies.min(initial=1) >= min(n_known, ROWS_PER_LEVEL)
    )


def _holds(task: Task, shapes: list[Shape], encoding: Encoding, pilot: Pilot) -> bool:
    """Test the numbers and the noise for normality, given the levels and two-valued columns."""
    rows, first = pilot.completed(0), encoding.levels.n_dimensions
    rows -= rows.mean(axis=0)
    inflation = np.diagonal(np.linalg.inv(pilot.covariance[:-1, :-1]))
    if task.prior == "auto" and (inflation.max(initial=0) > MOST_INFLATION or _is_odd(pilot)):
        return False
    is_tested = np.zeros(rows.shape[1], dtype=bool)
    is_tested[first:-1] = [len(shapes[j].distinct) > 2 for j in encoding.numeric]
    if not (task.joint and is_tested.any()) or len(rows) < rows.shape[1] + 3:
        return True
    given, tested = rows[:, :-1][:, ~is_tested[:-1]], rows[:, is_tested]
    residuals = tested - given @ np.linalg.lstsq(given, tested)[0]
    return _normality_p_value(residuals) >= NORMALITY_LEVEL


def _normality_p_value(rows: Floats) -> float:
    """Test the third and fourth moments of completed rows against those of a Gaussian."""
    n_rows, size = rows.shape
    white = np.linalg.qr(rows - rows.mean(axis=0))[0] * math.sqrt(n_rows)
    third = np.array([(white * column[:, None]).T @ white for column in white.T]) / n_rows
    n_third = math.comb(size + 2, 3)
    # Mardia's two tests see a departure spread over many directions; the maxima see one alone.
    expected = size * (size + 2) * (n_rows - 1) / (n_rows + 1)
    kurtosis = np.mean(np.vecdot(white, white) ** 2) - expected
    identity = np.eye(size)
    repeats = (
        1 + identity + identity[:, None] + identity[..., None] + 2 * identity * identity[..., None]
    )
    p_values = [
        special.chdtrc(n_third, n_rows * np.sum(third**2) / 6),
        _two_sided(kurtosis / math.sqrt(8 * size * (size + 2) / n_rows)),
        n_third * _two_sided(third * np.sqrt(n_rows / repeats)),
        size * _two_sided((np.mean((white * white) ** 2, axis=0) - 3) * math.sqrt(n_rows / 24)),
    ]
    return float(len(p_values) * min(p_values))


def _two_sided(scores: Floats) -> float:
    return float(2 * special.ndtr(-np.max(np.abs(scores), initial=0)))


def _is_odd(pilot: Pilot) -> bool:
    """Test the noise of a completion, or of the complete rows if they fit far more closely.

    With little noise, the pilot's gaps have not yet found their places, and would pass for tails.
    """
    rows, complete = pilot.completed(0), pilot.batch.rows[pilot.batch.gap_counts == 0]
    fitted, variance = _least_squares(rows)
    if len(complete) >= rows.shape[1] + SPARE_ROWS:
        own_fitted, own_variance = _least_squares(complete)
        if own_variance < UNSETTLED_SHARE * variance:
            rows, fitted = complete, own_fitted
    return noise.is_odd(rows[:, :-1], rows[:, -1] - fitted, fitted)


def _least_squares(rows: Floats) -> tuple[Floats, float]:
    """Return the fitted values of the last column, and the variance of its noise."""
    matrix = np.column_stack([np.ones(len(rows)), rows[:, :-1]])
    fitted = matrix @ np.linalg.lstsq(matrix, rows[:, -1])[0]
    return fitted, float(np.sum((rows[:, -1] - fitted) ** 2) / (len(rows) - rows.shape[1]))


def _standard(task: Task, design: PlainDesign, encoding: Encoding) -> Standard:
    """Describe the encoding's dimensions as terms of the design."""
    levels, terms, shares = encoding.levels, [], [np.zeros(0)]
    for column, (span, _) in zip(encoding.discrete, levels.spans(), strict=True):
        terms += list(np.flatnonzero(design.columns == column)[: span.stop - span.start - 1])
        shares.append(levels.frequencies[span][1:])
    share = np.concatenate(shares)
    return Standard(
        np.array(terms + list(np.searchsorted(design.columns, encoding.numeric)), dtype=np.intp),
        np.concatenate([share, encoding.scales.origins]),
        np.concatenate([np.sqrt(share * (1 - share)), encoding.scales.units]),
        task.intercept,
    )


def _thinned(draws: Draws, encoding: Encoding, n_rows: int) -> tuple[Predictive, Thetas]:
    size, every = encoding.n_dimensions, np.concatenate(draws["theta"])
    n_kept = n_predictor_draws(n_rows, size)
    mean, precision, own = (
        _evenly(draws[name].swapaxes(0, 1), n_kept) for name in ("mean", "precision", "own_theta")
    )
    mixture = as_mixture(mean, precision, encoding.levels)

    # Wide tables can keep few Gaussians, yet their thetas are the least certain.
    n_thetas = max(1, int(np.clip(2000 * size // n_rows, 0, 256)) // n_kept)
    chosen = np.concatenate([own, _evenly(draws["theta"], n_kept * (n_thetas - 1))])
    # Centred on all the draws, so that complete rows are predicted by `coef_` exactly.
    chosen[:, :-1] += every[:, :-1].mean(axis=0) - chosen[:, :-1].mean(axis=0)
    thetas = chosen.reshape(n_thetas, n_kept, -1).swapaxes(0, 1).copy()
    return Predictive(TableModel(encoding, mixture, mixture.at(slice(0)))), Thetas(thetas)


def _evenly(draws: Floats, count: int) -> Floats:
    flat = np.concatenate(draws)
    return flat[np.linspace(0, len(flat) - 1, count).round().astype(int)]
