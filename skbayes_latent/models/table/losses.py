"""Are the gaps of a censored column all censored, or were some of its values simply lost?

    Pr(gap) = share + (1 - share) expit(a + b depth)

A cell's depth is how far within its limit the rest of its row puts it. Censoring alone leaves no
gaps far outside the limit, and so a share of zero.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.models.gaussian.batches import FIRST_ROWS, Batch
from skbayes_latent.models.gaussian.pilot import run_pilot
from skbayes_latent.models.predictive.conditioning import condition_plainly
from skbayes_latent.models.table.mixture import Mixture, as_mixture
from skbayes_latent.models.table.move import Encoded

LEAST_GAIN, LEAST_SHARE = 7.0, 0.02
"""The log likelihood that a share must gain, and the least that matters."""
ALIKE = 1.1
"""Only rows that say about as much of the cell as the fuller ones do are compared."""


def lost_shares(table: Encoded, limits: Floats, rng: np.random.Generator) -> Floats:
    """Return each censored dimension's share of lost values; zero unless it is clear.

    `limits` are shaped as `Censoring.bounds`, and hold those of the observed cells too.
    """
    batch, shares = table.batch.subset(5 * FIRST_ROWS, rng), []
    pilot = run_pilot(batch, rng)
    gaussians = as_mixture(pilot.mean[None], pilot.precision[None], table.encoding.levels)
    for dimension, (low, high) in zip(
        table.censoring.dimensions, limits[batch.places].transpose(1, 2, 0), strict=True
    ):
        cells, rows = batch.rows[:, dimension], batch.rows.copy()
        rows[:, dimension] = np.nan
        centres, deviations = _predicted(replace(batch, rows=rows), gaussians, dimension)
        own = (np.isfinite(low) != np.isfinite(high)) & ~((low < cells) & (cells < high))
        own &= deviations < ALIKE * np.quantile(deviations, 0.25)
        depths = np.minimum(high - centres, centres - low)[own]
        shares.append(_floor(np.isnan(cells[own]), depths))
    return np.array(shares)


def _predicted(batch: Batch, gaussians: Mixture, dimension: int) -> tuple[Floats, Floats]:
    """Return the centres and deviations of a dimension that is a gap in every row."""
    terms, own = condition_plainly(batch, gaussians), batch.gap_cells[1] == dimension
    return terms.centres[own, 0, 0], terms.deviations[own, 0, 0]


def _floor(is_gap: Booleans, depths: Floats) -> float:
    if is_gap.all() or not is_gap.any():
        return 0.0

    def loss(values: Floats) -> float:
        seen = np.log1p(-values[2]) + log_expit(-values[0] - values[1] * depths)
        return -np.where(is_gap, np.log(-np.expm1(seen) + 1e-300), seen).sum()

    plain, floored = (
        minimize(loss, [0, 2, most / 8], bounds=[(None, None), (0, 50), (0, most)])
        for most in (0.0, 0.9)
    )
    is_clear = plain.fun - floored.fun > LEAST_GAIN and floored.x[2] > LEAST_SHARE
    return float(floored.x[2]) * is_clear
