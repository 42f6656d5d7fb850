"""Maximum-likelihood allele frequencies by gene counting, for many populations at once.

Shapes are those of `likelihood`; `shares` are counts divided by their total.
"""

import numpy as np

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.models.alleles.likelihood import (
    TINY,
    blocks,
    half_gradient,
    has_one_peak,
    log_likelihood,
    phenotype_freq,
    principal_axes,
)

TOLERANCE = 1e-10
MAX_STEPS = 500
PLAIN_STEPS = 30
"""Gene counting that has not converged by now is crawling, and gets Newton steps too."""
NEGLIGIBLE = 1e-8
ROUNDING = 1e-14
"""Log-likelihoods per person that are closer than this count as equal."""


def estimate(forms: Floats, counts: Floats) -> Floats:
    """Return each population's maximum-likelihood allele frequencies."""
    n_alleles = forms.shape[1]
    starts = np.column_stack([np.full(n_alleles, 1 / n_alleles), spare_starts(forms)])
    freq = np.empty((n_alleles, counts.shape[1]))
    for block in blocks(counts.shape[1], len(forms) * n_alleles):
        shares = np.ascontiguousarray(counts[:, block])
        shares = shares / shares.sum(axis=0)
        peaks = [
            climb(forms, shares, np.tile(start[:, None], shares.shape[1]))[0] for start in starts.T
        ]
        best = peaks[0]
        for peak in peaks[1:]:
            gain = log_likelihood(forms, shares, peak) - log_likelihood(forms, shares, best)
            best = np.where(gain > ROUNDING, peak, best)
        freq[:, block] = settle(forms, shares, best)
    return freq


def trace(
    forms: Floats, counts: Floats, starts: Floats, tol: float, max_steps: int
) -> tuple[Floats, bool]:
    """Climb from each start for one population, and return the first path to the highest peak.

    The path is shaped (allele, step), and comes with whether it converged.
    """
    starts = np.column_stack([starts, spare_starts(forms)])
    shares = np.tile((counts / counts.sum())[:, None], starts.shape[1])
    first = 0
    if starts.shape[1] > 1:
        heights = log_likelihood(forms, shares, climb(forms, shares, starts, tol, max_steps)[0])
        first = int(np.argmax(heights >= heights.max() - ROUNDING))
    path: list[Floats] = []
    peak, converged = climb(forms, shares[:, :1], starts[:, [first]], tol, max_steps, path=path)
    path[-1] = settle(forms, shares[:, :1], peak)
    return np.hstack(path), bool(converged[0])


def spare_starts(forms: Floats) -> Floats:
    """Return a start near each corner of the simplex, or none if there is only one peak."""
    n_alleles = forms.shape[1]
    corners = 0.9 * np.eye(n_alleles) + 0.1 / n_alleles
    return corners[:, :0] if has_one_peak(forms) else corners


def climb(
    forms: Floats,
    shares: Floats,
    start: Floats,
    tol: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
    *,
    held: Booleans | None = None,
    path: list[Floats] | None = None,
) -> tuple[Floats, Booleans]:
    """Return the peak above each start, and whether it was reached.

    Alleles marked in `held` keep their starting frequency. Every iterate is appended to `path`.
    """
    peak, converged = start.copy(), np.zeros(start.shape[1], dtype=bool)
    freq, climbing = start, np.arange(start.shape[1])
    for step in range(max_steps + 1):
        if path is not None:
            path.append(freq)
        growth = _growth(forms, shares, freq, held)
        # Testing costs half as much as a step, so plain steps that nobody records skip most tests.
        if path is None and step % 4 != 3 and step < min(PLAIN_STEPS, max_steps):
            freq = freq * growth
            continue
        # At a peak no allele grows, and none that is present shrinks.
        done = ((growth < 1 + tol) & ((growth > 1 - tol) | (freq == 0))).all(axis=0)
        if step == max_steps or done.all():
            break
        if done.any():
            peak[:, climbing[done]], converged[climbing[done]] = freq.compress(done, axis=1), True
            climbing, freq, shares, growth = (
                each.compress(~done, axis=-1) for each in (climbing, freq, shares, growth)
            )
            held = None if held is None else held.compress(~done, axis=1)
        freq = freq * growth
        if step >= PLAIN_STEPS:
            freq = _newton_step(forms, shares, freq, held)
    peak[:, climbing], converged[climbing] = freq, done
    return peak, converged


