"""Monotone maps between numeric columns and the scale on which they are modelled."""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.curves import STRAIGHT, Curves
from skbayes_latent.models.columns.shapes import FEW_VALUES, MOST_ATOMS, Shape
from skbayes_latent.models.simd.compiler import inner, kernel

FARTHEST = 1e100
"""Standardised values are cut here, so that their squares stay finite."""
MARGIN = 1.0
"""How far a transformed column's draws may leave its observed range, on the model's scale."""
_INWARD = np.array([1.0, -1.0])


class Scales(NamedTuple):
    """One entry a numeric column. It is standardised, and then follows a curve."""

    origins: Floats
    units: Floats
    there: Curves
    """To the model's scale: see `powers`."""
    back: Curves
    """From it. This is flat where values pile up: see `calibration`."""
    sharpness: Floats
    """The share of a gap's own noise that is kept on the way back."""
    ranges: Floats
    """(column, 2): on the model's scale, what was observed, if that holds fills `within_reach`"""
    limits: Floats
    """(column, 2): in the column's units; fills are clipped to them"""
    bounds: Floats
    """(column, 2): on the model's scale; distributions are truncated to them"""
    lattices: Floats
    """(column, 2): a value and the step between values, or a step of zero"""
    supports: Floats
    """(column, FEW_VALUES): see `Shape.support`"""
    atoms: Floats
    """(column, MOST_ATOMS + 2): see `Shape.atoms`; padded with NaN"""

    @classmethod
    def straight(cls, shapes: list[Shape]) -> Scales:
        """Return scales that only standardise."""
        size, curves = len(shapes), Curves.join([STRAIGHT] * len(shapes))
        origins, units = np.reshape([shape.standard for shape in shapes], (size, 2)).T.copy()
        limits = [shape.limits for shape in shapes]
        lattices = np.reshape([(shape.distinct[0], shape.step) for shape in shapes], (size, 2))
        supports = np.reshape([shape.support for shape in shapes], (size, FEW_VALUES))
        atoms = np.full((size, MOST_ATOMS + 2), np.nan)
        for own, shape in zip(atoms, shapes, strict=True):
            if not shape.is_rating:
                own[: len(shape.atoms)] = shape.atoms
        bounds = np.tile([-np.inf, np.inf], (size, 1))
        scales = cls(
            origins,
            units,
            curves,
            curves,
            np.ones(size),
            bounds,
            bounds,
            bounds,
            lattices,
            supports,
            atoms,
        )
        return scales._replace(limits=scales._snapped(np.reshape(limits, (size, 2)), scales.every))

    @property
    def every(self) -> Integers:
        return np.arange(len(self.origins))

    def standardise(self, values: Floats, columns: Integers) -> Floats:
        with np.errstate(over="ignore"):
            standard = (values - self.origins[columns]) / self.units[columns]
        return np.clip(standard, -FARTHEST, FARTHEST, out=standard)

    def forward(self, values: Floats, columns: Integers) -> Floats:
        """Map values shaped (..., cell) to the model's scale; each cell is in its own column."""
        return self.there.follow(self.standardise(values, columns), columns)

    def log_slope(self, values: Floats) -> Floats:
        """Return the log derivative of `forward` on rows, averaging the two sides of a knot."""
        standard = self.standardise(values, self.every)
        reach = 1e-7 * (1 + np.abs(standard))
        above, below = (self.there.follow(standard + s * reach, self.every) for s in (1, -1))
        return np.log((above - below) / (2 * reach)) - np.log(self.units)

    def backward(self, latent: Floats, columns: Integers) -> Floats:
        """Map cells back to their columns' units, with no regard to limits or steps."""
        values = self.back.follow(latent, columns)
        values *= self.units[columns]
        values += self.origins[columns]
        return values

    def rounded(
        self, values: Floats, columns: Integers, limits: Floats, *, interval: bool = False
    ) -> Floats:
        """Return the nearest values, shaped (fill, cell), that the columns can take.

        The two ends of an `interval` of several steps are rounded inwards. Rounding them to the
        nearest would widen it by a step, and it would cover too often.
        """
        values = np.array(values, dtype=float, order="F")
        if interval:
            np.clip(values, *limits.T, out=values)
            steps = self.lattices[columns, 1] * np.isnan(self.supports[columns, 0])
            values += 0.499 * _INWARD[:, None] * steps * (values[1] - values[0] > 3 * steps)
        tables = self.lattices, self.supports, self.atoms, self.units, columns, limits
        _round(*map(np.ascontiguousarray, tables), values.T)
        return values

    @property
    def is_transformed(self) -> Booleans:
        """(column): whether its curve is more than a straight line"""
        return np.diff(self.there.starts) > 2

    def within_reach(
        self, columns: Integers, limits: Floats, beyond: Floats, margin: float
    ) -> Floats:
        """Narrow the `limits` of cells, which are expected so far `beyond` what was observed.

        Far out on a logarithmic scale a small error is a huge one, and a count of few values may
        be a rating. So their fills leave the observed range only with their rows, or by this share
        of a `MARGIN`.
        """
        own = np.flatnonzero(np.isfinite(self.ranges[:, 0])[columns])
        columns, narrowed = columns[own], limits.copy()
        reach = beyond[own] + margin * MARGIN * self.is_transformed[columns]
        ends = self.there.reach(self.ranges[columns].T - _INWARD[:, None] * reach, columns)
        ends = self._snapped((self.origins[columns] + self.units[columns] * ends).T, columns)
        narrowed[own] = np.clip(ends, limits[own, :1], limits[own, 1:])
        return narrowed

    def _snapped(self, bounds: Floats, columns: Integers) -> Floats:
        """Move bounds shaped (cell, 2) inwards to their columns' lattices."""
        anchor, step = self.lattices[columns, :1], self.lattices[columns, 1:]
        unit = np.where(step > 0, step, 1.0)
        steps = _INWARD * (bounds - anchor) / unit
        snapped = anchor + unit * _INWARD * np.ceil(steps - 1e-9)
        with np.errstate(invalid="ignore"):
            moves = (step > 0) & (np.abs(snapped - bounds) > 1e-9 * unit)
        return np.where(moves & (snapped[:, :1] <= snapped[:, 1:]), snapped, bounds)

    def tightened(self, bounds: Floats, columns: Integers) -> tuple[Floats, Floats]:
        """Return the `limits` and `bounds` of cells that have the caller's bounds too."""
        edges = self._snapped(bounds, columns)
        limits = np.clip(self.limits[columns], edges[:, :1], edges[:, 1:])
        # Truncating at a column's own limit would remove a pile there.
        truncates = np.isfinite(bounds) & (limits != self.limits[columns])
        # A value on a lattice owns half a step on each side.
        outer = np.where(truncates, limits - _INWARD * self.lattices[columns, 1:] / 2, 0.0)
        latent = self.back.reach(self.standardise(outer.T, columns), columns).T
        return limits, np.where(truncates & np.isfinite(latent), latent, self.bounds[columns])


@inner
def _clipped(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@kernel
def _round(
    lattices: Floats,
    supports: Floats,
    atoms: Floats,
    units: Floats,
    columns: Integers,
    limits: Floats,
    values: Floats,
) -> None:
    for cell in range(len(columns)):
        column, low, high = columns[cell], limits[cell, 0], limits[cell, 1]
        anchor, step, support = lattices[column, 0], lattices[column, 1], supports[column]
        is_whole = step > 0 and step == np.rint(step)
        for fill in range(values.shape[1]):
            value = nearest = _clipped(values[cell, fill], low, high)
            if not np.isnan(support[0]):
                nearest = support[0]
                for k in range(1, len(support)):
                    nearest = support[k] if 2 * value > support[k - 1] + support[k] else nearest
            elif step > 0:
                nearest = anchor + step * np.rint((value - anchor) / step)
            nearest = _clipped(nearest, low, high)
            for atom in atoms[column]:  # The way back reaches one only up to rounding.
                if is_whole or np.isnan(atom):
                    break
                nearest = atom if abs(nearest - atom) < 1e-9 * units[column] else nearest
            values[cell, fill] = nearest
