"""Roots of many small equations at once, each near its own starting point."""

from collections.abc import Callable

import numpy as np

from skbayes_latent._typing import Floats, Integers

Residual = Callable[[Floats, Integers], Floats]
"""Takes trial values and the equations that they are for. Returns NaN outside the domain."""

TOLERANCE = 1e-11
"""Residuals are relative, so one number serves every equation."""
_REACHES = 2.0 ** np.arange(-8, 7)
"""Logarithms of the factors by which a search leaves its start."""
_SECTIONS = 4
_ROUNDS = 30


def nearest_roots(residual: Residual, starts: Floats) -> Floats:
    """Return a root for each start, of the same sign if there is one; NaN if none is found.

    Searches go by factors, so they never step over zero, where ratios and logarithms break.
    """
    roots, every = np.full(len(starts), np.nan), np.arange(len(starts))
    for sign in (1, 0, -1):
        left = every[np.isnan(roots)]
        if not len(left):
            break
        origins = sign * np.where(starts[left] == 0, 1, starts[left])
        if sign:
            up, down = _along_rays(residual, origins, left)
            use_up = np.isnan(down) | (np.abs(up - origins) < np.abs(down - origins))
            roots[left] = np.where(use_up, up, down)
        else:
            roots[left] = np.where(np.abs(residual(origins, left)) <= TOLERANCE, 0.0, np.nan)
    return _tidied(residual, roots, starts)


def _along_rays(residual: Residual, origins: Floats, equations: Integers) -> Floats:
    """Return the first root away from zero and the first towards it, shaped (2, equation)."""
    directions = np.repeat([1.0, -1.0], len(origins))
    origins, equations = np.tile(origins, 2), np.tile(equations, 2)
    signs = np.sign(residual(origins, equations))
    near, far = origins.copy(), np.where(signs == 0, origins, np.nan)
    for reach in _REACHES:
        left = np.flatnonzero(np.isnan(far))
        if not len(left):
            break
        trials = origins[left] * np.exp(directions[left] * reach)
        same = np.sign(residual(trials, equations[left])) == signs[left]
        near[left[same]], far[left[~same]] = trials[same], trials[~same]

    found = np.flatnonzero(~np.isnan(far))
    roots = np.full(len(origins), np.nan)
    if len(found):
        ends = _narrowed(residual, near[found], far[found], signs[found], equations[found])
        # The sign also changes at a pole, and at the edge of the domain.
        roots[found] = np.where(np.abs(residual(ends, equations[found])) <= TOLERANCE, ends, np.nan)
    return roots.reshape(2, -1)


def _narrowed(
    residual: Residual, near: Floats, far: Floats, signs: Floats, equations: Integers
) -> Floats:
    """Return the first point past `near` at which the residual loses its sign."""
    shares, rows = np.arange(1, _SECTIONS)[:, None] / _SECTIONS, np.arange(len(near))
    for _ in range(_ROUNDS):
        if (np.abs(far - near) <= 2 * np.spacing(np.abs(far))).all():
            break
        inner = near + near * np.expm1(shares * np.log1p((far - near) / near))
        results = residual(inner.ravel(), np.tile(equations, len(shares))).reshape(inner.shape)
        passed = np.cumprod(np.sign(results) == signs, axis=0).sum(axis=0)
        points = np.vstack([near, inner, far])
        near, far = points[passed, rows], points[passed + 1, rows]
    return far


def _tidied(residual: Residual, roots: Floats, starts: Floats) -> Floats:
    """Prefer a whole number that does as well, and on a plateau a point inside its edge.

    A threshold such as `bmi > 30` has a plateau of roots. Mirroring each start in the edge keeps
    fills from piling up on it.
    """
    found = np.flatnonzero(~np.isnan(roots))
    if not len(found):
        return roots
    root, start = roots[found], starts[found]
    mirrored = 2 * root - start
    beyond = np.round(mirrored) + np.sign(root - start)
    whole = start % 1 == 0
    options = [np.where(whole, each, np.nan) for each in (np.round(mirrored), beyond)]
    trials = np.array([*options, mirrored, np.round(root), root])
    errors = np.abs(residual(trials.ravel(), np.tile(found, len(trials)))).reshape(trials.shape)
    roots[found] = trials[np.argmax(errors <= errors[-1] + 1e-15, axis=0), np.arange(len(found))]
    return roots


def joint_roots(residuals: Residual, starts: Floats, scales: Floats) -> Floats:
    """Solve systems by Gauss-Newton steps; a system that does not yield keeps its start.

    `starts` and `scales` are shaped (system, unknown), and a scale of zero fixes an unknown.
    `residuals` returns an array shaped (system, equation).
    """
    points, every = starts.copy(), np.arange(len(starts))
    for _ in range(_ROUNDS):
        now = residuals(points, every)
        if not (np.abs(now) > 1e-14).any():
            break
        nudges = 1e-6 * scales * np.eye(points.shape[1])[:, None]
        slopes = np.stack([(residuals(points + each, every) - now) / 1e-6 for each in nudges], -1)
        steps = (np.linalg.pinv(np.nan_to_num(slopes), 1e-7) @ np.nan_to_num(now)[..., None])[
            ..., 0
        ]
        points -= scales * steps / np.maximum(1, np.abs(steps).max(axis=1, keepdims=True))
    solved = np.abs(residuals(points, every)).max(axis=1, keepdims=True) <= TOLERANCE
    return np.where(solved, points, starts)
