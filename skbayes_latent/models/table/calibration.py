"""Match what the model draws to what the columns hold.

The Gaussians keep a column's mean and its covariances, but not its piles, steps or shares. So
observed cells are drawn again given the rest of their rows, and the way back from the model's
scale is set so that those draws look like the cells. Both sides are the same rows, so gaps at
random cannot bias it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.curves import Curves, Knots
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.columns.levels import Levels, linear_shares
from skbayes_latent.models.columns.shapes import Shape
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.one_gaussian import complete
from skbayes_latent.models.simd.lanes import WIDTH, lane_zeros, pack
from skbayes_latent.models.table.mixture import Mixture, draw_rows

MOST_ROWS, N_REPLICAS = 10_000, 12_000
"""The rows that are read, and how many completions of rows are wanted in all."""
PILE_REPLICAS = 60_000
"""What the columns with large piles may take between them, each with its own cells hidden."""
FEWEST_CELLS = 30
OUTER_SHARE = 0.1
"""Gaps and observed cells are compared at this quantile from each end."""
COARSE_SHARE = 0.15
"""A column with this share on one value loses enough in rounding to need its `sharpness`."""
SHARPNESSES = np.array([0.1, 0.4, 0.6, 0.8, 1.0])
N_BLEND_STEPS = 12
MOST_PROBABILITIES = 10**6
"""Rows times levels, of one column."""


class Replicas(NamedTuple):
    """Completions of a batch's rows under some of the draws, each with its own component."""

    rows: Integers
    """(replica): its row of the batch"""
    components: Integers
    """(replica): its index into `mixture`, which holds the components of all those draws"""
    mixture: Mixture
    completed: Floats
    gradients: Floats
    """(replica, dimension): precision @ (completed row - mean)"""

    def conditionals(self, dimension: int) -> tuple[Floats, Floats]:
        """Return each cell's centre and deviation, given its component and the rest of its row."""
        diagonals = self.mixture.precisions[self.components, dimension, dimension]
        centres = self.completed[:, dimension] - self.gradients[:, dimension] / diagonals
        return centres, diagonals**-0.5


