import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import fit_imputer, fit_regressor, hide, mixed_frame

from skbayes_latent import ABOAlleleBayes, check_imputation, plot

ODD = r"$\nope{$ cost"
FULL = mixed_frame(80).rename(columns={"size": ODD})
FRAME = hide(FULL)


@pytest.fixture
def ax():
    figure, axes = plt.subplots()
    yield axes
    figure.canvas.draw()  # Fails if a name was taken for mathematics.
    plt.close(figure)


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
