"""Standard errors, profile-likelihood intervals and tests at the maximum likelihood.

Shapes are those of `likelihood`.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.models.alleles.em import climb, estimate
from skbayes_latent.models.alleles.likelihood import (
    blocks,
    half_gradient,
    log_likelihood,
    phenotype_freq,
    principal_axes,
)

FLAT = 1e-9
EDGE = 33.0
"""The logit past which a frequency is 0 or 1 to rounding."""


class ChiSquareResult(NamedTuple):
    """The result of a test whose statistic follows a chi-square distribution."""

    statistic: float
    df: int
    pvalue: float


def on_boundary(freq: Floats) -> Booleans:
    return (freq == 0) | (freq == 1)


def standard_errors(forms: Floats, counts: Floats, freq: Floats) -> Floats:
    """Invert the observed information. NaN on the boundary; infinite along a flat ridge."""
    errors = np.empty_like(freq)
    for block in blocks(freq.shape[1], forms[0].size + forms[:, 0].size):
        part = freq[:, block]
        axes, curvature = principal_axes(forms, counts[:, block], part, part > 0)
        terms = axes**2 / np.maximum(curvature, FLAT)[:, None, :]
        variance = terms.sum(axis=2)
        along_ridges = (terms * (curvature < FLAT)[:, None, :]).sum(axis=2)
        errors[:, block] = np.where(along_ridges > variance / 2, np.inf, np.sqrt(variance)).T
    return np.where(on_boundary(freq), np.nan, errors)


def profile_intervals(
    forms: Floats, counts: Floats, freq: Floats, errors: Floats, upper_tail: float
) -> Floats:
    """Return the frequencies that a likelihood-ratio test just accepts: (2, allele, population)."""
    target = float(special.ndtri(upper_tail))
    n_alleles, n_populations = freq.shape
    side, allele, population = np.indices((2, n_alleles, n_populations)).reshape(3, -1)
    bounds = side.astype(float)
    inside = np.flatnonzero(freq[allele, population] != side)
    for block in blocks(len(inside), len(forms) * n_alleles):
        ends = inside[block]
        held = np.arange(n_alleles)[:, None] == allele[ends]
        own_counts, own_freq = (each.take(population[ends], axis=1) for each in (counts, freq))
        reach = target * errors[allele[ends], population[ends]]
        bounds[ends] = _bounds(
            forms, own_counts, own_freq, held, 2.0 * side[ends] - 1, reach, target
        )
    return bounds.reshape(2, n_alleles, n_populations)


def _bounds(
    forms: Floats,
    counts: Floats,
    freq: Floats,
    held: Booleans,
    sign: Floats,
    reach: Floats,
    target: float,
) -> Floats:
    """Move each held allele in the direction `sign` until the root deviance reaches `target`.

    Newton's method on the logit times `sign`, which bisects when it leaves the bracket.
    """
    size = counts.sum(axis=0)
    shares = counts / size
    top = log_likelihood(forms, shares, freq)
    centre = (freq * held).sum(axis=0)
    near = np.clip(sign * special.logit(centre), -EDGE, EDGE)
    far = np.full_like(near, EDGE + 1)
    wald = near + np.minimum(reach / (centre * (1 - centre)), 2.0)
    logit = np.minimum(np.where(np.isfinite(wald), wald, -np.log1p(size)), EDGE)
    freq, left = freq.copy(), np.arange(len(size))
    for _ in range(100):
        here = logit[left]
        part: tuple[Any, Any, Any] = (shares.take(left, 1), freq.take(left, 1), held.take(left, 1))
        freq[:, left], height, slope = _profile(forms, *part, sign[left] * here)
        root = np.sqrt(2 * size[left] * np.maximum(top[left] - height, 0))
        short = root < target
        near[left[short]], far[left[~short]] = here[short], here[~short]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            newton = here + (root - target) * root / (size[left] * sign[left] * slope)
        newton = np.minimum(newton, EDGE)
        trusted = (near[left] <= newton) & (newton <= far[left])
        logit[left] = np.where(trusted, newton, np.minimum((near + far)[left] / 2, EDGE))
        # Newton's error squares, so a step from this close lands on the root.
        close = trusted & (np.abs(root - target) < 1e-3)
        left = left[~close & (np.abs(logit[left] - here) > 1e-10)]
        if not len(left):
            break
    return np.where(logit < EDGE, special.expit(sign * logit), sign > 0)


def _profile(
    forms: Floats, shares: Floats, freq: Floats, held: Booleans, logit: Floats
) -> tuple[Floats, Floats, Floats]:
    """Maximise with one allele held at `logit`. Return the peak, its height, and its slope."""
    # Gene counting cannot revive an allele, and holding one may call for another that was absent.
    others = np.where(held, 0.0, np.where(freq > 0, freq, 1e-3))
    value = special.expit(logit)
    start = np.where(held, value, others * special.expit(-logit) / others.sum(axis=0))
    peak, _ = climb(forms, shares, start, tol=1e-7, max_steps=100, held=held)
    growth = (half_gradient(forms, shares, peak) * held).sum(axis=0)
    return peak, log_likelihood(forms, shares, peak), 2 * value * (growth - 1)


def wilson_intervals(counts: Floats, upper_tail: float) -> Floats:
    """Return the shares that a score test just accepts: (2, phenotype, population)."""
    z, size = special.ndtri(upper_tail), counts.sum(axis=0)
    reach = z * np.sqrt(counts * (size - counts) / size + z**2 / 4)
    lower, upper = (counts + z**2 / 2 + np.array([-reach, reach])) / (size + z**2)
    return np.array([np.where(counts == 0, 0.0, lower), np.where(counts == size, 1.0, upper)])


def hardy_weinberg_test(forms: Floats, counts: Floats, *, pearson: bool) -> ChiSquareResult:
    """Test the counts of one population, shaped (phenotype,), against their best fit."""
    freq = estimate(forms, counts[:, None])
    expected = counts.sum() * phenotype_freq(forms, freq)[:, 0]
    # An absent allele takes away its parameter and the phenotypes that need it.
    observed, expected = counts[expected > 0], expected[expected > 0]
    if pearson:
        terms = (observed - expected) ** 2 / expected
    else:
        terms = 2 * special.kl_div(observed, expected)
    return _chi_square(terms.sum(), len(expected) - np.count_nonzero(freq))


def homogeneity_test(forms: Floats, counts: Floats) -> ChiSquareResult:
    """Test one set of frequencies for all the populations against a set for each."""
    pooled = counts.sum(axis=1, keepdims=True)
    apart, together = estimate(forms, counts), estimate(forms, pooled)
    gain = log_likelihood(forms, counts, apart) - log_likelihood(forms, counts, together)
    n_present = np.count_nonzero(apart.any(axis=1))
    return _chi_square(2 * gain.sum(), (counts.shape[1] - 1) * (n_present - 1))


def _chi_square(statistic: float, df: int | np.integer) -> ChiSquareResult:
    if df <= 0:
        return ChiSquareResult(0.0, 0, 1.0)
    statistic = max(float(statistic), 0.0)
    return ChiSquareResult(statistic, int(df), float(special.chdtrc(df, statistic)))
