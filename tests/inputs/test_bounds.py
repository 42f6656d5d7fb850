import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support import fit_imputer

from skbayes_latent.inputs.bounds import read_bounds
from skbayes_latent.inputs.tables import Table

INF = np.inf
FRAME = pd.DataFrame(
    {
        "load": [np.nan, 3, np.nan],
        "limit": [0.5, 1, np.nan],
        "site": ["a", "b", "a"],
        "seen": pd.to_datetime(["1970-01-03", None, "1969-01-01"]),
    }
)


def bounds(X=FRAME, low=-INF, high=INF, passthrough=None):
    return read_bounds(Table.learn(X, None, np.nan, passthrough), low, high, np.nan)


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_by_name(kind):
    found = bounds(
        low=kind({"seen": "1970-01-02", "load": 0}), high=kind({"limit": 2, "load": None})
    )
    assert_array_equal(found.columns, [[0, INF], [-INF, 2], [-INF, INF], [1, INF]])
    assert found.rows is None


def test_one_number_is_for_numbers_and_a_series_may_cover_every_column():
    assert_array_equal(bounds(low=0).columns[:, 0], [0, 0, -INF, -INF])
    assert_array_equal(bounds(low=FRAME.min()).columns[:, 0], [3, 0.5, -INF, -365])


def test_an_integer_is_a_label_before_it_is_a_position():
    assert_array_equal(bounds(np.eye(2), {1: 5}).columns[:, 0], [-INF, 5])
    assert_array_equal(
        bounds(pd.DataFrame(np.eye(2), columns=[1, 0]), {1: 5}).columns[:, 0], [5, -INF]
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("passthrough", [None, ["limit"]])
def test_by_row(convert, passthrough):
    found = bounds(convert(FRAME), 0, {"load": "limit"}, passthrough)
    assert_array_equal(found.columns[0], [0, INF])
    assert_array_equal(found.rows[:, 0], [[0, 0.5], [0, 1], [0, INF]])
    assert (found.rows[:, 1:] == found.columns[1:]).all()


@pytest.mark.parametrize(
    ("low", "high", "message"),
    [
        ({"lode": 0}, INF, "'lode', which is no column"),
        ({"load": "limt"}, INF, "must be a number, or name a column of X; got 'limt'"),
        ({"load": "load"}, INF, "itself"),
        ({"load": "site"}, INF, "'a' is not one"),
        ({"load": [1, 2, 3]}, INF, "name a column"),
        ({"site": 0}, INF, "not modelled as numbers"),
        ({"seen": 0}, INF, "must be a date"),
        ("limit", INF, "which column"),
        ({"load": 0.7}, {"load": "limit"}, "row 0 of column 'load'"),
    ],
)
def test_errors(low, high, message):
    with pytest.raises(ValueError, match=message):
        bounds(FRAME, low, high)


def test_the_imputer_matches_bounds_by_name():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
    X.loc[:19, "b"] = np.nan
    model = fit_imputer(X, n_components=1, min_value=pd.Series({"b": 0.5, "a": 40}))
    assert all(each["b"][:20].between(0.5, 6).all() for each in model.sample_imputations(X, 3))
