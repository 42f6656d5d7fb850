"""How many components, walkers, sweeps and draws a table gets."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.gaussian.batches import FIRST_ROWS, Batch
from skbayes_latent.models.gaussian.pilot import Pilot
from skbayes_latent.models.sampling.driver import Plan, Sampling
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.starts import BLOCK_SIZE, N_OUTLIER_COMPONENTS

STORED_NUMBERS = 1_000_000
"""What a pack of the default draws may hold, or all if they are more than one a walker: 8 MB."""
ROW_WORK, COMPONENT_WORK = 75_000, 80
"""The products that a pack of draws may cost a new row. A component costs the second beside the
square of the dimensions."""
FEWEST_COMPONENTS, MOST_COMPONENTS = 3, 600
ROWS_PER_NUMBER, FEWEST_ROWS = 1.3, 5.0
"""Rows that show a pair of columns, for each component: so many a dimension, or the fewest."""
SHARED_WEIGHT = 0.5
"""A dimension that the components share counts as this much of one."""
SPARE, GROWTH, FINE_ROWS = 6, 4, 4.0
"""Past one block, a component needs this many times the rows. Fine structure gets this many times
the components, while each keeps this many rows."""
MIXTURE_SWEEPS, GAUSSIAN_SWEEPS = 10, 9
"""The first stage of the warm-up, before any running on."""
NARROW_SWEEPS = 40
"""Over the dimensions. Among few, components must sort themselves out along curves."""
SETTLING = 0.8
"""The sweeps grow with this power of the blocks."""
RIDGE_ROWS = 8
"""With more rows a dimension than this, the mixture's ridge fades as their cube."""
MIXTURE_WALKERS = 2 * WIDTH
"""Walkers rest in different modes, so many short runs fill better than a few long ones."""


class Counts(NamedTuple):
    """The components that a table supports."""

    block: int
    """Up to one block of them."""
    by_rows: int
    fine: int
    """If the table turns out to have fine structure."""


def component_counts(batch: Batch, levels: Levels, n_shared: int) -> Counts:
    size = batch.rows.shape[1]
    numbers = WIDTH * _component_size(size, levels)
    rows_each = max(FEWEST_ROWS, ROWS_PER_NUMBER * (size - (1 - SHARED_WEIGHT) * n_shared))
    stored = STORED_NUMBERS // numbers - N_OUTLIER_COMPONENTS
    block = min(int(batch.n_paired / rows_each), stored, BLOCK_SIZE)
    if block < FEWEST_COMPONENTS or size == n_shared:
        return Counts(1, 1, 1)
    most = min(
        batch.n_paired / FINE_ROWS, ROW_WORK / (size * size + COMPONENT_WORK), MOST_COMPONENTS
    )

    def in_blocks(count: float) -> int:
        return max(block, int(min(count, most) / BLOCK_SIZE) * BLOCK_SIZE * (block == BLOCK_SIZE))

    by_rows = max(block, batch.n_paired / (SPARE * rows_each))
    return Counts(block, in_blocks(by_rows), in_blocks(GROWTH * by_rows))


def mixture_sweeps(n_components: int, size: int) -> int:
    """A row weighs one block of components in a sweep, so more blocks take longer to settle."""
    one_block = max(MIXTURE_SWEEPS, NARROW_SWEEPS / max(size, 2))
    return round(one_block * max(1, n_components / BLOCK_SIZE) ** SETTLING)


def needs_mixture(
    pilot: Pilot, tested: Integers, ignored: Integers, product_scores: Floats
) -> bool:
    """Say whether one Gaussian fails the `tested` dimensions, given all but the `ignored`."""
    tested = np.setdiff1d(tested, ignored)
    n_rows, size = len(pilot.batch), len(tested)
    # A needless mixture costs a short table accuracy and a long one time. Between them it costs
    # little, so the test leans towards it, lest it miss a weak interaction.
    level = 0.2 if 30 * size <= n_rows < FIRST_ROWS else 0.02
    # The scores are given every other dimension, the ignored ones too.
    scores = product_scores[tested] if product_scores.size and not len(ignored) else np.zeros(0)

    def fails(walker: int) -> bool:
        rows = pilot.completed(walker)
        given = np.insert(np.delete(rows, np.r_[tested, ignored], axis=1), 0, 1.0, axis=1)
        residuals = rows[:, tested] - given @ np.linalg.lstsq(given, rows[:, tested])[0]
        return normality_p_value(residuals, scores) < level

    # With few rows a dimension, a walker that has yet to find a strong relation fills in outliers.
    n_witnesses = WIDTH // 2 if n_rows < RIDGE_ROWS * size else 1
    return size > 0 and all(fails(walker) for walker in range(n_witnesses))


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
    return float(pilot.gaussian.scale.mean() / n_rows * min(1.0, RIDGE_ROWS * size / n_paired) ** 3)


def is_long(batch: Batch) -> bool:
    return len(batch) > 2 * FIRST_ROWS


def table_plan(
    batch: Batch, levels: Levels, n_components: int, sampling: Sampling, *, in_lanes: bool
) -> Plan:
    """Plan the kept draws. The posterior narrows as rows grow, so fewer draws describe it."""
    n_rows, numbers = len(batch), _component_size(batch.rows.shape[1], levels)
    is_short = not is_long(batch)
    if in_lanes:
        n_walkers, wanted = WIDTH, int(np.clip(32_000 // n_rows, 4, 32))
    else:
        numbers *= n_components + N_OUTLIER_COMPONENTS
        is_cheap = n_components <= 4 * BLOCK_SIZE and WIDTH * numbers <= STORED_NUMBERS
        n_walkers = MIXTURE_WALKERS if is_cheap and is_short else WIDTH
        wanted = 1 if is_short and n_components > BLOCK_SIZE else 2
    n_walkers = sampling.n_walkers or n_walkers
    return Plan(
        n_walkers=n_walkers,
        n_warmup=1,  # `TableMove.tune` asks for the rest.
        n_draws=sampling.n_draws
        or int(np.clip(STORED_NUMBERS // (n_walkers * numbers), 1, wanted)),
        thin=3 if is_short else 2,
        ensemble_size=WIDTH,
        width=WIDTH if in_lanes else 1,
    )
