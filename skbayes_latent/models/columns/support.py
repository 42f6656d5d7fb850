"""Which gaps extrapolate: their row lies beyond every row that shows their column.

The rows say nothing of such a gap. So its interval widens with the distance, and it follows a
trend only as far as that still held at their edge. The rest of it returns to the column's mean.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers

DOUBT = 5.0
"""The standard deviation of a slope beyond the rows, over that slope, if the relation is weak."""
HALFWAY = 0.5
"""At this doubt, a mean whose trend did not hold returns halfway."""
CLEAR = 2.0
"""A curvature counts by as much as it exceeds this many standard errors."""


class Extrapolation(NamedTuple):
    """One entry a gap, on the model's scale."""

    trends: Floats
    """How far its trend takes it beyond the rows that show its column."""
    doubts: Floats
    """The standard deviation of that."""
    fades: Floats
    """The share of its mean that returns to the column's."""


class Support(NamedTuple):
    """Each leads with (numeric column, numeric predictor), and is of the rows that show both."""

    ranges: Floats
    """The predictor's least and greatest value."""
    slopes: Floats
    """The size of the column's slope on it."""
    doubts: Floats
    """The standard deviation of that slope beyond the range."""
    follows: Floats
    """The share of the slope that a parabola keeps at each end of the range."""

    @classmethod
    def learn(cls, latent: Floats, is_censored: Booleans) -> Support:
        """A censored column extrapolates by design, so every row supports it."""
        size, seen = latent.shape[1], ~np.isnan(latent)
        ranges = np.tile([-np.inf, np.inf], (size, size, 1))
        for column in np.flatnonzero(~is_censored & seen.any(axis=0)):
            rows = latent[seen[:, column]]
            ranges[column] = np.c_[np.fmin.reduce(rows), np.fmax.reduce(rows)]

        values, shown = np.nan_to_num(latent), seen.astype(float)
        counts, squares = np.maximum(shown.T @ shown, 1), values * values
        x, xx, xxx, xxxx = (
            shown.T @ each / counts for each in (values, squares, squares * values, squares**2)
        )
        variances = np.maximum(xx - x * x, 0) + 1e-9
        slopes = (values.T @ values / counts - x * x.T) / variances
        unexplained = np.maximum(1 - slopes**2 * variances / variances.T, 0)
        # The predictor's square, less its regression on the predictor, gives the curvature.
        tilts = (xxx - x * xx) / variances
        spreads = np.maximum(xxxx - xx * xx - tilts**2 * variances, 1e-6)
        curvatures = (values.T @ squares / counts - x.T * xx - tilts * slopes * variances) / spreads
        errors = CLEAR * np.sqrt(unexplained * variances.T / (counts * spreads))
        curvatures -= np.clip(curvatures, -errors, errors)
        turns = curvatures * slopes / (slopes**2 + 1e-12)
        follows = 1 + turns[..., None] * (
            2 * np.nan_to_num(ranges, posinf=0, neginf=0) - tilts[..., None]
        )
        return cls(
            ranges, np.abs(slopes), DOUBT * unexplained**2 * np.abs(slopes), follows.clip(0, 1)
        )

    def measure(self, latent: Floats, rows: Integers, columns: Integers) -> Extrapolation:
        """Describe the gaps at these `rows` and `columns` of `latent`."""
        found = Extrapolation(*np.zeros((3, len(rows))))
        if not self.slopes.size:
            return found
        low, high = np.fmax.reduce(self.ranges[..., 0]), np.fmin.reduce(self.ranges[..., 1])
        own = np.flatnonzero(((latent < low) | (latent > high)).any(axis=1)[rows])
        cells, columns = latent[rows[own]], columns[own]
        excess = np.nan_to_num(cells - np.clip(cells, *np.moveaxis(self.ranges[columns], -1, 0)))
        trends = np.abs(excess) * self.slopes[columns]
        leading = np.arange(len(own)), trends.argmax(axis=1)
        follows = self.follows[columns, leading[1], 1 * (excess[leading] > 0)]
        found.trends[own] = follows * trends[leading]
        found.doubts[own] = np.max(np.abs(excess) * self.doubts[columns], axis=1)
        found.fades[own] = 1 - 1 / (1 + ((1 - follows) * found.doubts[own] / HALFWAY) ** 2)
        return found


NO_SUPPORT = Support.learn(np.zeros((0, 0)), np.zeros(0, dtype=bool))
"""Nothing is known, and no gap counts as extrapolating."""
