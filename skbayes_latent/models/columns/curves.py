"""Piecewise-linear curves, one a column, that carry on in a straight line past their ends."""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.simd.compiler import kernel

type Knots = tuple[Floats, Floats]
"""One curve: its inputs, strictly ascending, and its outputs."""
STRAIGHT: Knots = (np.array([0.0, 1.0]), np.array([0.0, 1.0]))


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
        result = np.array(values, dtype=float, order="C", ndmin=2)
        _follow(*self, np.ascontiguousarray(columns), result)
        return result.reshape(np.shape(values))

    def reach(self, values: Floats, columns: Integers) -> Floats:
        """Return the inputs at which the curves reach `values`. A flat end is never passed."""
        return Curves(self.starts, self.outputs, self.inputs).follow(values, columns)


@kernel
def _follow(
    starts: Integers, inputs: Floats, outputs: Floats, columns: Integers, values: Floats
) -> None:
    for row in values:
        for cell in range(len(columns)):
            low, n_segments = starts[columns[cell]], starts[columns[cell] + 1] - 1
            n_segments -= low
            while n_segments > 1:
                half = n_segments // 2
                low += half * (row[cell] >= inputs[low + half])
                n_segments -= half
            slope = (outputs[low + 1] - outputs[low]) / (inputs[low + 1] - inputs[low])
            row[cell] = outputs[low] + (row[cell] - inputs[low]) * slope
