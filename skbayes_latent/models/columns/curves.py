"""Piecewise-linear curves, one a column, that carry on in a straight line past their ends."""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.simd.compiler import kernel

type Knots = tuple[Floats, Floats]
"""One curve: its inputs, strictly ascending, and its outputs."""
STRAIGHT: Knots = (np.array([0.0, 1.0]), np.array([0.0, 1.0]))
_ONE = np.uintp(1)
"""Unsigned indices spare numba its checks for negative ones."""


class Curves(NamedTuple):
    starts: Integers
    """(column + 1): where each column's knots begin"""
    inputs: Floats
    outputs: Floats

    @classmethod
    def join(cls, curves: list[Knots]) -> Curves:
        starts = np.cumsum([0, *(len(inputs) for inputs, _ in curves)])
        return cls(starts, *(np.concatenate([[], *(c[i] for c in curves)]) for i in (0, 1)))

    def knots(self, column: int) -> Knots:
        span = slice(*self.starts[column : column + 2])
        return self.inputs[span], self.outputs[span]

    def follow(self, values: Floats, columns: Integers) -> Floats:
        """Map values shaped (..., cell), where each cell is in its own column."""
        result = np.array(values, dtype=float, order="F", ndmin=1)
        if result.size:
            _follow(*self, np.ascontiguousarray(columns), result.T.reshape(len(columns), -1))
        return result

    def reach(self, values: Floats, columns: Integers) -> Floats:
        """Return the inputs at which the curves reach `values`. A flat end is never passed."""
        return Curves(self.starts, self.outputs, self.inputs).follow(values, columns)


@kernel
def _follow(
    starts: Integers, inputs: Floats, outputs: Floats, columns: Integers, values: Floats
) -> None:
    slopes = np.empty(len(inputs))
    for knot in range(len(inputs) - 1):
        slopes[knot] = (outputs[knot + 1] - outputs[knot]) / (inputs[knot + 1] - inputs[knot])
    for cell in range(len(columns)):
        start = np.uintp(starts[columns[cell]])
        n_knots = np.uintp(starts[columns[cell] + 1]) - start
        for row in range(values.shape[1]):
            value, low, n_segments = values[cell, row], start, n_knots - _ONE
            while n_segments > _ONE:
                half = n_segments >> _ONE
                low += half * np.uintp(value >= inputs[low + half])
                n_segments -= half
            values[cell, row] = outputs[low] + (value - inputs[low]) * slopes[low]
