"""Fit each category column's link: the blend and the tilts of `columns.probabilities`.

The walkers predict the observed cells from the rest of their rows, and the link is set so that
those predictions add up to what the cells show.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, gammaln, xlogy

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.columns.probabilities import level_probabilities
from skbayes_latent.models.table.calibration import FEWEST_CELLS
from skbayes_latent.models.table.move import State

MOST_PROBABILITIES = 10**6
"""Replicas times levels, of one column."""
N_ROUNDS = 6
"""Of raking a column's levels. Each takes up the pairs of one other column."""
PRIOR_ROWS, SLAB_CHANCE = 0.5, 0.3
"""A tilt is one or, with that chance, Gamma with this shape and rate."""


def calibrate_levels(levels: Levels, codes: Integers, states: list[State]) -> Levels:
    """Fit each column's blend and tilts. `codes` are those of the `states`' rows."""
    if not len(levels.blends):
        return levels
    blends, tilts, n_levels = levels.blends.copy(), levels.tilts.copy(), len(levels.values)
    rows, columns = np.nonzero(codes >= 0)
    shows = sparse.csr_array(
        (np.ones(len(rows)), (rows, codes[rows, columns])), (len(codes), n_levels)
    )
    pairs = [sparse.csr_array((n_levels, 0))]
    pulls = [_pulls(each, levels.n_dimensions) for each in states]
    for column, (span, dimensions) in enumerate(levels.spans()):
        seen, count = np.flatnonzero(codes[:, column] >= 0), span.stop - span.start
        seen = seen[:: -(-len(seen) * count * len(states) // MOST_PROBABILITIES) or 1]
        pairs.append(sparse.csr_array((n_levels, count)))
        if dimensions.stop == dimensions.start or len(seen) < FEWEST_CELLS:
            continue
        own = codes[seen, column] - span.start
        blends[column], shares = _blended(levels, column, seen, own, states, pulls)
        tilts[span], pairs[-1] = _raked(shares, own, shows[seen], levels.level_starts, column)
    logs = sparse.hstack(pairs, format="csr")
    return levels._replace(
        blends=blends,
        tilts=tilts,
        pair_starts=logs.indptr.astype(np.intp),
        pair_levels=logs.indices.astype(np.intp),
        pair_tilts=np.exp(logs.data),
    )


def _pulls(state: State, n_dimensions: int) -> Floats:
    """Return the first entries of precision @ (row - mean), for each row in its component."""
    (rows, offsets, labels, mixture, _), result = state, np.empty((len(state.rows), n_dimensions))
    order = np.argsort(labels, kind="stable")
    for k, own in enumerate(np.split(order, np.bincount(labels).cumsum()[:-1])):
        residuals = rows[own] - offsets[own] - mixture.means[k]
        result[own] = residuals @ mixture.precisions[k, :, :n_dimensions]
    return result


def _blended(
    levels: Levels,
    column: int,
    rows: Integers,
    codes: Integers,
    states: list[State],
    all_pulls: list[Floats],
) -> tuple[float, Floats]:
    """Return the blend at which drawn embeddings follow their centres as observed ones do, and
    the probabilities that it gives the `rows`, shaped (row, level)."""
    span, dimensions = levels.spans()[column]
    embedding, all_centres, evidence = levels.embedding(span, dimensions), [], []
    for (_, _, labels, mixture, _), every in zip(states, all_pulls, strict=True):
        pulls, k = every[rows, dimensions], labels[rows]
        precisions = mixture.precisions[:, dimensions, dimensions]
        covariances, embedded = np.linalg.inv(precisions), embedding @ precisions
        centres = embedding[codes]
        for component in np.unique(k):
            centres[k == component] -= pulls[k == component] @ covariances[component]
        constants = mixture.corrections[:, span] - 0.5 * np.vecdot(embedded, embedding)
        evidence.append((embedded[k, codes] - pulls) @ embedding.T + constants[k])
        all_centres.append(centres)
    centres, logs = np.array(all_centres), np.array(evidence)
    bayes, linear = (
        level_probabilities(
            levels._replace(blends=np.full(len(levels.blends), each)),
            np.full(len(rows), column),
            centres,
            logs,
        )
        for each in (0.0, 1.0)
    )
    scores = (centres - centres.mean(axis=1, keepdims=True)) @ embedding.T
    wanted = scores[:, np.arange(len(rows)), codes].sum()
    sharp, soft = np.vdot(bayes, scores), np.vdot(linear, scores)
    blend = float(np.clip((sharp - wanted) / (sharp - soft), 0, 1)) if sharp > soft else 0.5
    return blend, np.mean((1 - blend) * bayes + blend * linear, axis=0)


def _raked(
    shares: Floats, codes: Integers, shows: sparse.csr_array, starts: Integers, column: int
) -> tuple[Floats, sparse.csr_array]:
    """Return a column's tilts, and the log tilts (other level, own level) of its pairs.

    Each level is to be expected as often as it is seen: in all rows, and beside any other level
    at which the difference is beyond chance. So a pair that never occurs is not drawn.
    """
    count, by_level = shares.shape[1], shows.T.tocsr()
    observed, seen = np.bincount(codes, minlength=count), by_level @ np.eye(count)[codes]
    tilts, logs = np.ones(count), np.zeros(seen.shape)
    for turn in range(N_ROUNDS + 1):
        tilted = shares * np.exp(shows @ logs)
        for _ in range(N_ROUNDS):
            tilts = (observed + PRIOR_ROWS) / ((1 / (tilted @ tilts)) @ tilted + PRIOR_ROWS)
        tilted *= tilts / (tilted @ tilts)[:, None]
        exposure = by_level @ tilted / np.exp(logs)
        log_odds = _slab_log_odds(seen, exposure)
        slab = np.log((seen + PRIOR_ROWS) / (exposure + PRIOR_ROWS))
        steps = np.where(log_odds > 0, expit(log_odds) * slab, 0.0) - logs
        gains = np.add.reduceat(
            np.sum(steps**2 * (seen + exposure * np.exp(logs)), axis=1), starts[:-1]
        )
        gains[column] = 0.0
        if turn == N_ROUNDS or gains.max() < 1:
            break
        other = slice(*starts[gains.argmax() :][:2])
        logs[other] += steps[other]
    return tilts, sparse.csr_array(logs)


def _slab_log_odds(counts: Floats, exposure: Floats) -> Floats:
    """Compare a Poisson count's likelihood under a Gamma tilt with that under none."""
    total = counts + PRIOR_ROWS
    slab = gammaln(total) - gammaln(PRIOR_ROWS) + xlogy(PRIOR_ROWS, PRIOR_ROWS)
    return slab - total * np.log(exposure + PRIOR_ROWS) + exposure + np.log(SLAB_CHANCE)
