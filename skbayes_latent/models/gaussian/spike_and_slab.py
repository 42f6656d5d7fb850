"""Free clear coefficients from the shrinkage that a wide table needs.

Row i of a precision's root T is the regression of dimension i on those before it. The Gaussian's
prior gives every coefficient the ridge penalty `scale`, and among many unrelated columns that
would erase a real effect. So the clearest coefficient joins the slab, whose penalty is `SLAB`, at
its posterior odds against a spike at zero; and so may the next. Such a row learns its noise freely.

With V = inv(X'X + scale I), estimate b and d = 1 - (scale - SLAB) V[j, j], freeing j takes
(scale - SLAB) b[j]^2 / d from the sum of squares, and changes V and b by rank one. Setting it to
zero instead would add b[j]^2 / (V[j, j] d) to what is left.
"""

import math

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian.rows import invert
from skbayes_latent.models.simd.compiler import helper
from skbayes_latent.models.simd.lanes import WIDTH, LaneArray, Lanes, lane, load, store, zeros

SLAB = 1.0
"""The slab's prior is worth one row."""
LEAST_LOSS = 0.02
"""A coefficient that the ridge shrinks by less than this share is left as it is."""
MOST_FREED = 8
"""In one row. More strong effects than this teach the ridge itself to be weak."""


@helper
def free_coefficients(
    factor: LaneArray, count: Lanes, scale: Lanes, root: LaneArray, rng: np.random.Generator
) -> None:
    """Draw again those rows of `root` that have coefficients in the slab.

    `factor` is that of the rows' scatter plus `scale` times the identity.
    """
    size = len(factor)
    inverses, inverse = zeros((size, size)), np.zeros((size, size))
    variances, work = np.zeros(size), np.zeros((MOST_FREED + 2, size))
    invert(factor, size, inverses)
    for walker in range(WIDTH):
        penalty, n_rows = lane(scale, walker), lane(count, walker)
        if penalty <= 2 * SLAB:
            continue
        for i in range(size):
            store(inverses[i], walker, inverse[i, : i + 1])
            variances[i] = 0.0
            if i > 0 and _draw_row(inverse, variances, i, penalty, n_rows, work, rng):
                load(work[0, : i + 1], root[i], walker)
            for j in range(i + 1):
                variances[j] += inverse[i, j] * inverse[i, j]


@helper
def _draw_row(
    inverse: Floats,
    ridge_variances: Floats,
    i: int,
    penalty: float,
    n_rows: float,
    work: Floats,
    rng: np.random.Generator,
) -> bool:
    """Say whether row i frees a coefficient. If so, write a draw of that row to `work[0]`."""
    coef, variances, updates = work[0], work[1], work[2:]
    relief, squares = penalty - SLAB, 1 / inverse[i, i] ** 2 - penalty + SLAB
    for j in range(i):
        coef[j], variances[j] = -inverse[i, j] / inverse[i, i], ridge_variances[j]

    n_freed = 0
    while n_freed < MOST_FREED:
        best, evidence = 0, 0.0
        for j in range(i):  # Once j is freed, its d is negative.
            rest = 1 - relief * variances[j]
            if 0 < rest < 1 - LEAST_LOSS and coef[j] ** 2 > evidence * variances[j] * rest:
                best, evidence = j, coef[j] ** 2 / (variances[j] * rest)
        rest = 1 - relief * variances[best]
        gain = relief * coef[best] ** 2 / rest
        if not (evidence > 0 and gain < squares):
            break
        log_odds = 0.5 * math.log(SLAB * variances[best] / rest) - math.log(len(inverse))
        log_odds += 0.5 * (n_rows + 1) * math.log1p(evidence / (squares - gain))
        if rng.random() * (1 + math.exp(-log_odds)) > 1:
            break
        update = updates[n_freed]  # Column `best` of V, and then the root of V's change.
        for j in range(i):
            update[j] = 0.0
            for earlier in range(n_freed):
                update[j] += updates[earlier, j] * updates[earlier, best]
        for k in range(best, i):
            for j in range(k + 1):
                update[j] += inverse[k, best] * inverse[k, j]
        step = relief * coef[best] / rest
        for j in range(i):
            coef[j] += step * update[j]
            update[j] *= math.sqrt(relief / rest)
            variances[j] += update[j] * update[j]
        variances[best], squares, n_freed = np.inf, squares - gain, n_freed + 1
    if n_freed == 0:
        return False

    coef[i] = math.sqrt(2 * rng.standard_gamma(0.5 * (n_rows + 1)) / squares)
    for j in range(i):
        coef[j] *= -coef[i]
    for k in range(i + n_freed):
        direction, noise = (
            inverse[k, : k + 1] if k < i else updates[k - i, :i],
            rng.standard_normal(),
        )
        for j in range(len(direction)):
            coef[j] += noise * direction[j]
    return True
