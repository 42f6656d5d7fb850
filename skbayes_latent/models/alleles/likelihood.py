"""The likelihood of phenotype counts under Hardy-Weinberg proportions, and its derivatives.

Populations run along the last axis: `freq` is shaped (allele, population) and `counts`
(phenotype, population). `forms`, shaped (phenotype, allele, allele), is 1 where that pair of
alleles shows that phenotype, so a phenotype's frequency is the quadratic form `freq' form freq`.
"""

from collections.abc import Iterator

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.simd.compiler import kernel

TINY = 1e-300
"""Stands in for zero under a logarithm or a division."""

BLOCK_CELLS = 2**17


def blocks(n_populations: int, cells_each: int) -> Iterator[slice]:
    """Cut the populations into runs whose working arrays stay in the processor's cache."""
    size = max(BLOCK_CELLS // cells_each, 1)
    return (slice(first, first + size) for first in range(0, n_populations, size))


def genotype_freq(first: Integers, second: Integers, freq: Floats) -> Floats:
    """Return the frequency of each unordered pair of alleles, shaped (genotype, population)."""
    return (1.0 + (first != second))[:, None] * freq[first] * freq[second]


def phenotype_freq(forms: Floats, freq: Floats) -> Floats:
    shown = np.zeros((len(forms), freq.shape[1]))
    _add_phenotypes(forms, np.ascontiguousarray(freq), shown)
    return shown


def log_likelihood(forms: Floats, counts: Floats, freq: Floats) -> Floats:
    """Return each population's log-likelihood, without the multinomial coefficient."""
    return (counts * np.log(phenotype_freq(forms, freq) + TINY)).sum(axis=0)


def half_gradient(forms: Floats, counts: Floats, freq: Floats) -> Floats:
    gradient, freq = np.zeros(freq.shape), np.ascontiguousarray(freq)
    _add_gradient(forms, np.ascontiguousarray(counts), freq, phenotype_freq(forms, freq), gradient)
    return gradient


def information(forms: Floats, counts: Floats, freq: Floats) -> Floats:
    """Return minus the Hessian of the log-likelihood, shaped (population, allele, allele)."""
    partners, shown = forms @ freq, phenotype_freq(forms, freq)
    scores = (2 * partners * (np.sqrt(counts) / (shown + TINY))[:, None]).T
    return scores @ scores.mT - 2 * np.tensordot(counts / (shown + TINY), forms, axes=(0, 0))


def principal_axes(
    forms: Floats, counts: Floats, freq: Floats, free: Booleans
) -> tuple[Floats, Floats]:
    """Diagonalise the information along moves of the `free` alleles that keep their total.

    Returns directions shaped (population, allele, axis) and the information along each, shaped
    (population, axis). Directions are scaled so that a value near zero means a flat ridge.
    """
    identity = np.eye(len(freq))
    commonest = identity[np.where(free, freq, -1).argmax(axis=0)]
    # Each free allele gains what the commonest one loses.
    basis = (identity - commonest[:, :, None]) * free.T[:, None, :]
    full = information(forms, counts, freq)
    size = np.einsum("nia,nii->na", np.abs(basis), np.abs(full))
    basis /= np.sqrt(np.where(size > 0, size, 1.0))[:, None, :]
    unused = ~basis.any(axis=1)
    values, vectors = np.linalg.eigh(basis.mT @ full @ basis + identity * unused[:, None, :])
    return basis @ vectors, values


def has_one_peak(forms: Floats) -> bool:
    """Whether every likelihood is log-concave: so it is if no form has two positive eigenvalues."""
    return bool((np.linalg.eigvalsh(forms)[:, -2] < 1e-9).all())


# The forms are mostly zeros, which these loops skip and NumPy's products cannot.
@kernel
def _add_phenotypes(forms: Floats, freq: Floats, shown: Floats) -> None:
    for phenotype, first, second in np.ndindex(forms.shape):
        if forms[phenotype, first, second]:
            for each in range(freq.shape[1]):
                shown[phenotype, each] += freq[first, each] * freq[second, each]


@kernel
def _add_gradient(
    forms: Floats, counts: Floats, freq: Floats, shown: Floats, gradient: Floats
) -> None:
    """Overwrites `shown` with each count's ratio to it."""
    for phenotype in range(len(forms)):
        for each in range(freq.shape[1]):
            shown[phenotype, each] = counts[phenotype, each] / (shown[phenotype, each] + TINY)
    for phenotype, first, second in np.ndindex(forms.shape):
        if forms[phenotype, first, second]:
            for each in range(freq.shape[1]):
                gradient[first, each] += shown[phenotype, each] * freq[second, each]
