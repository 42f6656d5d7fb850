"""The curvature A = X'X + penalty of each walker's log posterior, to solve with and to draw from.

Vectors are shaped (walker, output, column), and one A serves for each output unless it spans them.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from skbayes_latent._typing import Floats


def _cholesky(matrices: Floats) -> Floats:
    return np.linalg.cholesky(matrices).astype(float, copy=False)


class Block(NamedTuple):
    """The terms that code one column's levels, and the shape Q of their prior precision."""

    terms: slice
    shape: Floats
    root: Floats
    """R, with Q = R'R"""
    inverse_root: Floats

    @classmethod
    def of(cls, terms: slice, shape: Floats) -> Block:
        root = _cholesky(shape).T
        return cls(terms, shape, root, solve_triangular(root, np.eye(len(root))))


class Penalty(NamedTuple):
    """A prior precision: `weights` times the identity, or within a block times its shape."""

    weights: Floats
    """(walker, column)"""
    blocks: list[Block]

    def _scaled(self, vectors: Floats, power: float, matrices: list[Floats]) -> Floats:
        result = vectors * self.weights[:, None] ** power
        for block, matrix in zip(self.blocks, matrices, strict=True):
            result[..., block.terms] = result[..., block.terms] @ matrix
        return result

    def times(self, vectors: Floats) -> Floats:
        return self._scaled(vectors, 1, [block.shape for block in self.blocks])

    def draw(self, n_outputs: int, rng: np.random.Generator) -> Floats:
        """Draw from Normal(0, penalty)."""
        scores = rng.standard_normal((len(self.weights), n_outputs, self.weights.shape[1]))
        return self._scaled(scores, 0.5, [block.root for block in self.blocks])

    def whiten(self, vectors: Floats) -> Floats:
        """Take terms to those whose coefficients have a standard normal prior."""
        return self._scaled(vectors, -0.5, [block.inverse_root for block in self.blocks])

    def unwhiten(self, vectors: Floats) -> Floats:
        """Take those coefficients back."""
        return self._scaled(vectors, -0.5, [block.inverse_root.T for block in self.blocks])

    def dense(self) -> Floats:
        result = np.zeros((*self.weights.shape, self.weights.shape[1]))
        np.einsum("wii->wi", result)[:] = self.weights
        for terms, shape, *_ in self.blocks:
            np.multiply(self.weights[:, terms, None], shape, out=result[:, terms, terms])
        return result


class Curvature(Protocol):
    def solve(self, vectors: Floats) -> Floats:
        """Return inv(A) b."""

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        """Draw from Normal(0, A)."""


def cho_solve(factors: Floats | list[Floats], vectors: Floats) -> Floats:
    """Solve with each walker's lower Cholesky factor, for vectors shaped (walker, any, size)."""
    if len(factors) == 1:  # It serves them all.
        flat = vectors.reshape(-1, vectors.shape[2])
        return lapack.dpotrs(factors[0].T, flat.T)[0].T.reshape(vectors.shape)
    pairs = zip(factors, vectors, strict=True)
    return np.array([lapack.dpotrs(lower.T, own.T)[0].T for lower, own in pairs])


class Primal:
    """A as it is, at the cube of the columns."""

    def __init__(self, matrices: Floats) -> None:
        self.factors = _cholesky(matrices)

    def solve(self, vectors: Floats) -> Floats:
        flat = vectors.reshape(len(vectors), -1, self.factors.shape[1])
        return cho_solve(self.factors, flat).reshape(vectors.shape)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        scores = rng.standard_normal(shape).reshape(shape[0], -1, self.factors.shape[1])
        return (scores @ self.factors.mT).reshape(shape)


def kernel_of(matrix: Floats) -> Floats:
    """Return the lower triangle of X X'."""
    return blas.dsyrk(1.0, matrix.T, trans=1).T if matrix.size else np.zeros((len(matrix),) * 2)


class Dual:
    """A by Woodbury's identity, in time linear in the columns. For fewer rows than those."""

    def __init__(self, matrix: Floats, penalty: Penalty) -> None:
        self.matrix, self.penalty = matrix, penalty
        own = (Penalty(each[None], penalty.blocks) for each in penalty.weights)
        kernels = [kernel_of(each.whiten(matrix[None])[0]) for each in own]
        self.factors = _cholesky(kernels + np.eye(len(matrix)))

    def _spread(self, vectors: Floats) -> Floats:
        return self.penalty.unwhiten(self.penalty.whiten(vectors))

    def solve(self, vectors: Floats) -> Floats:
        free = self._spread(vectors)
        weights = cho_solve(self.factors, free @ self.matrix.T)
        return free - self._spread(weights @ self.matrix)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        scores = rng.standard_normal((*shape[:2], len(self.matrix)))
        return scores @ self.matrix + self.penalty.draw(shape[1], rng)
