import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="package")
def study():
    """Twelve clinics of twenty patients, with an outcome of every kind."""
    rng, n_rows = np.random.default_rng(0), 240
    clinic, x = np.arange(n_rows) % 12, rng.normal(size=n_rows)
    levels, slopes = rng.normal(size=(2, 12))[:, clinic]
    columns = {
        "clinic": clinic,
        "x": x,
        "arm": rng.choice(list("abc"), n_rows),
        "weight": rng.uniform(1, 2, n_rows),
        "y": 10 * ((1 + slopes) * x + levels + rng.normal(size=n_rows)),
        "event": (x + rng.logistic(size=n_rows) > 0).astype(int),
        "visits": rng.negative_binomial(2, 0.4, n_rows),
        "grade": rng.choice([2, 5, 9], n_rows),
        "time": rng.exponential(np.exp(-x / 2)),
    }
    return pd.DataFrame(columns)
