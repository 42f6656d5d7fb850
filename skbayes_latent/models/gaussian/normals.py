"""Many small normal draws from precisions and linear terms, eight at a time."""

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian.rows import cholesky, solve_lower, solve_upper
from skbayes_latent.models.simd.compiler import kernel
from skbayes_latent.models.simd.lanes import WIDTH, load, store, zeros


def draw_normals(precisions: Floats, linear: Floats, rng: np.random.Generator) -> Floats:
    """Draw from Normal(inv(P) b, inv(P)) for each P shaped (..., p, p) and b shaped (..., p)."""
    size = linear.shape[-1]
    draws = rng.standard_normal(linear.shape)
    if draws.size:
        flat = [np.ascontiguousarray(each) for each in (precisions, linear)]
        _solve(flat[0].reshape(-1, size, size), flat[1].reshape(-1, size), draws.reshape(-1, size))
    return draws


@kernel
def _solve(precisions: Floats, linear: Floats, draws: Floats) -> None:
    """Replace each standard normal z in `draws` by inv(L') (inv(L) b + z)."""
    count, size = linear.shape
    factor, vector, noise = zeros((size, size)), zeros((size,)), zeros((size,))
    for first in range(0, count, WIDTH):
        for index in range(WIDTH):
            own = min(first + index, count - 1)
            load(linear[own], vector, index)
            load(draws[own], noise, index)
            for i in range(size):
                load(precisions[own, i, : i + 1], factor[i], index)
        cholesky(factor, size, factor)
        solve_lower(factor, size, vector)
        for i in range(size):
            vector[i] += noise[i]
        solve_upper(factor, size, vector)
        for index in range(min(WIDTH, count - first)):
            store(vector, index, draws[first + index])
