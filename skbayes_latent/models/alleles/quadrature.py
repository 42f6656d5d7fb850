"""The posteriors of many populations at once, by importance weights on fixed points.

Shapes are those of `likelihood`. Each result comes with which populations it fits; the
others have a posterior too unlike the fitted t, and must be sampled.
"""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import special
from scipy.stats import qmc

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.models.alleles.likelihood import blocks
from skbayes_latent.models.alleles.posterior import (
    TAIL_DF,
    laplace,
    log_posterior,
    log_student,
    to_log_freq,
)

MAX_VARIANCE = 2.5
"""Of a log-ratio. Past it, a sparse prior spreads the points too thinly where frequencies count."""
ENOUGH_POINTS = 2000


def posterior_means(forms: Floats, counts: Floats, prior: Floats) -> tuple[Floats, Booleans]:
    """Return the means, shaped (allele, population)."""
    parts = [
        ((freq * weights).sum(axis=2), fits)
        for freq, weights, fits in _weighted_nodes(forms, counts, prior, fineness=0)
    ]
    means, fits = map(np.hstack, zip(*parts, strict=True))
    return means, fits


def posterior_summaries(
    forms: Floats, counts: Floats, prior: Floats, tails: tuple[float, float]
) -> tuple[Floats, Booleans]:
    """Return the mean, sd and two quantiles, shaped (4, allele, population)."""
    parts, fitting = [], []
    for freq, weights, fits in _weighted_nodes(forms, counts, prior, fineness=2):
        mean = (freq * weights).sum(axis=2)
        sd = np.sqrt(((freq - mean[..., None]) ** 2 * weights).sum(axis=2))
        order = freq.argsort(axis=2)
        below = np.take_along_axis(weights[None], order, axis=2).cumsum(axis=2)
        ranks = np.stack([(below >= tail).argmax(axis=2) for tail in tails], axis=2)
        ends = np.take_along_axis(freq, np.take_along_axis(order, ranks, axis=2), axis=2)
        parts.append(np.stack([mean, sd, ends[..., 0], ends[..., 1]]))
        fitting.append(fits)
    return np.concatenate(parts, axis=2), np.concatenate(fitting)


def _weighted_nodes(
    forms: Floats, counts: Floats, prior: Floats, fineness: int
) -> Iterator[tuple[Floats, Floats, Booleans]]:
    """Yield by block frequencies (allele, population, node) and weights (population, node)."""
    n_alleles = len(prior)
    offsets, log_proposal = _nodes(n_alleles - 1, min(5 + 2 * n_alleles, 14) + fineness)
    n_nodes = len(log_proposal)
    centres, roots = laplace(forms, counts, prior)
    compact = (prior.min() >= 1) | ((roots**2).sum(axis=2).max(axis=1) < MAX_VARIANCE)
    for block in blocks(counts.shape[1], n_nodes * len(forms)):
        points = centres[:, block, None] + (roots[block] @ offsets).swapaxes(0, 1)
        log_freq = to_log_freq(points.reshape(n_alleles - 1, -1))
        density = log_posterior(forms, counts[:, block].repeat(n_nodes, axis=1), prior, log_freq)
        weights = special.softmax(density.reshape(-1, n_nodes) - log_proposal, axis=1)
        even = 1 / np.vecdot(weights, weights) > min(n_nodes / 3, ENOUGH_POINTS * 2**fineness)
        yield np.exp(log_freq).reshape(n_alleles, -1, n_nodes), weights, even & compact[block]


@functools.cache
def _nodes(n_dimensions: int, power: int) -> tuple[Floats, Floats]:
    """Return `2**power` evenly spread points of independent t variables, and their log density."""
    cube = qmc.Sobol(n_dimensions, scramble=False).random_base2(power).T + 0.5 ** (power + 1)
    offsets = special.stdtrit(TAIL_DF, cube)
    return offsets, log_student(offsets[None]).sum(axis=0)
