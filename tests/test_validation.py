import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from support import hide, mixed_frame

from skbayes_latent import BayesianImputer, check_imputation


def test_tells_predictable_columns_from_noise():
    noise = np.random.default_rng(7).normal(size=1000)
    frame = hide(mixed_frame(1000).assign(noise=noise), 0.1)
    before = frame.copy()
    report = check_imputation(frame, share=0.2, random_state=0)
    assert_frame_equal(frame, before)
    assert report["n_hidden"].sum() == pytest.approx(0.2 * frame.count().sum(), rel=0.05)
    assert report["unsupported"].max() < 0.05
    assert (report.loc[["size", "kind", "grade"], "error_ratio"] < 0.5).all()
    assert report.loc["noise", "error_ratio"] == pytest.approx(1, abs=0.08)
    assert report.loc["noise", "coverage"] == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 180))
    assert np.isnan(report.loc["kind", "coverage"])


def test_takes_an_imputer_a_marker_and_other_tables():
    frame = hide(mixed_frame()[["size", "weight"]]).assign(empty=np.nan)
    expected = check_imputation(frame, BayesianImputer(n_components=1), random_state=0)
    imputer = BayesianImputer(n_components=1, missing_values=-999, add_indicator=True)
    assert_frame_equal(
        check_imputation(pl.from_pandas(frame.fillna(-999)), imputer, random_state=0), expected
    )
    assert expected.loc["empty", "n_hidden"] == 0
    assert imputer.add_indicator


def test_a_complete_table_is_checked_with_scattered_cells():
    frame = mixed_frame(200)[["size", "kind"]].assign(name=[f"n{i}" for i in range(200)])
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((10 * frame["size"]).round(), "D")
    report = check_imputation(frame, BayesianImputer(n_components=1), random_state=0)
    assert report["n_hidden"].tolist() == [20, 20, 0, 20]
    assert report.loc["day", "error_ratio"] < 0.5
    assert report["unsupported"].isna().all()


def test_columns_that_go_missing_together_are_hidden_together():
    rng = np.random.default_rng(0)
    twins = rng.normal(size=(1000, 1)) + 0.1 * rng.normal(size=(1000, 2))
    twins[:300] = np.nan
    X = np.column_stack([twins, rng.normal(size=1000)])
    report = check_imputation(X, BayesianImputer(n_components=1), random_state=0)
    # Either twin would give the other away, but no real gap has that help.
    assert report["error_ratio"].between(0.9, 1.1).all()
    assert report["n_hidden"].tolist() == [70, 70, 100]


def test_says_which_fills_rest_on_no_rows_like_them():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(size=(2, 400))
    site = np.where(np.arange(400) < 100, "far", "near")
    frame = pd.DataFrame({"x": x, "site": site, "other": noise})
    first, second = (
        np.where(np.arange(400) % 2 == k, rng.normal(size=400), np.nan) for k in (0, 1)
    )
    imputer = BayesianImputer(n_components=1)
    for table, expected in [
        (frame.assign(y=np.where(x < 0.5, x + noise, np.nan)), 0.9),
        (frame.assign(y=np.where(site == "near", x + noise, np.nan)), 1),
        (frame.assign(y=first, z=second), 1),
    ]:
        report = check_imputation(table, imputer, random_state=0)
        assert report.loc["y", "unsupported"] == pytest.approx(expected, abs=0.06)


def test_share_is_checked():
    with pytest.raises(ValueError, match="share"):
        check_imputation(pd.DataFrame({"a": [1.0, 2.0]}), share=10)
