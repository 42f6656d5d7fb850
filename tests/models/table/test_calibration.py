"""Calibration gives draws the piles, steps and shares that one Gaussian cannot hold."""

import numpy as np
import pytest
from scipy import stats

from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.sampling.driver import Sampling
from skbayes_latent.models.table import fitting
from skbayes_latent.models.table.preparing import Data, Prepared

N_ROWS = 4000
COLUMNS = {
    "lopsided rating": lambda z: np.array([0.0, 1, 2, 5, 10])[np.digitize(z, [0.2, 0.3, 1.2, 1.4])],
    "pile at the top": lambda z: np.minimum(60 + 20 * z, 70),
    "pile inside": lambda z: np.where(np.abs(z) < 0.4, 40.0, 40 + 10 * z),
    "rare flag": lambda z: 1.0 * (z > 1.5),
}


def errors(kind, categorical=False):
    """Return how far the drawn shares below some values are from the hidden ones, in errors."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, N_ROWS))
    values = COLUMNS[kind](0.7 * x + 0.7 * noise)
    hidden = rng.random(N_ROWS) < np.where(x > 0, 0.45, 0.15)
    table = np.c_[100 * x, np.where(hidden, np.nan, values)]
    data = Data(table, np.array([False, categorical]), np.zeros(2, dtype=bool))
    model = Predictive(fitting.fit_table(Prepared(data, 1), Sampling(0)).model)
    draws = model.draws(Query(table), 16, 0)
    marks = np.unique(np.quantile(values, np.linspace(0.1, 0.9, 9), method="nearest"))
    marks = np.r_[marks - 1e-6, marks + 1e-6]
    marks = marks[(marks > values.min()) & (marks < values.max())]
    differences = np.mean(draws[..., None] < marks, axis=0) - (values[hidden, None] < marks)
    # The observed cells' own noise adds about half of the hidden ones' variance.
    return np.abs(differences.mean(axis=0)) / (np.sqrt(1.5) * stats.sem(differences))


@pytest.mark.parametrize("kind", COLUMNS)
def test_draws_are_distributed_as_the_hidden_cells(kind):
    assert errors(kind).max() < 4


def test_a_rare_level_keeps_its_share():
    assert errors("rare flag", categorical=True).max() < 4


@pytest.mark.parametrize("kind", ["lopsided rating", "pile inside"])
def test_without_calibration_they_are_not(kind, monkeypatch):
    monkeypatch.setattr(
        fitting, "calibrate_numbers", lambda encoding, *rest, **more: encoding.scales
    )
    assert errors(kind).max() > 4