def replicate(batch: Batch, draws: Mixture, wanted: int, rng: np.random.Generator) -> Replicas:
    n_draws, n_components = draws.constants.shape
    chosen = np.resize(rng.permutation(n_draws), int(np.clip(wanted // len(batch), 2, WIDTH)))
    draws, entries = draws.at(chosen), lane_zeros(batch.n_gaps)
    labels = np.zeros((len(chosen), len(batch)), dtype=np.intp)
    if n_components == 1:
        complete(batch, pack(draws.means[:, 0]), pack(draws.precisions[:, 0])[0], entries, rng)
    else:
        entries = np.empty((len(chosen), batch.n_gaps)).T
        for i, own in enumerate(entries.T):
            labels[i] = draw_rows(
                batch, draws.at(i), [np.arange(n_components)], labels[i], own, rng
            )
    components = (labels + n_components * np.arange(len(chosen))[:, None]).ravel()
    mixture = Mixture(*(np.concatenate(field) for field in draws))
    completed = np.vstack([batch.completed(each) for each in entries.T[: len(chosen)]])
    gradients = completed - mixture.means[components]
    order = np.argsort(components, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(components[order])) + 1):
        gradients[members] = gradients[members] @ mixture.precisions[components[members[0]]]
    return Replicas(
        np.tile(np.arange(len(batch)), len(chosen)), components, mixture, completed, gradients
    )


def calibrate(
    encoding: Encoding,
    table: Floats,
    shapes: list[Shape],
    batch: Batch,
    draws: Mixture,
    is_free: Booleans,
    rng: np.random.Generator,
) -> Encoding:
    """Return the encoding with its way back set. Numeric columns take part if `is_free`."""
    scales, first = encoding.scales, encoding.levels.n_dimensions
    atoms = [shapes[j].atoms for j in encoding.numeric]
    has_atoms = np.array([len(each) > 0 for each in atoms], bool)
    chosen = np.flatnonzero(is_free & (scales.is_bent | has_atoms))
    if not (len(chosen) or len(encoding.levels.values) > len(encoding.discrete)):
        return encoding
    numbers = slice(first, encoding.n_dimensions)
    cells = batch.rows[:, numbers]
    ranges = np.column_stack([np.fmin.reduce(cells, axis=0), np.fmax.reduce(cells, axis=0)])
    batch = batch.subset(MOST_ROWS, rng)
    replicas, is_mixture = replicate(batch, draws, N_REPLICAS, rng), draws.constants.shape[1] > 1
    # A power is followed beyond what was observed only if one Gaussian describes the table.
    for column in np.flatnonzero(scales.is_bent & (not is_mixture)).tolist():
        is_gap = np.isnan(batch.rows[replicas.rows, first + column])
        ranges[column] += _overhang(replicas.conditionals(first + column)[0], is_gap)
    scales = scales._replace(ranges=ranges)

    curves, sharpness = [scales.back.knots(c) for c in scales.every], scales.sharpness.copy()
    piled = [c for c in chosen if is_mixture and _has_large_pile(shapes[encoding.numeric[c]])]
    for column in chosen.tolist():
        j, dimension = encoding.numeric[column], first + column
        seen = ~np.isnan(batch.rows[:, dimension])
        if np.count_nonzero(seen) < FEWEST_CELLS:
            continue
        own = seen[replicas.rows]
        cells = batch.rows[replicas.rows[own], dimension]
        centres, deviations = (each[own] for each in replicas.conditionals(dimension))
        noise = deviations * rng.standard_normal(len(cells))
        if shapes[j].counts.max() >= COARSE_SHARE * shapes[j].n_values:
            sharpness[column] = _sharpness(cells, centres, noise)
        drawn = np.sort(centres + sharpness[column] * noise)
        if column in piled:
            wanted = min(N_REPLICAS, PILE_REPLICAS // len(piled))
            centres, deviations = _hidden(batch, dimension, draws, wanted, rng)
            hidden = rng.normal(centres, sharpness[column] * deviations)
            drawn = _blend_at_piles(drawn, hidden, shapes[j])
        values = np.sort(table[batch.places[seen], j]).astype(float)
        curves[column] = _matched(
            curves[column],
            scales.standardise(values, np.array([column])),
            scales.standardise(atoms[column], np.array([column])),
            drawn,
        )
    return encoding._replace(
        scales=scales._replace(back=Curves.join(curves), sharpness=sharpness),
        levels=_blended(encoding.levels, batch, replicas),
    )


def _has_large_pile(shape: Shape) -> bool:
    return not shape.is_rating and shape.counts[[0, -1]].max() >= COARSE_SHARE * shape.n_values


def _hidden(
    batch: Batch, dimension: int, draws: Mixture, wanted: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the conditionals of observed cells, in components drawn without them."""
    seen = np.flatnonzero(~np.isnan(batch.rows[:, dimension]))
    some = batch.take(np.sort(rng.permutation(seen)[: wanted // 2]))
    rows = np.where(np.arange(some.rows.shape[1]) == dimension, np.nan, some.rows)
    return replicate(replace(some, rows=rows), draws, wanted, rng).conditionals(dimension)


def _blend_at_piles(drawn: Floats, hidden: Floats, shape: Shape) -> Floats:
    """Move sorted `drawn` to the quantiles of `hidden`: fully at a pile, and less away from it.

    A cell on a pile gives its component away, as no gap can. But hidden cells that the fit has seen
    show too thin a tail.
    """
    ranks = (np.arange(len(drawn)) + 0.5) / len(drawn)
    low, high = shape.piles * shape.counts[[0, -1]] / shape.n_values
    weights = np.interp(ranks, [low, 1 - high], shape.piles)
    others = np.sort(hidden)[(ranks * len(hidden)).astype(int)]
    return np.sort(drawn + weights * (others - drawn))


def _overhang(centres: Floats, is_gap: Booleans) -> Floats:
    """Return how much farther out the gaps lie than the observed cells, below and above."""
    if is_gap.all() or not is_gap.any():
        return np.zeros(2)
    gaps, seen = (
        np.quantile(centres[each], [OUTER_SHARE, 1 - OUTER_SHARE]) for each in (is_gap, ~is_gap)
    )
    return np.clip(gaps - seen, [-np.inf, 0], [0, np.inf])


def _sharpness(cells: Floats, centres: Floats, noise: Floats) -> float:
    """Return the share of the noise at which rounded draws follow their centres as cells do."""
    ordered, centred = np.sort(cells), centres - centres.mean()
    reached = [ordered @ centred[np.argsort(centres + each * noise)] for each in SHARPNESSES]
    return float(
        np.interp(-(cells @ centred), np.maximum.accumulate(np.negative(reached)), SHARPNESSES)
    )


def _matched(curve: Knots, values: Floats, atoms: Floats, drawn: Floats) -> Knots:
    """Return a curve that takes the quantiles of sorted `drawn` to those of sorted `values`.

    Beyond them it goes on as `curve` did, unless it ends on an atom.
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
    new_inputs = drawn[((ranks + 0.5) / n_values * len(drawn)).astype(int)]
    new_inputs = new_inputs + 1e-9 * np.arange(len(ranks))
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


def _blended(levels: Levels, batch: Batch, replicas: Replicas) -> Levels:
    """Fit each column's blend and tilts, by EM.

    Bayes' rule is right where normal columns predict a level, and overconfident where rare levels
    do. Linear probabilities are the other way about.
    """
    blends, tilts = levels.blends.copy(), levels.tilts.copy()
    for column, (span, dimensions) in enumerate(levels.spans()):
        embedding, frequencies = levels.embedding(span, dimensions), levels.frequencies[span]
        codes = batch.codes[replicas.rows, column] - span.start
        own = np.flatnonzero(codes >= 0)
        most = MOST_PROBABILITIES // len(embedding)
        own = own[:: -(-len(own) // most) or 1]
        if len(embedding) < 2 or len(own) < FEWEST_CELLS:
            continue
        codes, k = codes[own], replicas.components[own]
        precisions = replicas.mixture.precisions[:, dimensions, dimensions]
        covariances, embedded = np.linalg.inv(precisions), embedding @ precisions
        gradients, centres = replicas.gradients[own, dimensions], embedding[codes]
        for component in np.unique(k):
            centres[k == component] -= gradients[k == component] @ covariances[component]
        evidence = (embedded[k, codes] - gradients) @ embedding.T
        evidence += (replicas.mixture.corrections[:, span] - 0.5 * np.vecdot(embedded, embedding))[
            k
        ]
        bayes = softmax(evidence, axis=1)
        linear = np.maximum(linear_shares(frequencies, embedding, centres), 0.0)
        linear /= linear.sum(axis=1, keepdims=True)

        # At this blend, drawn embeddings follow their centres as the observed ones do.
        scores = (centres - centres.mean(axis=0)) @ embedding.T
        wanted = scores[np.arange(len(own)), codes].sum()
        sharp, soft = np.sum(bayes * scores), np.sum(linear * scores)
        blend = np.clip((sharp - wanted) / (sharp - soft), 0, 1) if sharp > soft else 0.5
        shares, wanted = (
            (1 - blend) * bayes + blend * linear,
            np.bincount(codes, None, len(embedding)),
        )
        weight = len(replicas.rows) / len(batch)  # The prior is one row a level.
        for _ in range(N_BLEND_STEPS):
            expected = (1 / (shares @ tilts[span])) @ shares
            tilts[span] = (wanted + weight) / (expected + weight)
        blends[column] = blend
    return levels._replace(blends=blends, tilts=tilts)
