"""The posterior of allele frequencies under a Dirichlet prior, in log-ratio coordinates.

A point is the logarithm of each allele's frequency over the last one's. Other shapes are those
of `allele_likelihood`.
"""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import special
from scipy.stats import qmc

from skbayes_latent._typing import Floats
from skbayes_latent.models.allele_em import estimate
from skbayes_latent.models.allele_likelihood import TINY, blocks, information, log_likelihood

TAIL_DF = 4
"""Student's t has heavier tails than any posterior here, so importance weights are bounded."""
MIN_PRIOR = 0.01
"""Below this, much of a Dirichlet's mass lies under the smallest positive float."""


def to_log_freq(points: Floats) -> Floats:
    logs = np.concatenate([points, np.zeros_like(points[:1])])
    logs -= logs.max(axis=0)
    return logs - np.log(np.exp(logs).sum(axis=0))


def to_points(log_freq: Floats) -> Floats:
    return log_freq[:-1] - log_freq[-1]


def log_posterior(forms: Floats, counts: Floats, prior: Floats, log_freq: Floats) -> Floats:
    """Return the log density of points; the Jacobian adds one to each exponent of the prior."""
    return log_likelihood(forms, counts, np.exp(log_freq)) + prior @ log_freq


def log_student(offsets: Floats) -> Floats:
    """Return the log density of a standard multivariate t, up to a constant."""
    return -(TAIL_DF + len(offsets)) / 2 * np.log1p((offsets**2).sum(axis=0) / TAIL_DF)


def laplace(forms: Floats, counts: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Return each population's modal point, and a root of the covariance there.

    They are shaped (coordinate, population) and (population, coordinate, coordinate).
    """
    identity = np.eye(len(prior))
    # The prior weighs as much as `prior / 2` people known to be homozygous for each allele.
    forms = np.concatenate([forms, identity[:, :, None] * identity])
    counts = np.vstack([counts, np.tile(prior[:, None] / 2, counts.shape[1])])
    mode = estimate(forms, counts)
    jacobian = (mode.T[:, :, None] * (identity - mode.T[:, None, :]))[:, :, :-1]
    values, vectors = np.linalg.eigh(jacobian.mT @ information(forms, counts, mode) @ jacobian)
    return to_points(np.log(mode + TINY)), vectors / np.sqrt(np.maximum(values, 1e-3))[:, None, :]


def posterior_means(forms: Floats, counts: Floats, prior: Floats) -> Floats:
    """Return each population's posterior mean, without random numbers."""
    parts = _weighted_nodes(forms, counts, prior, fineness=0)
    return np.hstack([(freq * weights).sum(axis=2) for freq, weights in parts])


def posterior_summaries(
    forms: Floats, counts: Floats, prior: Floats, tails: tuple[float, float]
) -> Floats:
    """Return the mean, sd and two quantiles, shaped (4, allele, population)."""
    parts = []
    for freq, weights in _weighted_nodes(forms, counts, prior, fineness=2):
        mean = (freq * weights).sum(axis=2)
        sd = np.sqrt(((freq - mean[..., None]) ** 2 * weights).sum(axis=2))
        order = freq.argsort(axis=2)
        below = np.take_along_axis(weights[None], order, axis=2).cumsum(axis=2)
        ranks = np.stack([(below >= tail).argmax(axis=2) for tail in tails], axis=2)
        ends = np.take_along_axis(freq, np.take_along_axis(order, ranks, axis=2), axis=2)
        parts.append(np.stack([mean, sd, ends[..., 0], ends[..., 1]]))
    return np.concatenate(parts, axis=2)


def _weighted_nodes(
    forms: Floats, counts: Floats, prior: Floats, fineness: int
) -> Iterator[tuple[Floats, Floats]]:
    """Yield importance samples by block: (allele, population, node) and (population, node)."""
    n_alleles = len(prior)
    offsets = _nodes(n_alleles - 1, min(5 + 2 * n_alleles, 14) + fineness)
    n_nodes, log_proposal = offsets.shape[1], log_student(offsets)
    centres, roots = laplace(forms, counts, prior)
    for block in blocks(counts.shape[1], n_nodes * len(forms)):
        points = centres[:, block, None] + (roots[block] @ offsets).swapaxes(0, 1)
        log_freq = to_log_freq(points.reshape(n_alleles - 1, -1))
        density = log_posterior(forms, counts[:, block].repeat(n_nodes, axis=1), prior, log_freq)
        weights = special.softmax(density.reshape(-1, n_nodes) - log_proposal, axis=1)
        yield np.exp(log_freq).reshape(n_alleles, -1, n_nodes), weights


@functools.cache
def _nodes(n_dimensions: int, power: int) -> Floats:
    """Return `2**power` evenly spread points of the standard multivariate t."""
    cube = qmc.Sobol(n_dimensions + 1, scramble=False).random_base2(power).T + 0.5 ** (power + 1)
    return special.ndtri(cube[1:]) * np.sqrt(TAIL_DF / special.chdtri(TAIL_DF, cube[0]))
