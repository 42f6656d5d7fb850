import io

import numpy as np
import pandas as pd
import pytest
from allele_support import ABO, WORKED
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from skbayes_latent import ABOAlleleBayes, ABOAlleleEM, AlleleEM, Locus, phenotype_percentages, plot

NOT_MATH = "$\\nosuchcommand$"


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.savefig(io.BytesIO(), format="svg")


def test_em_path(ax):
    model = AlleleEM(locus=Locus.from_dominance(NOT_MATH, "_b")).fit([3, 1])
    assert plot.em_path(model, ax=ax) is ax
    assert_allclose([line.get_ydata() for line in ax.lines], model.history_.T)
    assert [text.get_text()[:2] for text in ax.get_legend().get_texts()] == ["$\\", "_b"]


def test_observed_expected(ax):
    model = AlleleEM(locus=Locus.from_dominance(NOT_MATH, "b")).fit([3, 1])
    assert plot.observed_expected(model, ax=ax) is ax
    assert_allclose([bar.get_height() for bar in ax.patches], [3, 1, 3, 1])


def test_posterior_simplex(ax):
    model = ABOAlleleBayes(n_walkers=50, n_draws=20, random_state=0).fit(WORKED)
    assert plot.posterior_simplex(model, ax=ax) is ax
    _, b, o = model.allele_freq_
    assert_allclose(ax.collections[0].get_offsets().mean(axis=0), [b + o / 2, o * np.sqrt(3) / 2])


@pytest.mark.parametrize("model", [ABOAlleleEM(), ABOAlleleBayes()])
def test_population_simplex(ax, model):
    counts = pd.DataFrame(10**6 * np.eye(4)[[0, 1, 3]], [NOT_MATH, "b", "b"], ABO)
    assert plot.population_simplex(model.population_table(counts), ax=ax) is ax
    corners = [[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]]
    assert_allclose(ax.collections[0].get_offsets(), corners, atol=1e-3)
    assert NOT_MATH in [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("model", [ABOAlleleEM(), ABOAlleleBayes()])
@pytest.mark.parametrize("counts", [WORKED, [3, 0, 0, 2], [10, 10, 20, 0]])
def test_the_shaded_region_is_where_all_three_intervals_hold(ax, model, counts):
    table = model.population_table([counts], level=0.9)
    plot.population_simplex(table, zoom=False, ax=ax)
    freq = np.random.default_rng(0).dirichlet(np.ones(3), 5000)
    inside = ((freq > table["lower"].to_numpy()) & (freq < table["upper"].to_numpy())).all(axis=1)
    points = freq @ [[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]]
    assert inside.sum() > 10
    assert (ax.collections[1].get_paths()[0].contains_points(points) == inside).all()
    assert "90% interval" in ax.get_legend().get_texts()[0].get_text()


def test_the_regions_can_be_left_out(ax):
    plot.population_simplex(ABOAlleleEM().population_table([WORKED]), intervals=False, ax=ax)
    assert len(ax.collections) == 1


@pytest.mark.parametrize("centre", ["estimate", "percent"])
def test_population_intervals_in_any_order_of_rows(ax, centre):
    locus = Locus.from_dominance(NOT_MATH, "_b", "c", "d")
    counts = pd.DataFrame([[9, 5, 7, 30], [2, 8, 1, 3]], [NOT_MATH, "x"], locus.phenotypes)
    table = AlleleEM(locus=locus).population_table(counts)
    if centre == "percent":
        table = phenotype_percentages(counts, locus=locus)
    assert plot.population_intervals(table.sort_values(centre), ax=ax) is ax
    names = [text.get_text() for text in ax.get_yticklabels()]
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert (sorted(names), sorted(labels)) == ([NOT_MATH, "x"], sorted(locus.alleles))
    for label, dots, bars in zip(labels, ax.lines, ax.collections, strict=True):
        expected = table.xs(label, level=1).loc[names]
        assert_allclose(dots.get_xdata(), expected[centre])
        assert_allclose(np.array(bars.get_segments())[..., 0], expected[["lower", "upper"]])


def test_refusals(ax):
    with pytest.raises(ValueError, match="three alleles"):
        plot.population_simplex(AlleleEM(locus="RhD").population_table([[3, 1]]), ax=ax)
    with pytest.raises(ValueError, match="fitted Bayesian"):
        plot.posterior_simplex(ABOAlleleEM().fit(WORKED), ax=ax)
