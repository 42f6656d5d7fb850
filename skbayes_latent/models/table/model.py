"""A fitted table model: all that is stored, and all that answers for new rows need."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from skbayes_latent._typing import Floats
from skbayes_latent.models.columns.encoding import Encoding
from skbayes_latent.models.columns.support import NO_SUPPORT, Support
from skbayes_latent.models.gaussian.factors import Factors
from skbayes_latent.models.table.clusters import Clusters
from skbayes_latent.models.table.links import Links
from skbayes_latent.models.table.mixture import Mixture

_STRATA = np.arange(64).reshape(8, 8).T[[3, 6, 1, 4, 7, 0, 5, 2]]
RADII = stats.chi.ppf(
    (np.array([np.roll(row, 3 * i) for i, row in enumerate(_STRATA)]) + 0.5) / 64, 3
)
"""A normal's mean of f is taken as f(0) + (f(r) - 2 f(0) + f(-r)) / (2 r^2). That is exact for
cubics, and for any f on average over r from a chi distribution of three degrees."""


class TableModel(NamedTuple):
    encoding: Encoding
    draws: Mixture | Factors
    """Each field leads with the draws. A wide table has `Factors`."""
    centre: Mixture | Factors
    """The draws that point fills use; none if they use `draws`."""
    support: Support = NO_SUPPORT
    radii: Floats = RADII
    clusters: Clusters | None = None
    links: Links | None = None
    """Only a wide table has these."""
