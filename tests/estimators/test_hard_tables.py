"""Tables that break other tools. Each runs on the imputer, the regressor and the classifier."""

import functools
import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support import (
    fit_classifier,
    fit_imputer,
    fit_regressor,
    hide,
    mixed_frame,
    normal_table,
    nrmse,
)

from skbayes_latent import BayesianImputer, BayesianMissingRegressor

pytestmark = pytest.mark.usefixtures("short_runs")


@pytest.fixture(params=[fit_imputer, fit_regressor, fit_classifier])
def fit(request):
    return request.param


def everything(model, X):
    return [model.transform(X), *model.imputation_interval(X), *model.sample_imputations(X, 8)]


@pytest.mark.parametrize("gaps_at_fit", [True, False])
def test_observed_cells_come_back_bit_for_bit_and_input_is_untouched(fit, gaps_at_fit):
    full = normal_table(80)
    X = hide(full)
    X[3] = np.nan
    X.flags.writeable = full.flags.writeable = False
    model = fit(X if gaps_at_fit else full)
    for result in everything(model, X):
        assert np.isfinite(result).all()
        assert_array_equal(result[~np.isnan(X)], X[~np.isnan(X)])
    for result in everything(model, full):
        assert_array_equal(result, full)
        assert not np.shares_memory(result, full)


@pytest.mark.parametrize("kind", [BayesianImputer, BayesianMissingRegressor])
def test_a_spreadsheet_s_blank_rows_change_nothing(kind):
    table = hide(np.exp(normal_table(120) / 200))
    padded = np.insert(table, [0, 60, *[120] * 500], np.nan, axis=0)
    clean, other = (kind(random_state=0).fit(each[:, 1:], each[:, 0]) for each in (table, padded))
    assert_allclose(other.transform(table[:, 1:]), clean.transform(table[:, 1:]), rtol=1e-9)


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_file_read_with_the_wrong_separator_is_refused(fit, separator):
    text = hide(mixed_frame(30)).to_csv(sep=separator, index=False)
    with pytest.raises(ValueError, match="separator"):
        fit(pd.read_csv(io.StringIO(text)))


def test_constant_and_nearly_empty_columns(fit):
    X = hide(np.column_stack([normal_table(80), np.full(80, 0.1), np.zeros((80, 2))]))
    X[:, 5:] = np.nan
    X[0, 5], X[:2, 6] = 7.0, [1.0, 3.0]
    # Two observed values cannot settle a coefficient, and a fit may say so.
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = fit(X, n_draws=40)
    assert {each.category for each in caught} == (
        set() if model.converged_ else {ConvergenceWarning}
    )
    for result in everything(model, X):
        assert np.isfinite(result).all()
        assert (result[:, 4] == 0.1).all()
        assert (result[:, 5] == 7.0).all()


@pytest.mark.parametrize("relation", ["duplicate", "total", "one-hot"])
def test_exact_relations_are_recovered(fit, relation):
    rng = np.random.default_rng(0)
    parts = rng.lognormal(size=(400, 3))
    block = {
        "duplicate": parts[:, [0, 0]],
        "total": np.column_stack([parts, parts.sum(axis=1)]),
        "one-hot": np.eye(4)[rng.integers(4, size=400)],
    }[relation]
    full = np.column_stack([block, rng.gamma(2, size=400)])
    X = hide(full, 0.15)
    determined = np.isnan(X[:, :-1]).sum(axis=1) == 1
    errors = (fit(X).transform(X) - full)[determined, :-1] / block.std(axis=0)
    assert np.abs(errors).max() < 0.05


@pytest.mark.parametrize("n_rows", [10, 300])
def test_a_line_extrapolates(fit, n_rows):
    model = fit(np.linspace(1, 10, n_rows)[:, None] * [1, 2])
    assert_allclose(
        model.transform([[33, np.nan], [np.nan, -20]]), [[33, 66], [-10, -20]], rtol=0.01
    )


def test_a_noisy_line_extrapolates(fit):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 500)
    model = fit(np.column_stack([x, 2 * x + rng.normal(size=500)]))
    assert model.transform([[33, np.nan]])[0, 1] == pytest.approx(66, rel=0.1)


