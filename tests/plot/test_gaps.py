import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from skbayes_latent import plot

ODD = r"$\nope{$ cost"
FRAME = pd.DataFrame(
    {
        "day": pd.date_range("2020-01-01", periods=7),
        "kind": ["a", "b", "a", " ", None, "a", None],
        ODD: [1, np.nan, 1, np.nan, np.nan, 1, np.nan],
        "id": range(7),
    }
)


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pd.DataFrame.convert_dtypes])
def test_each_pattern_is_counted(ax, convert):
    assert plot.gap_pattern(convert(FRAME), ax=ax) is ax
    assert texts(ax.get_yticklabels()) == [ODD, "kind", "(2 complete columns)"]
    assert texts(ax.get_xticklabels()) == ["3", "3", "1"]
    assert_allclose(ax.collections[0].get_array(), [[0, 1, 1], [0, 1, 0], [0, 0, 0]])
    assert texts(ax.child_axes[0].get_yticklabels()) == ["4 (57%)", "3 (43%)", "0 (0%)"]


def test_rare_patterns_share_a_stripe(ax):
    plot.gap_pattern(FRAME, max_patterns=1, ax=ax)
    assert texts(ax.get_xticklabels()) == ["3", "4 other"]
    assert_allclose(ax.collections[0].get_array(), [[0, 1], [0, 0.75], [0, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_wide_array_with_a_marker(ax, dtype):
    rng = np.random.default_rng(0)
    gaps = (rng.random((3, 70)) < 0.9)[np.repeat([0, 1, 2], [20, 50, 30])]
    plot.gap_pattern(np.where(gaps, -99.9, 1).astype(dtype), missing_values=-99.9, ax=ax)
    assert texts(ax.get_xticklabels()) == ["50", "30", "20"]
    assert_allclose(ax.collections[0].get_array().sum(axis=0), gaps[[20, 70, 0]].sum(axis=1))


def test_a_table_without_gaps(ax):
    plot.gap_pattern(np.ones((5, 1)), ax=ax)
    assert texts([*ax.get_yticklabels(), *ax.get_xticklabels()]) == ["0", "5"]
