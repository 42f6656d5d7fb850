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
    assert report["n_hidden"].equals((0.2 * frame.count()).round().astype(int))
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


def test_share_is_checked():
    with pytest.raises(ValueError, match="share"):
        check_imputation(pd.DataFrame({"a": [1.0, 2.0]}), share=10)
