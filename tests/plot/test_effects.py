import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import fit_regressor, normal_table

from skbayes_latent import plot, pool

ODD = r"$\nope{$ cost"


def pooled(estimates, **options):
    """A table whose standard errors are all 1."""
    return pool([estimates] * 2, np.ones((2, len(estimates))), **options)


def row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def drawn(ax):
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    return np.column_stack([ax.lines[1].get_xdata(), ends])


@pytest.mark.parametrize(("ratios", "scale", "line"), [(False, "linear", 0), (True, "log", 1)])
def test_forest_of_a_pooled_table(ax, ratios, scale, line):
    table = pooled({"Intercept": 9, ODD: 1, "b": -2}, level=0.9, exponentiate=ratios)
    assert plot.forest(table.drop("Intercept"), ax=ax) is ax
    assert_allclose(drawn(ax), table[["estimate", "lower", "upper"]][1:])
    assert (ax.get_xscale(), ax.lines[0].get_xdata()[0]) == (scale, line)
    assert row_labels(ax) == [ODD, "b"]
    assert "90%" in ax.get_xlabel()


def test_forest_of_a_summary(ax):
    table = fit_regressor(normal_table(40)).summary()
    assert_allclose(drawn(plot.forest(table, ax=ax)), table[["mean", "lower", "upper"]])
    with pytest.raises(ValueError, match="lower and upper"):
        plot.forest(table.drop(columns="upper"))


def test_an_endless_interval_is_still_drawn(ax):
    plot.forest(pool([0, 0], [1e9, 1e9], exponentiate=True), ax=ax)
    assert_allclose(drawn(ax), [[1, 1e-100, 1e100]])


def test_long_names_are_shortened_but_stay_distinct(ax):
    names = [f"Blood pressure at the {n} visit, seated, left arm" for n in ("first", "second")]
    assert len(row_labels(plot.forest(pooled({names[0]: 1}), ax=ax))[0]) < len(names[0])
    assert row_labels(plot.forest(pooled(dict.fromkeys(names, 1)), ax=ax)) == names
    assert row_labels(plot.forest(pooled({("high", "age"): 1}), ax=ax)) == ["high, age"]


def test_a_new_figure_grows_to_name_every_row():
    ax = plot.forest(pooled({f"term {i}": i for i in range(90)}))
    assert len(row_labels(ax)) == 90
    plt.close(ax.figure)


@pytest.mark.parametrize("ratios", [False, True])
def test_tipping_points_are_where_the_interval_meets_no_effect(ax, ratios):
    shifts = [0, -4, -20, -8, -12]
    tables = {s: pooled({"a": 0, ODD: 5 + s / 2}, exponentiate=ratios) for s in shifts}
    assert plot.tipping_point(tables, ODD, ax=ax) is ax
    assert_allclose(ax.lines[1].get_xydata(), [[s, tables[s].iloc[1, 0]] for s in sorted(shifts)])
    z = stats.norm.ppf(0.975)
    assert_allclose([line.get_xdata()[0] for line in ax.lines[2:]], [-10 - 2 * z, -10 + 2 * z])
    assert ax.get_legend().get_texts()[1].get_text().endswith("-13.9, -6.08")


def test_no_tipping_point_is_said(ax):
    plot.tipping_point({shift: pooled({"a": 9 + shift}) for shift in (0, -1)}, "a", ax=ax)
    assert "Same conclusion" in ax.get_legend().get_texts()[1].get_text()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([pooled({"a": 1})] * 2, "dict"),
        ({0: pooled({"a": 1})}, "two or more"),
        ({0: pooled({"a": 1}), "low": pooled({"a": 1})}, "numbers"),
        ({0: pooled({"a": 1}), 1: pooled({"b": 1})}, "shift 1 has no row 'a'"),
        ({0: pooled({"a": 1}), 1: pooled({"a": 1}, exponentiate=True)}, "exponentiated"),
    ],
)
def test_bad_tables_are_named(tables, message):
    with pytest.raises((TypeError, ValueError), match=message):
        plot.tipping_point(tables, "a")
