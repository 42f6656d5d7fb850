"""Tables as they load and as they are served, through the estimators."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import as_loaded
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from support import fit_classifier, fit_imputer, fit_regressor, hide, mixed_frame, normal_table

from skbayes_latent import BayesianMissingRegressor

pytestmark = pytest.mark.usefixtures("short_runs")
every = pytest.mark.parametrize("fit", [fit_imputer, fit_regressor, fit_classifier])
NAMES = [f"S-{k:03d}" for k in range(100)]


@every
def test_identifiers_ride_along_and_change_no_fill(fit):
    plain = hide(mixed_frame(100)[["size", "weight", "kind"]])
    frame = plain.assign(name=NAMES, card=2**62 + np.arange(100))
    model = fit(frame)
    assert model.passthrough_ == ["name", "card"]
    filled = model.transform(frame)
    assert_frame_equal(filled[["name", "card"]], frame[["name", "card"]])
    assert_frame_equal(filled[plain.columns], fit(plain).transform(plain), rtol=0.3, atol=0.5)
    assert_frame_equal(
        model.transform(frame.assign(name="new"))[plain.columns], filled[plain.columns]
    )
    with pytest.warns(UserWarning, match=r"Gaps remain in \['name'\]") as caught:
        drawn = model.sample_imputations(frame.assign(name=[None, *NAMES[1:]]), 3)
    assert len(caught) == 1
    assert drawn[0]["name"].isna().sum() == 1


def test_names_get_no_coefficient_and_dates_get_one_a_day():
    days = np.arange(100)
    frame = pd.DataFrame({"name": NAMES, "day": pd.Timestamp("2020") + pd.to_timedelta(days, "D")})
    y = 2 * days + np.random.default_rng(0).normal(size=100)
    model = BayesianMissingRegressor(random_state=0).fit(frame, y)
    assert list(model.coef_names_) == ["day"]
    assert_allclose(model.coef_, 2, atol=0.02)
    with pytest.raises(ValueError, match="no predictor"):
        model.fit(frame[["name"]], y)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_passthrough_takes_any_column(convert):
    frame = pd.DataFrame({"id": np.arange(40), "tags": [["a"]] * 40, "x": hide(np.arange(40.0))})
    X = convert(frame)
    model = fit_imputer(X, passthrough=["id", "tags"], add_indicator=True, n_components=1)
    filled = pa.table(model.transform(X))
    assert filled.column_names == ["id", "tags", "x", "missingindicator_x"]
    assert filled.select(["id", "tags"]).to_pydict() == frame[["id", "tags"]].to_dict("list")
    assert np.ptp(filled["x"].to_numpy()[frame["x"].isna()]) < 1e-9


def test_passthrough_in_an_array():
    X = hide(normal_table(40))
    with pytest.warns(UserWarning, match=r"Gaps remain in \[1\]"):
        filled = fit_imputer(X, passthrough=[1], n_components=1).transform(X)
    assert_array_equal(filled[:, 1], X[:, 1])
    assert np.isfinite(filled[:, [0, 2, 3]]).all()


@every
def test_dates_and_durations_are_modelled(fit):
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 60, 150)
    lived = pd.to_timedelta((365 * age + 20 * rng.normal(size=150)).round(), "D")
    born = (pd.Timestamp("2020") - lived).tz_localize("Asia/Tokyo")
    full = pd.DataFrame({"born": born, "lived": lived + pd.Timedelta("1h")})
    frame = hide(full).assign(age=age)
    model = fit(frame)
    assert b"pandas" not in pickle.dumps(model)
    lower, upper = model.imputation_interval(frame)
    for result in (model.transform(frame), model.sample_imputations(frame, 1)[0], lower, upper):
        assert_frame_equal(result.mask(frame.isna()), frame)
        assert ((result[full.columns] - full).abs().median() < pd.Timedelta("90D")).all()
        assert ((result[full.columns] - full).abs().max() < pd.Timedelta("900D")).all()
        assert (result["born"].dt.hour == 0).all()
    assert (lower <= upper).all(axis=None)


@every
def test_a_rare_level_among_numerals_passes_through(fit):
    frame = pd.DataFrame({"rooms": ["1", "2", "3", "4"] * 10, "x": normal_table(40)[:, 0]})
    model, new = fit(frame), pd.DataFrame({"rooms": ["5+", "2", None], "x": [np.nan, 0, 0]})
    with pytest.warns(UserWarning, match=r"such as '5\+'"):
        filled = model.transform(new)
    assert filled["rooms"].tolist()[:2] == ["5+", "2"]
    assert 1 < float(filled["rooms"][2]) < 4
    assert filled["x"].notna().all()
    with pytest.raises(ValueError, match="'NA' is not one"):
        model.transform(new.assign(rooms="NA"))


@pytest.mark.filterwarnings("ignore:.*without any observed values")
@every
def test_text_in_a_column_that_was_empty(fit):
    frame = pd.DataFrame({"x": hide(np.arange(30.0)), "note": np.nan})
    model = fit(frame)
    filled = pd.DataFrame(model.transform(frame.assign(note="call back")))
    assert_array_equal(filled.iloc[:, 0], model.transform(frame)[:, 0])
    assert set(filled.iloc[:, 1:].to_numpy().ravel()) <= {"call back"}


@every
def test_other_frames_to_pandas_and_empty_or_null_chunks(fit):
    frame = hide(mixed_frame(100)).reset_index(drop=True).assign(name=NAMES)
    frame["day"] = pd.date_range("2020", periods=100)
    model = fit(frame)
    for X in (frame, pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        for result in (model.transform(X[:0]), model.sample_imputations(X[:0], 1)[0]):
            assert (type(result), result.shape) == (type(X), (0, 8))
        assert model.imputation_interval(X[:0])[0].shape == (0, 8)
        if hasattr(model, "predict_interval"):
            assert model.predict(X[:0]).shape == model.predict_interval(X[:0])[0].shape == (0,)
        if hasattr(model, "predict_proba"):
            assert (model.predict(X[:0]).shape, model.predict_proba(X[:0]).shape) == ((0,), (0, 2))
    for build in (pl.DataFrame, pa.Table.from_pylist):
        filled = pa.table(model.transform(build([dict.fromkeys(frame) | {"name": "new"}])))
        assert not any(column.null_count for column in filled.columns)
    expected = model.set_output(transform="pandas").transform(frame)
    for X in (pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        filled = model.transform(X)
        assert isinstance(filled["grade"].dtype, pd.CategoricalDtype)
        assert filled["grade"].tolist() == expected["grade"].tolist()
        assert_series_equal(filled["size"], expected["size"])


def test_dask_partitions():
    frame = hide(mixed_frame(100)).reset_index(drop=True).astype({"large": object})
    frame = frame.assign(part=np.arange(100) // 25)
    model, lazy = fit_imputer(frame, n_components=1), dd.from_pandas(frame, npartitions=4)
    expected = model.transform(frame[frame["part"] != 1])
    filled = lazy[lazy["part"] != 1].map_partitions(model.transform, meta=expected).compute()
    assert_allclose(filled["size"], expected["size"])
    assert filled["large"].astype(str).tolist() == expected["large"].astype(str).tolist()
    with pytest.raises(TypeError, match="Collect it first"):
        model.transform(lazy)


def test_real_tables_impute_as_they_load():
    for name, table in itertools.islice(as_loaded.tables(), 4):
        assert as_loaded.faults(table, "pandas")[0] == [], name


def test_sample_posterior_is_fresh_but_repeats_as_a_sequence():
    X, row = normal_table(60), [[0, np.nan, np.nan, np.nan]]
    model = fit_imputer(X, sample_posterior=True, n_components=1)
    first = [model.transform(row)[0, 1] for _ in range(10)]
    assert len(set(first)) == 10
    resumed = pickle.loads(pickle.dumps(model))
    assert resumed.transform(row)[0, 1] == model.transform(row)[0, 1] not in first
    assert_array_equal(model.sample_imputations(row), model.sample_imputations(row))
    model.fit(X)
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: model.transform(row)[0, 1], range(10))) == set(first)


def test_copies_on_workers_do_not_share_draws():
    frame = pd.DataFrame(normal_table(60))
    stored = pickle.dumps(fit_imputer(frame, sample_posterior=True, n_components=1))
    chunk = pd.DataFrame([[0.0, np.nan, np.nan, np.nan]] * 4)
    chunks = [chunk, chunk.set_axis(range(4, 8)), chunk.copy()]
    chunks[2].iloc[3, 0] = 1e-9
    draws = np.array([pickle.loads(stored).transform(each)[:, 1] for each in chunks])
    assert len(np.unique(draws.round(3))) == 12
