"""How many sweeps, walkers and draws a table with a full covariance gets."""

import numpy as np

from skbayes_latent.models.sampling.driver import Plan, Sampling
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.blocks import BLOCK_SIZE
from skbayes_latent.models.table.gaussian_move import GaussianMove
from skbayes_latent.models.table.mixture_move import MixtureMove
from skbayes_latent.models.table.move import Encoded, TableMove
from skbayes_latent.models.table.product_choice import count_factors

N_SWEEPS = 10
"""The first stage of the warm-up, before any running on."""
SETTLING = 0.8
"""A row weighs one block of components in a sweep, so the sweeps grow with this power of them."""
N_STORED, STORED_NUMBERS = 3 * WIDTH, 1_000_000
"""The draws that a fit keeps, if they fit in this many numbers (8 MB); and at least eight."""
ROW_SWEEPS = 1_200_000
"""What a mixture's walkers may take between them, if there are more than eight. They rest in
different modes, so many short runs fill better than a few long ones."""
THIN = 2


def storable(table: Encoded) -> int:
    """Return how many components a fit may keep, over all its draws."""
    size = table.batch.rows.shape[1]
    return STORED_NUMBERS // (size * size + len(table.encoding.levels.values) + 1)


def table_move(table: Encoded, n_components: int, *, with_products: bool) -> TableMove:
    n_factors = count_factors(table.batch) if with_products else 0
    if n_components == 1 and not n_factors and not len(table.censoring.dimensions):
        return GaussianMove(table, N_SWEEPS)
    n_sweeps = N_SWEEPS * max(1, n_components / BLOCK_SIZE) ** SETTLING
    return MixtureMove(table, n_components, n_sweeps, n_factors)


def table_plan(move: TableMove, n_components: int, sampling: Sampling) -> Plan:
    in_lanes = isinstance(move, GaussianMove)
    n_packs = np.clip(storable(move.table) // n_components, WIDTH, N_STORED) // WIDTH
    affordable = ROW_SWEEPS / (WIDTH * len(move.table.batch) * move.n_sweeps)
    n_walkers = sampling.n_walkers or WIDTH * int(np.clip(affordable * (not in_lanes), 1, n_packs))
    return Plan(
        n_walkers=n_walkers,
        n_warmup=1,  # `Settling.tune` asks for the rest.
        n_draws=sampling.n_draws or int(-(-WIDTH * n_packs // n_walkers)),
        thin=1 if sampling.n_draws == 1 else THIN,
        ensemble_size=WIDTH,
        width=WIDTH if in_lanes else 1,
    )