def test_limits_and_whole_numbers_are_respected(fit):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(400, 1)) + 0.7 * rng.normal(size=(400, 7))
    columns = [np.exp(z[:, 1]), np.maximum(z[:, 2], 0), np.minimum(90 + 10 * z[:, 3], 100)]
    columns += [
        rng.poisson(np.exp(1 + z[:, 4] / 2)),
        np.clip(np.round(3 + z[:, 5]), 1, 5),
        z[:, 6] > 0,
    ]
    X = hide(np.column_stack([z[:, 0], *columns]))
    far = np.full((2, 7), np.nan)
    far[:, 0] = -30, 30
    mean, *others = everything(fit(X), np.vstack([X, far]))
    for result in (mean, *others):
        assert result[:, [1, 2, 4]].min() >= 0
        assert result[:, 3].max() <= 100
    for result in others:
        assert (result[:, 4] % 1 == 0).all()
        assert set(result[:, 5]) <= {1, 2, 3, 4, 5}
        assert set(result[:, 6]) <= {0, 1}


@pytest.mark.filterwarnings("ignore:Column 1 has 1 value")
@pytest.mark.parametrize("wild", [5e4, 1e12])
def test_one_wild_value_barely_moves_other_rows(fit, wild):
    X = hide(normal_table(300))
    spoiled = X.copy()
    spoiled[0, 1] = wild
    clean, moved = (fit(each).transform(each)[1:] for each in (X, spoiled))
    assert nrmse(moved, clean, X[1:]) < 0.07


def test_more_columns_than_rows(fit):
    rng = np.random.default_rng(0)
    full = rng.normal(size=(65, 4)) @ rng.normal(size=(4, 120)) + rng.normal(size=(65, 120))
    X = hide(full)
    baseline = nrmse(np.where(np.isnan(X), np.nanmean(X, axis=0), X), full, X)
    assert nrmse(fit(X).transform(X), full, X) < 0.65 * baseline


def test_a_strong_relation_survives_among_many_unrelated_columns(fit):
    full = np.random.default_rng(0).normal(size=(300, 60))
    full[:, 40] = full[:, 3] + full[:, 50] + 0.1 * full[:, 40]
    X = hide(full, 0.1)
    errors, gaps = fit(X).transform(X) - full, np.isnan(X)
    related = np.isin(range(60), [3, 40, 50])
    alone = gaps & related & (gaps[:, related].sum(axis=1, keepdims=True) == 1)
    assert errors[alone].std() < 0.16
    assert errors[gaps & ~related].std() < 1.03 * full[gaps & ~related].std()


def test_units_and_origin_change_nothing(fit):
    full = normal_table(200)
    X = hide(np.column_stack([full[:, :3], np.exp(full[:, 3] / 5) - 1e3]))  # Zero is no limit.
    units, origins = np.array([1.0, 1e-120, 1e100, 3.0]), np.array([1e10, 0, 0, -50.0])
    X[:, 0] = X[:, 0] + 1e10 - 1e10  # Rounded as the shift will round it.
    moved = X * units + origins
    for plain, other in zip(everything(fit(X), X), everything(fit(moved), moved), strict=True):
        back = (other - origins) / units
        assert_allclose(back / np.nanstd(X, axis=0), plain / np.nanstd(X, axis=0), atol=2e-3)


SAVED_AS = {
    "nullable": lambda frame: frame.astype({"a": "Float64", "b": "Int64"}),
    "pyarrow": lambda frame: frame.astype({"a": "double[pyarrow]", "b": "int64[pyarrow]"}),
    "pd.NA": lambda frame: frame.astype(object).where(frame.notna(), pd.NA),
    "None": lambda frame: frame.astype(object).where(frame.notna(), None),
    "text": lambda frame: frame.map(lambda cell: "" if np.isnan(cell) else f" {cell!r}"),
    "polars nulls": pl.from_pandas,
    "polars NaN": lambda frame: pl.DataFrame({name: frame[name].to_numpy() for name in frame}),
    "arrow table": pa.Table.from_pandas,
    "lists": lambda frame: frame.astype(object).where(frame.notna(), None).to_numpy().tolist(),
    "masked": lambda frame: np.ma.array(frame.fillna(-1).to_numpy(), mask=frame.isna().to_numpy()),
    "numpy text": lambda frame: frame.to_numpy().astype(str),
    "fortran": lambda frame: np.asfortranarray(frame.to_numpy()),
}


