import numpy as np
import pytest

from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.pilot import run_pilot
from skbayes_latent.models.table.censoring import Censored

COVARIANCE = np.array([[4.0, 0.7], [0.7, 0.5]])


@pytest.mark.parametrize("limit", [-1.0, 1.3])
def test_a_settled_pilot_finds_the_gaussian_behind_a_censored_column(limit):
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal([0, 0], COVARIANCE, 3000)
    hidden = np.c_[rows[:, 0] < limit, rng.random(3000) < 0.2]
    batch = Batch.of(np.where(hidden, np.nan, rows))
    below = np.flatnonzero(np.isnan(batch.rows[:, 0]))
    censored = Censored(below, np.zeros_like(below), np.tile([-np.inf, limit], (len(below), 1)))
    pilot = censored.settle(run_pilot(batch, 10, rng), rng)
    # The error of a draw, when censoring leaves about a tenth of the information.
    error = np.sqrt(2 * 10 / 3000)
    assert np.all(np.abs(pilot.mean) < 4 * error * np.sqrt(np.diag(COVARIANCE)) / 2)
    assert np.abs(pilot.covariance / COVARIANCE - 1).max() < 4 * error
    assert all(pilot.completed(walker)[below, 0].max() < limit for walker in range(8))
