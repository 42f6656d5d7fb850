"""How many components, walkers, sweeps and draws a table gets."""

import math

import numpy as np
from scipy import special

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.gaussian.batches import FIRST_ROWS, Batch
from skbayes_latent.models.gaussian.pilot import Pilot
from skbayes_latent.models.sampling.driver import Plan
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.starts import BLOCK_SIZE, N_OUTLIER_COMPONENTS

STORED_NUMBERS = 1_000_000
"""What the default draws may hold: 8 MB."""
MOST_COMPONENTS = 264
FEWEST_COMPONENTS = 3
ROWS_PER_NUMBER, FEWEST_ROWS = 1.3, 5.0
"""Rows that show a pair of columns, for each component: so many a numeric column, or the fewest."""
MIXTURE_SWEEPS, GAUSSIAN_SWEEPS = 16, 9
"""The first stage of the warm-up, before any running on."""
MIXTURE_ENSEMBLE = 8


def supported_components(batch: Batch, levels: Levels, n_shared: int) -> int:
    """Return as many components as the rows can support and the stored draws can hold."""
    size = batch.rows.shape[1]
    n_own = size - 0.5 * n_shared
    supported = int(batch.n_paired / max(FEWEST_ROWS, ROWS_PER_NUMBER * n_own)) * (size > n_shared)
    if supported > BLOCK_SIZE:  # Further components cost no more a row, but need longer to settle.
        supported = BLOCK_SIZE * max(1, round(supported / 3.0 / BLOCK_SIZE))
    stored = STORED_NUMBERS // (WIDTH * _component_size(size, levels)) - N_OUTLIER_COMPONENTS
    n_components = min(supported, stored)
    return n_components if n_components >= FEWEST_COMPONENTS else 1


def needs_mixture(pilot: Pilot, tested: Integers, product_scores: Floats) -> bool:
    """Say whether one Gaussian fails the `tested` dimensions, given the others."""
    if not len(tested):
        return False
    weights = np.linalg.solve(pilot.precision[np.ix_(tested, tested)], pilot.precision[tested])
    residuals = (pilot.completed(0) - pilot.mean) @ weights.T
    n_rows, size = residuals.shape
    # A needless mixture costs a short table accuracy and a long one time. Between them it costs
    # little, so the test leans towards it, lest it miss a weak interaction.
    level = 0.2 if 30 * size <= n_rows < FIRST_ROWS else 0.02
    return (
        normality_p_value(residuals, product_scores[tested] if product_scores.size else np.zeros(0))
        < level
    )


def normality_p_value(rows: Floats, product_scores: Floats) -> float:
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
        max(1, size * math.comb(size, 2)) * _two_sided(product_scores),
        size * _two_sided((np.mean((white * white) ** 2, axis=0) - 3) * math.sqrt(n_rows / 24)),
    ]
    return float(len(p_values) * min(p_values))


def _two_sided(scores: Floats) -> float:
    return float(2 * special.ndtr(-np.max(np.abs(scores), initial=0)))


def _component_size(size: int, levels: Levels) -> int:
    return 1 + size + size * size + len(levels.values)


def mixture_ridge(pilot: Pilot, n_paired: float) -> float:
    """Wide tables need the shrinkage that the pilot learned; long ones do not."""
    size, n_rows = len(pilot.mean), len(pilot.batch)
    return float(pilot.gaussian.scale.mean() / n_rows * min(1.0, 5.0 * size / n_paired) ** 3)


def table_plan(
    batch: Batch,
    levels: Levels,
    n_components: int,
    n_walkers: int | None,
    n_draws: int | None,
    *,
    in_lanes: bool,
) -> Plan:
    """Plan the kept draws. The posterior narrows as rows grow, so fewer draws describe it."""
    n_rows, numbers = len(batch), _component_size(batch.rows.shape[1], levels)
    is_short = n_rows <= 2 * FIRST_ROWS
    if in_lanes:
        wanted = int(np.clip(32_000 // n_rows, 4, 32))
    else:
        numbers *= n_components + N_OUTLIER_COMPONENTS
        wanted = 4 if is_short else 2
    n_walkers = n_walkers or WIDTH
    return Plan(
        n_walkers=n_walkers,
        n_warmup=1,  # `TableMove.tune` asks for the rest.
        n_draws=n_draws or int(np.clip(STORED_NUMBERS // (n_walkers * numbers), 1, wanted)),
        thin=3 if is_short else 2,
        ensemble_size=WIDTH if in_lanes else MIXTURE_ENSEMBLE,
        width=WIDTH if in_lanes else 1,
    )
