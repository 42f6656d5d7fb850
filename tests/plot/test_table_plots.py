from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import fit_imputer, fit_regressor, hide, mixed_frame

from skbayes_latent import ABOAlleleBayes, check_imputation, plot

ODD = r"$\nope{$ cost"
FULL = mixed_frame(80).rename(columns={"size": ODD})
FRAME = hide(FULL)


@pytest.mark.parametrize("fit", [fit_imputer, fit_regressor])
def test_missing_cells_shows_each_interval_and_true_value(ax, fit):
    model, gaps = fit(FRAME), FRAME[ODD].isna()
    assert plot.missing_cells(model, FRAME, truth=FULL, columns=[ODD], ax=ax) is ax
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(np.sort(ends[:, 0]), np.sort(model.imputation_interval(FRAME)[0][ODD][gaps]))
    assert np.all((ends[:, 0] < ax.lines[0].get_xdata()) & (ax.lines[0].get_xdata() < ends[:, 1]))
    assert set(ax.lines[1].get_xdata()) == set(FULL[ODD][gaps])


def test_coefficients_and_traces_show_the_posterior(ax):
    model = fit_regressor(FRAME)
    assert plot.coefficients(model, ax=ax) is ax
    assert_allclose(ax.lines[1].get_xdata(), model.coef_)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(model.coef_names_)
    assert plot.traces(model, ODD, ax=ax) is ax
    assert_allclose(ax.lines[2].get_ydata(), model.posterior_["coef"][0, :, 0])
    assert plot.traces(model, ax=ax).get_ylabel() == model.summary()["ess"].idxmin()
    with pytest.raises(ValueError, match="one of"):
        plot.traces(model, "nope")


def test_traces_of_an_allele(ax):
    model = ABOAlleleBayes(random_state=0).fit([160, 80, 40, 120])
    assert_allclose(
        plot.traces(model, "B", ax=ax).lines[0].get_ydata(),
        model.posterior_["allele_freq"][0, :, 1],
    )


@pytest.mark.parametrize("column", [ODD, "kind"])
def test_observed_and_imputed_each_sum_to_one(ax, column):
    assert plot.observed_imputed(fit_imputer(FRAME), FRAME, column, ax=ax) is ax
    area = sum(bar.get_width() * bar.get_height() for bar in ax.patches)
    assert area == pytest.approx(2 if column == ODD else 2 * 0.4)


def test_imputation_check(ax):
    report = check_imputation(FRAME, random_state=0)
    assert plot.imputation_check(report, ax=ax) is ax
    assert ax.patches[0].get_width() == report["error_ratio"].iloc[0]


def test_traces_takes_an_estimators_own_trace(ax):
    noise = np.random.default_rng(0).normal(size=(10, 60))
    model = SimpleNamespace(trace_={"fixed": 0 * noise, "quick": noise, ODD: noise.cumsum(axis=1)})
    assert plot.traces(model, ax=ax).get_ylabel() == ODD
    assert_allclose([line.get_ydata() for line in ax.lines], model.trace_[ODD][:8])
    assert_allclose(plot.traces(model, "quick", ax=ax).lines[8].get_ydata(), noise[0])
    with pytest.raises(ValueError, match="no quantity"):
        plot.traces(SimpleNamespace(trace_={}))


def test_imputed_along_shows_each_row_once(ax):
    model, gaps = fit_imputer(FRAME), FRAME[ODD].isna()
    assert plot.imputed_along(model, FRAME, ODD, "weight", ax=ax) is ax
    completed = model.sample_imputations(FRAME, 1)[0][["weight", ODD]]
    for line, rows in zip(ax.lines, (~gaps, gaps), strict=True):
        assert_allclose(sorted(line.get_xydata().tolist()), sorted(completed[rows].values.tolist()))
    with pytest.raises(ValueError, match="another column"):
        plot.imputed_along(model, FRAME, ODD, 0)
    with pytest.raises(ValueError, match="both observed values and gaps"):
        plot.imputed_along(model, FULL, ODD, "weight")


def test_imputed_along_places_levels_and_thins_a_long_table(ax):
    frame = FRAME[[ODD, "kind"]]
    long = pl.concat([pl.from_pandas(frame)] * 50)
    plot.imputed_along(fit_imputer(frame), long, "kind", ODD, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["ant", "bee", "cow"]
    assert [len(line.get_xdata()) for line in ax.lines] == [2000, long["kind"].null_count()]
    sizes, kinds = ax.lines[0].get_data()
    assert_allclose([sizes[kinds.round() == k].mean() for k in range(3)], [0, 8, 4], atol=1)
