import io

import numpy as np
import pandas as pd
import pytest
from allele_support import ABO, WORKED
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from skbayes_latent import ABOAlleleBayes, ABOAlleleEM, AlleleEM, Locus, plot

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


def test_refusals(ax):
    with pytest.raises(ValueError, match="three alleles"):
        plot.population_simplex(AlleleEM(locus="RhD").population_table([[3, 1]]), ax=ax)
    with pytest.raises(ValueError, match="fitted Bayesian"):
        plot.posterior_simplex(ABOAlleleEM().fit(WORKED), ax=ax)
