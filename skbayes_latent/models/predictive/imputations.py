"""Independent completions of the table that was fitted: each comes from a walker of its own."""

from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed
from pandas.util import hash_array

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian.batches import row_blocks
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.sampling.driver import Sampling
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.fitting import fit_table
from skbayes_latent.models.table.preparing import Prepared


def fingerprint(query: Query) -> int:
    """Return a hash of the rows, whatever their order. A fit keeps this, and not the rows."""
    total = 0
    for block in row_blocks(*query.values.shape):
        fields = [each[block] for each in vars(query).values() if each is not None]
        cells = np.column_stack([each.reshape(len(each), -1) for each in fields]).astype(float)
        bits = np.where(np.isnan(cells), np.inf, cells + 0.0).view(np.uint64)
        weights = hash_array(np.arange(bits.shape[1])) | np.uint64(1)
        total += int(hash_array((bits ^ (bits >> np.uint64(32))) @ weights).sum())
    return total % 2**64


def impute(
    prepared: Prepared, query: Query, n_draws: int, sampling: Sampling
) -> tuple[Floats, bool]:
    """Return fills shaped (draw, gap), and whether every walker settled.

    `query` holds the rows that were `prepared`. Walkers run in packs, which share nothing random.
    """
    sizes = np.diff([*range(0, n_draws, WIDTH), n_draws]).tolist()
    seeds = np.random.default_rng(sampling.seed).integers(2**63, size=len(sizes)).tolist()
    jobs = (delayed(_pack)(prepared, query, *each) for each in zip(sizes, seeds, strict=True))
    fills, settled = zip(*Parallel(sampling.n_jobs, prefer="threads")(jobs), strict=True)
    return np.concatenate(fills), all(settled)


def _pack(prepared: Prepared, query: Query, size: int, seed: int) -> tuple[Floats, bool]:
    # A factor model has one mode, and a walker's draws of it are next to independent.
    shape = (2, -(-size // 2)) if prepared.is_wide else (size, 1)
    fit = fit_table(prepared, Sampling(seed, *shape), imputing=True)
    products = [each.products for each in fit.states if each.products]
    if products:
        offsets = np.zeros((len(query), size, len(products[0].responses)))
        for walker, (own, state) in enumerate(zip(products, fit.states, strict=True)):
            offsets[prepared.table.batch.places, walker] = state.offsets[:, own.responses]
        query = replace(query, offsets=offsets)
    return Predictive(fit.model, products).draws(query, size, seed + 1), fit.converged
