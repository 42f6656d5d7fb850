"""Move rows' gaps: the table model proposes them, and the outcome's likelihood decides.

Of several independent proposals one is picked by its likelihood w, and accepted with chance
sum(w) / (sum(w) - w picked + w now). For one proposal that is the Metropolis rule.
"""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.batches import summer
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.regression.designs import Design
from skbayes_latent.models.regression.matrix import ModelMatrix, Standard
from skbayes_latent.models.regression.outcomes import Outcome
from skbayes_latent.models.regression.predictors import Predictors
from skbayes_latent.models.simd.lanes import WIDTH

N_STEPS, MOST_PROPOSED = 10, 2**22
"""Steps whose proposals share a draw of the table's parameters, if this many cells hold them."""


class Proposals(NamedTuple):
    """Each leads with (try, walker)."""

    fills: Floats
    entries: Floats


class Decision(NamedTuple):
    """Each is shaped (walker, row)."""

    picks: Integers
    chances: Floats
    accepted: np.ndarray

    def applied(self, old: Floats, proposed: Floats, rows: Integers) -> Floats:
        """Return cells shaped (walker, cell) after the step. `rows` holds each cell's row."""
        new = proposed[0]
        if len(proposed) > 1:
            new = np.take_along_axis(proposed, np.take(self.picks, rows, axis=1)[None], axis=0)[0]
        return np.where(np.take(self.accepted, rows, axis=1), new, old)


class GapStep:
    def __init__(
        self, predictors: Predictors, design: Design, standard: Standard, query: Query, y: Floats
    ) -> None:
        self.predictors, self.design, self.query, self.y = predictors, design, query, y
        self.matrix = ModelMatrix(design, standard, query.values)
        self.draw_fills = predictors.proposer(query)
        self.units: Integers | None = None
        """(row): rows that share a gap, that of a cluster's trait, share a unit and a decision"""
        clusters = predictors.table.model.clusters
        if clusters is not None and query.groups is not None:
            shares = np.isnan(query.values[:, clusters.traits.columns]).any(axis=1)
            keys = np.where(shares, -1 - query.groups, np.arange(len(query)))
            self.units = np.unique(keys, return_inverse=True)[1] if shares.any() else None

    def of_rows(self, rows: Integers) -> GapStep:
        query, standard = self.query.take(rows), self.matrix.standard
        return GapStep(self.predictors, self.design, standard, query, self.y[rows])

    def propose(self, n_tries: int, rng: np.random.Generator) -> list[Proposals]:
        """Return the proposals of several steps."""
        size = n_tries * WIDTH * max(1, len(self.matrix.cells.rows))
        n_steps = int(np.clip(MOST_PROPOSED // size, 1, N_STEPS))
        fills = self.draw_fills(n_steps * n_tries, rng)
        entries = self.matrix.entries(fills.reshape(len(fills) * WIDTH, -1))
        by_step = (each.reshape(n_steps, n_tries, WIDTH, -1) for each in (fills, entries))
        return list(map(Proposals, *by_step, strict=True))

    def decide(
        self,
        outcome: Outcome,
        parts: SimpleNamespace,
        offsets: Floats | float,
        entries: Floats,
        proposed: Floats,
        rng: np.random.Generator,
    ) -> Decision:
        """Weigh `proposed` entries against the present ones, under the walkers' `parts`."""
        matrix, slopes, count = self.matrix, outcome.slopes(parts.coef), len(proposed) + 1
        fixed = matrix.fixed_times(slopes)
        fixed[:, : outcome.n_outputs] += offsets
        linear = np.tile(fixed, (count, 1, 1, 1))
        matrix.add_varying(entries, slopes, linear[0])
        matrix.add_varying(
            proposed.reshape((count - 1) * WIDTH, -1),
            slopes,
            linear[1:].reshape(-1, *fixed.shape[1:]),
        )
        with np.errstate(all="ignore"):
            logs = outcome.log_likelihood(np.nan_to_num(self.y), linear, parts.noise)
            # A row with no y needs only its terms to be defined.
            logs = np.where(np.isnan(self.y), 0.0, logs)
            logs[~np.isfinite(logs + linear.sum(axis=-2))] = -1e300
        if self.units is not None:
            sums = summer(self.units, int(self.units.max()) + 1) @ logs.reshape(count * WIDTH, -1).T
            logs = sums.T.reshape(count, WIDTH, -1)
        decision = _choose(logs, rng)
        if self.units is None:
            return decision
        return Decision._make(each[:, self.units] for each in decision)


def _choose(logs: Floats, rng: np.random.Generator) -> Decision:
    """`logs` are log likelihoods: the present state's, and then the proposals'."""
    if len(logs) == 2:
        picks, chances = np.zeros(logs.shape[1:], np.intp), np.exp(np.minimum(logs[1] - logs[0], 0))
    else:
        weights = np.exp(logs - logs.max(axis=0))
        running = np.cumsum(weights[1:], axis=0)
        picks = (running[:-1] < running[-1] * rng.random(logs.shape[1:])).sum(axis=0)
        others = running[-1] - np.take_along_axis(weights[1:], picks[None], axis=0)[0]
        chances = running[-1] / np.maximum(others + weights[0], running[-1])
    return Decision(picks, chances, rng.random(chances.shape) < chances)
