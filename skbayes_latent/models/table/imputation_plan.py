"""How many components, walkers, sweeps and draws the imputer gives a table."""

import math

import numpy as np
from scipy import special

from skbayes_latent._typing import Floats
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.batches import FIRST_ROWS, Batch
from skbayes_latent.models.sampling.driver import Plan
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.products import product_scores

STORED_NUMBERS = 1_000_000
"""What the default draws may hold: 8 MB."""
N_OUTLIER_COMPONENTS = 2


def auto_components(batch: Batch, levels: Levels, rng: np.random.Generator) -> int:
    """Return as many components as the rows can support and the stored draws can hold."""
    n_rows, size = batch.rows.shape
    n_numeric = size - int(levels.dimension_starts[-1])
    supported = min(n_rows // max(8, 2 * n_numeric), 24)
    stored = STORED_NUMBERS // (2 * WIDTH * _component_size(size, levels)) - N_OUTLIER_COMPONENTS
    n_components = min(supported, stored)
    has_levels = len(levels.values) >= len(levels.level_starts)
    if n_components < 3 or not (size or has_levels):
        return 1
    # A needless mixture costs a short table accuracy and a long one time. Between them it costs
    # little, so the test leans towards it, lest it miss a weak interaction.
    level = 0.2 if 30 * size <= n_rows < 5000 else 0.02
    return n_components if has_levels or _normality_p_value(batch, rng) < level else 1


def _normality_p_value(batch: Batch, rng: np.random.Generator) -> float:
    """Complete rows from one Gaussian, and test their third and fourth moments against it."""
    size = batch.rows.shape[1]
    sample = batch.subset(max(FIRST_ROWS, min(20_000, 10**9 // size**3)), rng)
    position = one_gaussian.settle([sample.fullest(rng)] * 4 + [sample] * 4, rng)
    rows = sample.completed(one_gaussian.entries_of(position, sample)[:, 0])
    n_rows = len(rows)
    white = np.linalg.qr(rows - rows.mean(axis=0))[0] * math.sqrt(n_rows)
    third = np.array([(white * column[:, None]).T @ white for column in white.T]) / n_rows
    n_third = math.comb(size + 2, 3)
    # Mardia's two tests see a departure spread over many directions; the maxima see one alone.
    kurtosis = np.mean(np.vecdot(white, white) ** 2) - size * (size + 2) * (n_rows - 1) / (
        n_rows + 1
    )
    identity = np.eye(size)
    repeats = (
        1 + identity + identity[:, None] + identity[..., None] + 2 * identity * identity[..., None]
    )
    p_values = [
        special.chdtrc(n_third, n_rows * np.sum(third**2) / 6),
        _two_sided(kurtosis / math.sqrt(8 * size * (size + 2) / n_rows)),
        n_third * _two_sided(third * np.sqrt(n_rows / repeats)),
        max(1, size * math.comb(size, 2)) * _two_sided(product_scores(sample, position)),
        size * _two_sided((np.mean(white**4, axis=0) - 3) * math.sqrt(n_rows / 24)),
    ]
    return float(len(p_values) * min(p_values))


def _two_sided(scores: Floats) -> float:
    return float(2 * special.ndtr(-np.max(np.abs(scores))))


def _component_size(size: int, levels: Levels) -> int:
    return 1 + size + size * size + len(levels.values)


def imputation_plan(
    batch: Batch, levels: Levels, n_components: int, n_walkers: int | None, n_draws: int | None
) -> Plan:
    """Plan a fixed run. The posterior narrows as rows grow, so fewer draws describe it."""
    n_rows, numbers = len(batch), _component_size(batch.rows.shape[1], levels)
    is_short = n_rows <= 2 * FIRST_ROWS
    if n_components == 1:
        wanted = int(np.clip(16_000 // n_rows, 2, 16))
    else:
        numbers *= n_components + N_OUTLIER_COMPONENTS
        wanted = 3 if is_short else 2 if n_rows < 4 * FIRST_ROWS else 1
    n_walkers = n_walkers or (2 * WIDTH if 2 * WIDTH * numbers <= STORED_NUMBERS else WIDTH)
    return Plan(
        n_walkers=n_walkers,
        n_warmup=sum(n_sweeps for _, n_sweeps in warmup_stages(batch, n_components)),
        n_draws=n_draws or int(np.clip(STORED_NUMBERS // (n_walkers * numbers), 1, wanted)),
        thin=3 if is_short else 2 if n_components == 1 else 1,
        ensemble_size=WIDTH,
        width=WIDTH,
    )


def warmup_stages(batch: Batch, n_components: int) -> list[tuple[int, int]]:
    """Return (rows, sweeps) pairs. Most sweeps see few rows, and each stage refines the last."""
    size = batch.rows.shape[1]
    # A sweep closes a share of the remaining distance that is about the share of cells observed.
    effort = 0.8 / max(0.2, 1 - batch.n_gaps / max(1, batch.rows.size))
    n_rows, stages = max(FIRST_ROWS, 10 * size), []
    n_sweeps = effort * (16 if n_components > 1 else 10 if size <= 300 else 5)
    while 2 * n_rows < len(batch):
        stages.append((n_rows, math.ceil(n_sweeps)))
        n_rows, n_sweeps = 4 * n_rows, max(2 * effort, n_sweeps / 3)
    # After three stages the mixture's first kept sweep is refinement enough.
    last = 0.4 * effort if n_components > 1 and len(stages) > 2 else n_sweeps
    return [*stages, (len(batch), round(last))]