@functools.cache
def fitted_to_plain_frame(fit):
    full = normal_table(60)
    frame = hide(pd.DataFrame({"a": full[:, 0], "b": full[:, 1].round()}))
    return frame, fit(frame)


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_a_table_gives_the_same_fills(fit, form):
    frame, plain = fitted_to_plain_frame(fit)
    saved = SAVED_AS[form](frame)
    model = fit(saved)
    assert_array_equal(model.transform(saved), plain.transform(frame))
    drawn = model.sample_imputations(saved, 1)[0]
    assert isinstance(drawn, np.ndarray if form in ("lists", "masked") else type(saved))
    assert_array_equal(np.array(drawn, dtype=float), plain.sample_imputations(frame, 1)[0])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_draws_fit_a_small_integer_dtype(fit, convert):
    level = np.random.default_rng(0).permutation(256)
    frame = convert(
        hide(pd.DataFrame({"a": pd.array(level, "UInt8")})).assign(b=level + 9 * (level % 3))
    )
    for each in fit(frame).sample_imputations(frame, 8):
        assert each["a"].dtype == frame["a"].dtype
        assert np.abs(np.asarray(each["a"], dtype=float) - level).max() < 50


def test_float32_stays_float32(fit):
    X = hide(normal_table(60)).astype(np.float32)
    for table in (X, pd.DataFrame(X), pl.DataFrame(X)):
        assert {np.asarray(each).dtype for each in everything(fit(table), table)} == {X.dtype}


@pytest.mark.parametrize("text", ["object", "string", "category", "string[pyarrow]"])
def test_levels_come_back_valid_in_their_own_dtype(fit, text):
    full = mixed_frame().astype({"kind": text})
    frame = hide(full)
    model, before = fit(frame), frame.copy()
    filled, drawn = model.transform(frame), model.sample_imputations(frame, 1)[0]
    assert_frame_equal(frame, before)
    assert_frame_equal(drawn.mask(frame.isna()), frame)
    assert filled.dtypes.drop("count").equals(frame.dtypes.drop("count"))
    assert not (filled.isna() | drawn.isna()).any(axis=None)
    for name in ("kind", "grade", "large"):
        assert set(drawn[name]) == set(full[name])
        assert (filled[name] == full[name])[frame[name].isna()].mean() > 0.85
    lower, upper = model.imputation_interval(frame)
    assert (lower["grade"] <= upper["grade"]).all()
    assert lower["kind"].isna().equals(frame["kind"].isna())


@pytest.mark.parametrize("text", [pl.String, pl.Categorical, pl.Enum(["ant", "bee", "cow"])])
def test_polars_levels(fit, text):
    frame = pl.from_pandas(hide(mixed_frame())).with_columns(
        pl.col("kind").cast(pl.String).cast(text)
    )
    model = fit(frame)
    filled, drawn = model.transform(frame), model.sample_imputations(frame, 1)[0]
    assert drawn.schema == frame.schema
    assert filled.drop("count").schema == frame.drop("count").schema
    assert sum(filled.null_count().row(0)) == sum(drawn.null_count().row(0)) == 0
    unbounded = (
        0 if isinstance(text, pl.Enum) else frame["kind"].null_count()
    )  # Enums have an order.
    assert model.imputation_interval(frame)[0]["kind"].null_count() == unbounded
    alone = pl.DataFrame([dict.fromkeys(frame.columns) | {"size": 8.0}])
    assert model.transform(alone)["kind"].to_list() == ["bee"]


def test_an_unseen_level_passes_through_and_an_all_gap_column_is_filled(fit):
    frame = mixed_frame()
    model = fit(frame)
    new = frame.iloc[:2].assign(size=[np.nan, 8.0], kind=["dog", None], grade=np.nan, large=None)
    with pytest.warns(UserWarning, match="never saw.*1 in 1 row.*'kind', such as 'dog'") as caught:
        filled = model.transform(new)
    assert [each.filename for each in caught] == [__file__]
    assert filled["kind"].iloc[0] == "dog"
    assert not filled.isna().any(axis=None)
    assert set(filled["grade"]) <= {"low", "mid", "high"}


