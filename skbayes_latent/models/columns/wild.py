"""The one test of wild values: far outside its column, is a value a typo, or data?

Its row decides. A real value makes the rest of the row likelier, and a typo makes it absurd.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats

DOUBT = 25.0
"""The change in the squared distance of the rest of a row that settles the matter: 5 sd."""
PLAUSIBLE = 8.0
"""On the model's scale, a value within this many sd needs no support from its row."""
BLUR = 0.05
"""Added to each variance, since even a tight relation may loosen far from the data."""


class Wild(NamedTuple):
    tame: Floats
    """(numeric column, 2): a value outside this range is wild"""
    caps: Floats
    """(numeric column, 2): a wild value beyond these counts as these"""
    mean: Floats
    loadings: Floats
    """(numeric column, factor): with `BLUR`, a root of their covariance on the model's scale"""

    def find(self, numbers: Floats) -> Booleans:
        return (numbers < self.tame[:, 0]) | (numbers > self.tame[:, 1])

    def typos(self, latent: Floats, is_wild: Booleans, *, learning: bool) -> Booleans:
        """Return the wild cells, of rows on the model's scale, that should count as gaps.

        One that its row neither supports nor contradicts is followed, unless the model would be
        `learning` from it.
        """
        typos = np.zeros_like(is_wild)
        for row, column in np.argwhere(is_wild):
            offsets = latent[row] - self.mean
            seen = ~np.isnan(offsets)
            own = np.arange(len(seen)) == column
            whole, alone, rest = (self._distance(offsets, c) for c in (seen, own, seen & ~own))
            support = rest - (whole - alone)
            is_unsupported = alone > PLAUSIBLE**2 and support < max(DOUBT, 0.01 * alone)
            typos[row, column] = support < -DOUBT or (learning and is_unsupported)
        return typos

    def _distance(self, offsets: Floats, cells: Booleans) -> float:
        loadings, offsets = self.loadings[cells], offsets[cells]
        inner = loadings.T @ loadings + BLUR * np.eye(loadings.shape[1])
        scores = np.linalg.solve(inner, offsets @ loadings)
        return float(np.sum((offsets - loadings @ scores) ** 2) / BLUR + scores @ scores)
