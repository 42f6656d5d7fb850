"""Derived columns, and the shift that comes before them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from support import fit_imputer, hide

BMI = {"bmi": "weight / height**2"}


def people(n=150):
    rng = np.random.default_rng(0)
    height, bmi = rng.normal(1.7, 0.1, n), rng.lognormal(3.2, 0.15, n)
    weight = bmi * height**2
    frame = pd.DataFrame({"height": height, "weight": weight, "bmi": weight / height**2})
    return frame.assign(pressure=4 * bmi + rng.normal(size=n))


def completions(frame, derived, **options):
    model = fit_imputer(frame, derived=derived, n_components=1, **options)
    filled = model.set_output(transform="pandas").transform(frame)
    results = [filled, *model.sample_imputations(frame, 2)]
    for result in results:
        assert not result.isna().any(axis=None)
        assert_frame_equal(result.mask(frame.isna()), frame, check_exact=True, check_dtype=False)
    return model, results


def test_every_pattern_agrees_and_a_determined_part_is_recovered():
    full = people()
    frame = hide(full, 0.3)
    model, results = completions(frame, BMI)
    determined = frame.iloc[:, :3].isna().sum(axis=1) == 1
    lower, upper = model.imputation_interval(frame[:40])
    for result in results:
        assert_allclose(result["bmi"], result.eval(BMI["bmi"]), rtol=1e-13)
        assert_allclose(result[determined].iloc[:, :3], full[determined].iloc[:, :3], rtol=1e-12)
    assert_allclose(lower["height"][determined], upper["height"][determined], rtol=1e-12)
    assert ((lower - 1e-9 <= full[:40]) & (full[:40] <= upper + 1e-9)).mean(axis=None) > 0.95
    stored = pickle.dumps(model)
    assert stored.count(b"skbayes_latent") == 1
    assert_frame_equal(pickle.loads(stored).transform(frame[7:8]), results[0][7:8])


def test_an_empty_derived_column_is_computed_and_informs_other_fills():
    full = people()
    frame = full.assign(bmi=np.nan, pressure=hide(full["pressure"].to_numpy()))
    filled = completions(frame, BMI)[1][0]
    assert_allclose(filled["bmi"], full["bmi"])
    assert (filled["pressure"] - full["pressure"])[frame["pressure"].isna()].std() < 1.5


def test_chains_flags_and_odd_names():
    full = people().rename(columns={"weight": "weight (kg)", "height": "log"})
    derived = {"obese": "size > log(28)", "size": "log(bmi)", "bmi": "`weight (kg)` / log**2"}
    full = full.assign(size=np.log(full["bmi"]), obese=pd.array(full["bmi"] > 28, "boolean"))
    for result in completions(hide(full, 0.4), derived)[1]:
        assert_allclose(result["bmi"], result["weight (kg)"] / result["log"] ** 2, rtol=1e-12)
        assert_allclose(result["size"], np.log(result["bmi"]), rtol=1e-12)
        assert (result["obese"] == (result["size"] > np.log(28))).all()


def test_counts_stay_whole_and_never_negative():
    parts = np.random.default_rng(0).poisson([1, 3, 0.3], (150, 3))
    frame = hide(pd.DataFrame(parts, columns=list("abc")).eval("total = a + b + c"), 0.35)
    for drawn in completions(frame.astype("Int64"), {"total": "a + b + c"})[1][1:]:
        assert (drawn.dtypes == "Int64").all()
        assert (drawn >= 0).all(axis=None)
        assert (drawn["total"] == drawn["a"] + drawn["b"] + drawn["c"]).all()


def test_two_expressions_that_share_their_parts():
    full = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
    derived = {"sum": "a + b", "gap": "a - 2 * b"}
    full = full.assign(**{name: full.eval(text) for name, text in derived.items()})
    frame = full.copy()
    frame.loc[:9, ["a", "b"]] = np.nan
    for result in completions(frame, derived)[1]:
        assert_allclose(result, full, atol=1e-10)


def test_dates_and_levels_as_parts():
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(300, size=80), "D")
    stay = pd.to_timedelta(rng.integers(1, 30, size=80), "D")
    full = pd.DataFrame({"start": start, "end": start + stay, "stay": stay})
    full = full.assign(ward=["day", "night"] * 40, cost=stay.days * np.tile([1.0, 3.0], 40))
    derived = {"stay": "end - start", "cost": "stay.dt.days * (1 + 2 * (ward == 'night'))"}
    frame = full.mask(rng.integers(8, size=(80, 1)) == np.arange(5))
    for result in completions(frame, derived)[1]:
        assert_frame_equal(result, full)


def test_arrays_and_polars():
    frame = hide(people(60))
    expected = fit_imputer(frame, derived=BMI, n_components=1).transform(frame)
    for X, derived in [(frame.to_numpy(), {2: "x1 / x0**2"}), (pl.from_pandas(frame), BMI)]:
        assert_allclose(fit_imputer(X, derived=derived, n_components=1).transform(X), expected)


def test_what_cannot_agree_is_said():
    frame = people(60)
    with pytest.warns(UserWarning, match="'bmi' is far from"):
        fit_imputer(frame.assign(height=100 * frame["height"]), derived=BMI, n_components=1)
    model = fit_imputer(frame.round(1), derived=BMI, n_components=1)
    with pytest.warns(UserWarning, match="cannot be made to equal.*1 filled row"):
        assert np.isfinite(model.transform(frame[:1].assign(height=np.nan, bmi=-1))).all()


@pytest.mark.parametrize(
    ("derived", "message"),
    [
        ({"BMI": "weight"}, "'BMI', which is no column.*Add the column"),
        ({"bmi": "wieght / height"}, "'wieght', which is no column"),
        ({"bmi": "weight / height^2"}, r"power with \*\*"),
        ({"bmi": "weight /"}, "cannot be computed"),
        ({"bmi": "weight", "weight": "2 * bmi"}, "circle"),
        ({"bmi": "weight - weight.mean()"}, "own row alone"),
        ({"bmi": "2"}, "from no column"),
        ({"bmi": "pressure"}, "carried along"),
        (["bmi"], "dict of expressions"),
    ],
)
def test_errors(derived, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_imputer(people(20), derived=derived, passthrough=["pressure"])


def test_shift_moves_drawn_gaps_before_derived_columns():
    frame = hide(people().drop(columns="bmi")).eval("bmi = weight / height**2")
    frame["day"] = hide(pd.DataFrame({"day": pd.date_range("2020", periods=150)}))
    model, gaps = fit_imputer(frame, derived=BMI, n_components=1), frame.isna()
    shift = {"weight": -5, "pressure": frame.index % 2, "day": pd.Timedelta(days=7)}
    plain, moved = (model.sample_imputations(frame, 2, shift=each)[1] for each in (None, shift))
    assert_allclose(moved["weight"] - plain["weight"], -5 * gaps["weight"])
    assert_allclose(moved["pressure"] - plain["pressure"], frame.index % 2 * gaps["pressure"])
    assert_array_equal((moved["day"] - plain["day"]).dt.days, 7 * gaps["day"])
    assert_array_equal(moved["height"], plain["height"])
    assert_allclose(moved["bmi"], moved.eval(BMI["bmi"]), rtol=1e-13)
    for bad, message in [
        ({"bmi": 1}, "Shift its parts"),
        ({"age": 1}, "no column"),
        ({"day": 1}, "a duration"),
        ({"weight": np.nan}, "finite"),
        ({"weight": [1, 2]}, "each of the 150 rows"),
        ({"weight": frame["height"][::-1]}, "same index"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.sample_imputations(frame, shift=bad)
