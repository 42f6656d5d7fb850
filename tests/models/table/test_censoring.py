import numpy as np
import pytest
from invariance import encoded

from skbayes_latent.models.table.mixture_move import MixtureMove

COVARIANCE = np.array([[0.5, 0.7], [0.7, 4.0]])


@pytest.mark.parametrize("limit", [-1.0, 1.3])
def test_walkers_start_from_the_gaussian_behind_a_censored_column(limit):
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal([0, 0], COVARIANCE, 3000)
    hidden = np.c_[rng.random(3000) < 0.2, rows[:, 1] < limit]
    bounds = np.where(hidden[:, 1:], [-np.inf, limit], [-np.inf, np.inf])
    move = MixtureMove(encoded(np.where(hidden, np.nan, rows), bounds=bounds), 3, 1, 0)
    parts = move.layout.split(move.start(2, rng))
    # The error of a draw, when censoring leaves about a tenth of the information.
    error = np.sqrt(2 * 10 / 3000)
    assert np.all(np.abs(parts.mean) < 4 * error * np.sqrt(np.diag(COVARIANCE)) / 2)
    assert np.abs(np.linalg.inv(parts.precision) / COVARIANCE - 1).max() < 4 * error
    assert all(move.batch.completed(each)[hidden[:, 1], 1].max() < limit for each in parts.entries)