def test_hundreds_of_levels(fit):
    rng = np.random.default_rng(0)
    town = rng.integers(120, size=1500)
    price = 3 * rng.normal(size=120)[town] + rng.normal(size=1500)
    frame = pd.DataFrame({"town": [f"t{each}" for each in town], "price": price})
    frame.loc[:200, "price"], frame.loc[1470:, "town"] = np.nan, None
    filled = fit(frame).transform(frame)
    assert set(filled["town"]) <= set(frame["town"].dropna())
    assert np.std((filled["price"] - price)[:201]) < 1.3


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (pd.date_range("2020-01-01", periods=200).strftime("%d/%m/%Y"), "holds dates"),
        (pd.date_range("2020-01-01", periods=200).strftime("%d %b %Y"), "holds dates"),
        (["soon", *pd.date_range("2020-01-01", periods=199).astype(str)], "'soon' cannot be read"),
        (["2020-01-01", "2020-01-01 10:00Z"] * 100, "mixes dates with a time zone and"),
        (["?", *map(str, range(199))], "'\\?' is not one.*na_values"),
        (["1", "2", "3", "NA"] * 50, "'NA' is not one"),
        ([f"{i},5" for i in range(200)], "is not one.*decimal="),
        ([[1, 2]] * 200, "lists"),
        (np.full(200, 1j), "Complex"),
        ([np.inf, *range(199)], "infinity"),
    ],
)
def test_a_column_that_cannot_be_read_is_named(fit, cells, message):
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        fit(pd.DataFrame({"x": np.arange(200.0), "odd one": cells}))
    assert "'odd one'" in str(caught.value)


@pytest.mark.parametrize("labels", [[7, 3, 5, 1], [0, "b", 2.5, ("t", 1)], ["a b", "$x$", "", "é"]])
def test_labels_and_index_are_kept(fit, labels):
    frame = hide(pd.DataFrame(normal_table(40), index=["r", "s"] * 20, columns=labels))
    model = fit(frame)
    for result in everything(model, frame)[1:]:
        assert_frame_equal(result.mask(frame.isna().to_numpy()), frame)
    assert model.set_output(transform="pandas").transform(frame).index.equals(frame.index)


@pytest.mark.parametrize("library", [pd, pl])
def test_global_output(fit, library):
    frame = hide(mixed_frame())
    with sklearn.config_context(transform_output=library.__name__):
        filled = fit(frame).transform(frame)
    assert isinstance(filled, library.DataFrame)
    assert list(filled.columns) == list(frame)


def test_a_row_is_filled_the_same_alone_shuffled_and_with_any_n_jobs(fit):
    X = hide(normal_table(3000))
    model, parallel = fit(X[:500]), fit(X[:500], n_jobs=2)
    order = np.random.default_rng(0).permutation(len(X))
    for method in {"transform", "predict"} & set(dir(model)):
        call, expected = getattr(model, method), getattr(model, method)(X)
        assert_array_equal(call(X[order]), expected[order])
        assert_array_equal(np.concatenate([call(row[None]) for row in X[:20]]), expected[:20])
    if hasattr(model, "predict_proba"):  # A matrix product rounds by the size of its batch.
        alone = np.concatenate([model.predict_proba(row[None]) for row in X[:20]])
        assert_allclose(alone, parallel.predict_proba(X)[:20], rtol=1e-12)
    assert_array_equal(everything(parallel, X), everything(model, X))


@functools.cache
def fitted_to_four_columns(fit):
    return fit(normal_table(20))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (sparse.eye(20, 4, format="csr"), "[Ss]parse"),
        (pd.DataFrame(np.eye(4)).astype(pd.SparseDtype(float)), "Sparse"),
        (np.empty((0, 4)), "0 sample"),
        (pl.LazyFrame(np.eye(4)), "Collect it first"),
        (np.full((1, 4), 2**53 + 1), "9007199254740993 is too long"),
        (np.ones((5, 3)), "3 features"),
        ([[1, 2, 3, -np.inf]], "infinity"),
        ([[1, 2, 3, "four"]], "'four' is not one"),
    ],
)
def test_bad_new_rows_are_refused(fit, X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fitted_to_four_columns(fit).transform(X)


def test_stated_limits(fit):
    with pytest.raises(ValueError, match="at least one row"):
        fit(pd.DataFrame(columns=range(4)))
    with pytest.raises(ValueError, match="50,001 columns, and the limit is 50,000"):
        fit(np.zeros((5, 50_001)))
    with pytest.raises(ValueError, match="'id' has 5,001 levels, and the limit is 5,000"):
        fit(pd.DataFrame({"id": pd.Categorical(range(5001))}))
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        fit(pd.DataFrame(np.eye(9, 2), columns=["a", "a"]))
