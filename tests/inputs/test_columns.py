"""Reading and writing each kind of column, in each container, with no model between."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from skbayes_latent.inputs.frames import as_cells
from skbayes_latent.inputs.tables import Table

CONTAINERS = {
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "arrow": lambda table: table,
}
DAYS = pd.date_range("2021-03-20", periods=12)


def learn(cells, missing_values=np.nan):
    return Table.learn(pd.DataFrame({"c": cells}), None, missing_values)


def serve(fitted, X):
    return Table.read(X, as_cells(X), fitted.schema, np.nan)


def fill(table, value):
    fills = np.full(np.isnan(table.values).sum(), value, dtype=float)
    return table.completed(fills, np.arange(table.values.shape[1]), as_given=True)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"name {i}" for i in range(10)], "carried"),
        (pd.Categorical([f"name {i}" for i in range(30)]), "carried"),
        ([f"patient {i // 2}" for i in range(12_000)], "carried"),
        ([str(4000123412341234 + i) for i in range(30)], "carried"),
        (2**62 + np.arange(30), "carried"),
        ([decimal.Decimal(10**20 + i) for i in range(30)], "carried"),
        ([f"123-45-{6000 + i}" for i in range(30)], "carried"),
        ([f"10.0.1.{i}" for i in range(30)], "carried"),
        ([f"PC {i}" if i % 4 == 0 else str(i) for i in range(60)], "carried"),
        (pd.Categorical(list("abcdefghij"), ordered=True), "levels"),
        ([f"town {i // 2}" for i in range(300)], "levels"),
        (["red", "green", "blue"], "levels"),
        (["01234", "56789"] * 9, "levels"),
        (["3 days", "7 days"] * 9, "levels"),
        (np.arange(30), "numbers"),
        (1e18 * np.arange(30), "numbers"),
        (DAYS.strftime("%Y/%m/%d"), "times"),
        ([None, None], "empty"),
    ],
)
def test_kinds(cells, kind):
    assert learn(cells).schema.kinds == [kind]


@pytest.mark.parametrize(
    ("levels", "served", "places"),
    [
        (["1", "2", "5+"], [2, 1], [1, 0]),
        (["1", "2", "5+"], [2.0, np.nan], [1, np.nan]),
        (["1", "2", "5+"], ["2.0", " 5+"], [1, 2]),
        (pd.Categorical([1, 2]), ["2", "1.0"], [1, 0]),
        (pd.Categorical([0.1, 0.2]), np.float32([0.2, 0.1]), [1, 0]),
        (["01234", "56789"], [56789, 1234], [1, 0]),
        ([False, True], ["True", "FALSE"], [1, 0]),
        (["false", "true"], [True, False], [1, 0]),
        (["Malm\u00f6", "New York"], ["\ufeffMalmo\u0308", "new\u00a0 york "], [0, 1]),
    ],
)
def test_a_level_is_itself_in_any_type_or_spelling(levels, served, places):
    assert_array_equal(serve(learn(levels), pd.DataFrame({"c": served})).values[:, 0], places)


def test_typeset_numbers():
    assert learn(["\u22122.5", "\uff13\uff0e\uff15"]).values[:, 0].tolist() == [-2.5, 3.5]


def test_spaces_merge_levels_at_fit_and_case_does_not():
    with pytest.warns(UserWarning, match=r"kept apart: \['PM', 'pm'\]"):
        table = learn(["am ", "am", "am", "PM", "pm"])
    assert list(table.categories[0]) == ["PM", "am", "pm"]
    served = serve(table, pd.DataFrame({"c": ["AM", " pm", "Pm"]}))
    assert_array_equal(served.values[:, 0], [1, 2, np.nan])
    assert not served.missing.any()


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("levels", "served", "place", "expected"),
    [
        (["1", "2", "5+"], pa.array([1, None]), 1, [1, 2]),
        (["1", "2", "5+"], pa.array([1, None]).dictionary_encode(), 1, [1, 2]),
        ([False, True], pa.array(["False", None]), 1, ["False", "True"]),
        (["false", "true"], pa.array([False, None]), 1, [False, True]),
        (["a", "b"], pa.array([None, None]), 1, ["b", "b"]),
        (["a", "b"], pa.array([None, None], pa.string()), 1, ["b", "b"]),
        (["a", "b"], pa.array(["A", None]).dictionary_encode(), 1, ["A", "b"]),
        (["a", "b"], pa.array(["A", None]).dictionary_encode(), 0, ["A", "A"]),
    ],
)
def test_fills_take_the_batch_s_type(container, levels, served, place, expected):
    filled = fill(serve(learn(levels), CONTAINERS[container](pa.table({"c": served}))), place)
    assert pa.table(filled)["c"].to_pylist() == expected


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_level_that_the_batch_s_type_cannot_hold(container):
    X = CONTAINERS[container](pa.table({"c": [1, None]}))
    first, second = as_cells(fill(serve(learn(["1", "5+"]), X), 1))["c"]
    assert (float(first), second) == (1, "5+")


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "column",
    [
        pa.array([7, 3, None, 7], pa.int16()).dictionary_encode(),
        pa.DictionaryArray.from_arrays(pa.array([1, 0, None], pa.int8()), [True, False]),
        pa.DictionaryArray.from_arrays(pa.array([1, 0, None], pa.int8()), ["z", "a"], ordered=True),
        pa.array(["b", "a", None], pa.string_view()),
        pa.array([True, False, None]),
        pa.array([2**62 + 1, 2**62 + 2, None]),
        pa.array([datetime.date(1500, 1, 1), datetime.date(2020, 2, 29), None]),
        pa.array([1, 10**18 + 1, None], pa.timestamp("ns"))
        .take([1, 0, 2])
        .cast("timestamp[ms]", False),
        pa.array([*DAYS[[11, 0]].tz_localize("Europe/Oslo"), None]),
        pa.array([datetime.timedelta(hours=5), datetime.timedelta(days=-2), None]),
        pa.array(["2020-01-31T10:30:00Z", "2021-01-01T00:00:01Z", None]),
        pa.array(["2020/01/31", "2021/01/01", None]),
    ],
    ids=lambda column: str(column.type),
)
def test_a_fill_comes_back_as_the_cell_that_it_equals(container, column):
    X = CONTAINERS[container](pa.table({"^c$": column, "*": np.arange(len(column))}))
    table = Table.learn(X, None, np.nan)
    filled = fill(table, table.values[0, 0])
    assert type(filled) is type(X)
    assert filled.dtypes.equals(X.dtypes) if "pandas" in container else filled.schema == X.schema
    before, after = (as_cells(each)["^c$"].tolist() for each in (X, filled))
    assert after == [*before[:2], before[0], *before[3:]]


@pytest.mark.parametrize("container", ["pandas", "pandas on arrow", "arrow"])
def test_an_ordered_dictionary_keeps_its_order(container):
    column = pa.DictionaryArray.from_arrays([2, 0, None, 1], ["low", "mid", "high"], ordered=True)
    X = CONTAINERS[container](pa.table({"c": column}))
    for each in (X, fill(Table.learn(X, None, np.nan), 1)):
        table = Table.learn(each, None, np.nan)
        assert (list(table.categories[0]), table.ordered[0]) == (["low", "mid", "high"], True)


@pytest.mark.parametrize(
    "cells",
    [
        DAYS,
        DAYS.as_unit("s"),
        DAYS.tz_localize("Europe/Oslo"),
        DAYS.date,
        DAYS.astype(str),
        DAYS.to_period("D"),
        pd.period_range("2020-01", periods=12, freq="M"),
        DAYS - DAYS[0],
        (DAYS - DAYS[0]).astype(str),
    ],
)
@pytest.mark.parametrize("off", [-0.3, 0.3])
def test_times_are_rounded_to_their_own_step(cells, off):
    full = pd.Series(cells)
    gappy = full.mask(full.index == 10)
    filled = fill(learn(gappy), learn(full).values[10, 0] + off)["c"]
    assert filled.dtype == gappy.dtype
    assert filled.tolist() == full.tolist()


def test_a_date_is_the_same_in_any_form_but_its_zone_must_be_known():
    fitted, zoned = learn(DAYS), learn(DAYS.tz_localize("UTC"))
    for cells in (DAYS.date, DAYS.astype(str), DAYS.as_unit("s"), pd.Categorical(DAYS)):
        assert_array_equal(serve(fitted, pd.DataFrame({"c": cells})).values, fitted.values)
    tokyo = pd.DataFrame({"c": DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")})
    assert_array_equal(serve(zoned, tokyo).values, fitted.values)
    with pytest.raises(ValueError, match="without a time zone at fit"):
        serve(fitted, tokyo)
    with pytest.raises(ValueError, match="44197 cannot be read"):
        serve(fitted, pd.DataFrame({"c": [44197]}))
    assert (
        fill(serve(fitted, pd.DataFrame({"c": [np.nan]})), fitted.values[0, 0])["c"][0] == DAYS[0]
    )


@pytest.mark.parametrize(
    ("cells", "marker", "gaps"),
    [
        ([1e8, 99999999], 99999999, [False, True]),
        (np.int32([10**8, 99999999]), 99999999, [False, True]),
        (np.float32([5, 99999999]), 99999999, [False, True]),
        (np.float32([5, -99.9]).astype(float), -99.9, [False, True]),
        (["a", "-999", " -999.0"], -999, [False, True, True]),
        (["a", " ?"], "?", [False, True]),
        (["2020-01-01", "?"], "?", [False, True]),
    ],
)
def test_markers(cells, marker, gaps):
    assert learn(cells, marker).missing[:, 0].tolist() == gaps
