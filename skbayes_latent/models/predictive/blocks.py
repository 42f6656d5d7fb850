"""New rows, and how they are cut into blocks that bound memory and share out over cores."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.gaussian.rows import pattern_order

BLOCK_LANES = 2**16
"""Lanes in each of a block's working arrays: 4 MB."""
MOST_BLOCK_ROWS, FEWEST_BLOCK_ROWS = 4096, 64
"""With fewer rows, a large model would spend its time on coming into the cache."""
MOST_BLOCK_CELLS = 2**18
"""A very wide table gets fewer rows all the same, which bounds its memory."""


@dataclass(frozen=True)
class Query:
    """Rows to answer for: see `Encoding` for the `values`."""

    values: Floats
    groups: Integers | None = None
    """(row, grouping): its cluster. Numbers past those of the fit are new clusters."""
    bounds: Floats | None = None
    """(row, column, 2): bounds of its gaps, where they differ by row"""
    offsets: Floats | None = None
    """(row, draw, response): a guess at what each draw's products add"""

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Integers) -> Query:
        fields: list[Any] = [None if each is None else each[rows] for each in vars(self).values()]
        return Query(*fields)


def cut_blocks(query: Query, rows: Integers, lanes_per_gap: int) -> list[Integers]:
    """Cut rows into blocks of similar ones. The cut depends on the rows alone."""
    missing = np.isnan(query.values)[rows]
    order = pattern_order(missing)
    cost = (missing.sum(axis=1)[order] + 1) * lanes_per_gap
    cost = np.clip(cost, BLOCK_LANES // MOST_BLOCK_ROWS, BLOCK_LANES // FEWEST_BLOCK_ROWS)
    cost = np.maximum(cost, missing.shape[1] * BLOCK_LANES // MOST_BLOCK_CELLS)
    numbers = np.cumsum(cost) // BLOCK_LANES
    return np.split(rows[order], np.flatnonzero(np.diff(numbers)) + 1) if len(rows) else []


def map_blocks(
    function: Callable[[Query, int], Any], query: Query, blocks: list[Integers], n_jobs: int | None
) -> Iterable[tuple[Integers, Any]]:
    """Yield each block's rows with `function(those rows, the block's number)`."""
    if len(blocks) < 8 or effective_n_jobs(n_jobs) == 1:
        return ((block, function(query.take(block), i)) for i, block in enumerate(blocks))

    # Each job carries the model to its worker, so jobs are few and long.
    shares = np.array_split(np.arange(len(blocks)), min(len(blocks), 4 * effective_n_jobs(n_jobs)))
    jobs = (delayed(_map)(function, [(query.take(blocks[i]), i) for i in s]) for s in shares)
    results = (each for share in Parallel(n_jobs, prefer="threads")(jobs) for each in share)
    return zip(blocks, results, strict=True)


def _map(function: Callable[[Query, int], Any], calls: list[tuple[Query, int]]) -> list[Any]:
    return [function(*call) for call in calls]


def gap_numbers(missing: Booleans) -> Integers:
    """Return each gap's place among the gaps, in row-major order."""
    return np.cumsum(missing, dtype=np.intp).reshape(missing.shape) - 1


def gap_places(counts: Integers, rows: Integers) -> Integers:
    """Return where the gaps of `rows` lie among all gaps, in row-major order.

    `counts` is the running total of gaps, starting at zero.
    """
    sizes = counts[rows + 1] - counts[rows]
    firsts = np.repeat(counts[rows] - (np.cumsum(sizes) - sizes), sizes)
    return firsts + np.arange(len(firsts))
