"""Fit each numeric column's link: the way back from the model's scale to what the column holds.

Gaussians keep a column's mean and covariances, but not its point masses or steps. So the walkers
draw the observed cells again, given the rest of their rows, and the link is set so that these
replicas look like the cells. Both are the same rows, so gaps at random cannot bias it.
"""

from collections.abc import Callable, Iterable

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.curves import Curves, Knots
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.columns.learning import Columns
from skbayes_latent.models.columns.scales import Scales
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.table.mixture import replicate
from skbayes_latent.models.table.move import State

FEWEST_CELLS = 30
LEAST_SHARPNESS = 0.1
"""A link passes on at least this share of the model's noise, and never adds any."""
LEAST_LOSS = 0.01
"""Noise that costs replicas less of their covariance with their means cannot show that share."""
SPIKE = 0.15
"""Components that hold one value of a rating alone draw within this of it, on the model's scale."""

type Replicas = Iterable[Floats]
"""For each dimension: its replicas' means, centres and noise, each shaped (walker, row)."""


def mixture_replicas(
    states: list[State], codes: Integers, dimensions: Integers, rng: np.random.Generator
) -> Replicas:
    found = np.empty((len(dimensions), 3, len(states), len(codes)), dtype=np.float32)
    for walker, (rows, offsets, _, mixture, _) in enumerate(states):
        own = replicate(rows - offsets, codes, mixture, dimensions, rng)
        own[:2] += rows.T[dimensions]
        found[:, :, walker] = own.swapaxes(0, 1)
    return found


def calibrate_numbers(
    encoding: Encoding,
    columns: Columns,
    batch: Batch,
    replicas: Callable[[Integers], Replicas],
    *,
    is_mixture: bool,
) -> Scales:
    """Link the columns that are transformed or have point masses, unless they are censored."""
    scales, shapes = encoding.scales, [columns.shapes[j] for j in encoding.numeric]
    seen = ~np.isnan(batch.rows[:, encoding.levels.n_dimensions : encoding.n_dimensions])
    is_linked = scales.is_transformed | np.array([len(each.atoms) > 0 for each in shapes], bool)
    is_linked &= ~columns.censored[encoding.numeric] & (seen.sum(axis=0) >= FEWEST_CELLS)
    if not len(linked := np.flatnonzero(is_linked)):
        return scales
    curves, sharpness = [scales.back.knots(c) for c in scales.every], scales.sharpness.copy()
    for column, own in zip(linked, replicas(encoding.levels.n_dimensions + linked), strict=True):
        cells = columns.table[batch.places[seen[:, column]], encoding.numeric[column]]
        values, atoms = (
            scales.standardise(each.astype(float), np.array([column]))
            for each in (cells, shapes[column].atoms)
        )
        means, centres, noise = own.compress(seen[:, column], axis=2)
        if columns.outcome is None:  # A regression's walkers need the gaps as the model has them.
            sharpness[column] = _sharpness(values, means, centres, noise)
        drawn = np.sort(centres + np.float32(sharpness[column]) * noise, axis=None)
        spike = SPIKE * (is_mixture and shapes[column].is_rating)
        curves[column] = _matched(curves[column], np.sort(values), atoms, drawn, spike)
    return scales._replace(back=Curves.join(curves), sharpness=sharpness)


def _sharpness(values: Floats, means: Floats, centres: Floats, noise: Floats) -> float:
    """Return the share of the noise at which matched replicas follow their means as cells do.

    At a share s, their covariance with the means is about c / sqrt(1 + t s^2).
    """
    values = values - values.mean()
    ordered = np.sort(values)
    exact, whole = (
        np.sum(np.take_along_axis(means, np.argsort(each), axis=1) @ ordered)
        for each in (centres, centres + noise)
    )
    wanted = np.sum(means @ values)
    if not 0 < whole < (1 - LEAST_LOSS) * exact or wanted <= 0:
        return 1.0
    ratio = max(0.0, (exact / wanted) ** 2 - 1) / ((exact / whole) ** 2 - 1)
    return float(np.clip(np.sqrt(ratio), LEAST_SHARPNESS, 1.0))


def _matched(curve: Knots, values: Floats, atoms: Floats, drawn: Floats, spike: float) -> Knots:
    """Return a curve that takes the quantiles of sorted `drawn` to those of sorted `values`.

    Beyond them it goes on as `curve` did, unless it ends on an atom. A step that would come
    within `spike` of an atom goes halfway to the next, lest it undo what a row makes certain.
    """
    inputs, outputs = curve
    n_values, is_straight = len(values), len(inputs) == 2
    marks = np.linspace(values[0], values[-1], 8) if is_straight else outputs
    marks = values[np.searchsorted(values[:-1], [values[0], *marks, values[-1]])]
    ties = [np.searchsorted(values, marks, side) for side in ("left", "right")]
    starts, stops = (np.searchsorted(values, atoms, side) for side in ("left", "right"))
    middles = ((ties[0] + ties[1] - 1) // 2)[~np.isin(marks, atoms)]
    ranks = np.concatenate([middles, starts - 1, starts, stops - 1, stops])
    ranks = np.unique(np.clip(ranks, 0, n_values - 1))
    new_inputs = drawn[((ranks + 0.5) / n_values * len(drawn)).astype(int)].astype(float)
    half = np.diff(atoms).min(initial=np.inf) / 2
    for atom, start, stop in zip(atoms, starts, stops, strict=True) if spike else ():
        halfway = atom + np.where(2 * ranks < start + stop, -half, half)
        new_inputs = np.where(np.abs(new_inputs - atom) < min(spike, half), halfway, new_inputs)
    new_inputs = np.maximum.accumulate(new_inputs) + 1e-9 * np.arange(len(ranks))
    new_outputs = values[ranks]

    ends = []
    for end, sign in ((0, -1.0), (-1, 1.0)):
        point, value = new_inputs[end], new_outputs[end]
        is_beyond = sign * (outputs - value) > 1e-6
        if value in atoms or is_straight or not is_beyond.any():
            ends.append(([point + sign], [value + sign * (value not in atoms)]))
        else:  # The tail moves outwards with the last point, but one point cannot pull it in.
            lead = max(0.0, sign * (point - np.interp(value, outputs, inputs)))
            ends.append((inputs[is_beyond] + sign * lead, outputs[is_beyond]))
    (low_inputs, low_outputs), (high_inputs, high_outputs) = ends
    return np.r_[low_inputs, new_inputs, high_inputs], np.r_[low_outputs, new_outputs, high_outputs]