def settle(forms: Floats, shares: Floats, freq: Floats) -> Floats:
    """Put negligible frequencies exactly on the boundary, unless a phenotype seen needs them."""
    if not ((freq > 0) & (freq < NEGLIGIBLE)).any():
        return freq / freq.sum(axis=0)
    for allele in np.eye(len(freq), dtype=bool):
        without = np.where(allele[:, None] & (freq < NEGLIGIBLE), 0.0, freq)
        freq = np.where(_possible(forms, shares, without), without, freq)
    return freq / freq.sum(axis=0)


def is_identifiable(forms: Floats) -> bool:
    """Whether phenotype frequencies determine the allele frequencies.

    Fits the exact phenotype frequencies of an arbitrary population from many starts. A second
    perfect fit reveals a ridge, or alleles that can swap roles.
    """
    rng = np.random.default_rng(0)
    concentration = np.ones(forms.shape[1])
    truth = rng.dirichlet(4 * concentration)[:, None]
    starts = rng.dirichlet(concentration, size=32).T
    shares = np.tile(phenotype_freq(forms, truth), starts.shape[1])
    peaks, _ = climb(forms, shares, starts)
    perfect = np.abs(phenotype_freq(forms, peaks) - shares).max(axis=0) < 1e-8
    return bool((np.abs(peaks - truth)[:, perfect] < 1e-4).all())


def _growth(forms: Floats, shares: Floats, freq: Floats, held: Booleans | None) -> Floats:
    """Return the factor by which one step of gene counting multiplies each frequency."""
    growth = half_gradient(forms, shares, freq)
    if held is None:
        return growth
    movable = np.where(held, 0.0, freq)
    mean = (movable * growth).sum(axis=0) / movable.sum(axis=0)
    return np.where(held | (mean == 0), 1.0, growth / (mean + TINY * (mean == 0)))


def _newton_step(forms: Floats, shares: Floats, freq: Floats, held: Booleans | None) -> Floats:
    """Take a Newton step that stops at the boundary, halving it until the likelihood holds."""
    movable = np.ones(freq.shape, dtype=bool) if held is None else ~held
    free = movable & ((freq > 0) | (_growth(forms, shares, freq, held) > 1))
    axes, curvature = principal_axes(forms, shares, freq, free)
    slope = np.einsum("nia,in->na", axes, 2 * half_gradient(forms, shares, freq))
    # Absolute curvature turns the step uphill at a saddle.
    step = np.einsum("nia,na->in", axes, slope / np.maximum(np.abs(curvature), 1e-9))
    room = np.divide(freq, -step, out=np.ones_like(freq), where=(freq > 0) & (freq + step < 0))
    step *= room.min(axis=0)

    floor = log_likelihood(forms, shares, freq) - ROUNDING / 4
    total = (freq * movable).sum(axis=0)
    result, waiting = freq, np.ones(freq.shape[1], dtype=bool)
    for length in 0.5 ** np.arange(12):
        trial = freq + length * step
        trial[trial < 1e-12 * freq] = 0.0
        trial = np.where(movable, trial * total / (trial * movable).sum(axis=0), freq)
        holds = (log_likelihood(forms, shares, trial) >= floor) & _possible(forms, shares, trial)
        result = np.where(waiting & holds, trial, result)
        waiting &= ~holds
        if not waiting.any():
            break
    return result


def _possible(forms: Floats, shares: Floats, freq: Floats) -> Booleans:
    return ((phenotype_freq(forms, freq) > 0) | (shares == 0)).all(axis=0)
