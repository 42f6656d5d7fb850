"""Which category columns change the numbers' spread or slopes, and not just their means.

Only these may decide a row's component. A column that does so splits the rows among the
components, which costs every other relation some precision.
"""

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.gaussian.pilot import Pilot

LEAST_GAIN = 0.1
"""The log likelihood a row that a covariance for each level must gain, beyond chance."""
MOST_NUMBERS = 64


def find_gating(levels: Levels, pilot: Pilot, rng: np.random.Generator) -> Booleans:
    rows, first = pilot.completed(0), levels.n_dimensions
    gating = np.zeros(len(levels.spans()), dtype=bool)
    if not (first and 0 < rows.shape[1] - first <= MOST_NUMBERS):
        return gating
    # The residuals of the numbers given all the levels, whitened.
    root = np.linalg.cholesky(pilot.precision[first:, first:])
    residuals = (rows - pilot.mean) @ np.linalg.solve(root, pilot.precision[first:]).T
    for column, (span, dimensions) in enumerate(levels.spans()):
        codes = pilot.batch.codes[:, column]
        if dimensions.stop > dimensions.start:
            seen, codes = residuals[codes >= 0], codes[codes >= 0] - span.start
            gain = _gain(seen, codes) - 2 * _gain(seen, rng.permutation(codes))
            gating[column] = gain > LEAST_GAIN
    return gating


def _gain(residuals: Floats, codes: Integers) -> float:
    size = residuals.shape[1]
    overall = residuals.T @ residuals / max(1, len(residuals)) + 1e-6 * np.eye(size)
    gain = np.linalg.slogdet(overall)[1]
    for code in np.unique(codes):
        own = residuals[codes == code]
        within = (own.T @ own + (size + 2) * overall) / (len(own) + size + 2)
        gain -= len(own) / len(codes) * np.linalg.slogdet(within)[1]
    return 0.5 * gain
