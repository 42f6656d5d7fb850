"""The posterior of allele frequencies under a Dirichlet prior, in log-ratio coordinates.

A point is the logarithm of each allele's frequency over the last one's. Other shapes are those
of `likelihood`.
"""

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.alleles.em import estimate
from skbayes_latent.models.alleles.likelihood import TINY, information, log_likelihood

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
    # The symmetric root does not depend on the arbitrary signs of the eigenvectors.
    root = vectors / np.sqrt(np.maximum(values, 1e-3))[:, None, :] @ vectors.mT
    return to_points(np.log(mode + TINY)), root
