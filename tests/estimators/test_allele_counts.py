import numpy as np
import pandas as pd
import polars as pl
import pytest
from allele_support import ABO
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skbayes_latent import abo_by_rh, count_phenotypes, phenotype_percentages

SIGNS = {"+": "Rh+", " weak D": "Rh+", " neg": "Rh-", "": "(blank)"}


@pytest.fixture(scope="module")
def donors():
    rng = np.random.default_rng(0)
    choices = {"abo": ABO, "sign": list(SIGNS), "site": ["x", "y"]}
    table = pd.DataFrame({name: rng.choice(values, 500) for name, values in choices.items()})
    return table.assign(type=table["abo"] + table["sign"], rh=table["sign"].map(SIGNS))


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_percentages_match_scipy(level):
    counts = pd.DataFrame([[160, 80, 40, 120], [0, 0, 0, 0], [7, 0, 0, 0]], list("zyx"), ABO)
    table = phenotype_percentages(counts, level=level)
    assert list(table.index) == [(site, each) for site in "zx" for each in ABO]
    for (site, phenotype), row in table.iterrows():
        test = stats.binomtest(counts.loc[site, phenotype], counts.loc[site].sum())
        expected = [test.statistic, *test.proportion_ci(level, "wilson")]
        assert_allclose(row[["percent", "lower", "upper"]], 100 * np.array(expected), atol=1e-9)
        assert (row["count"], row["n"]) == (test.k, test.n)


def test_percentages_of_shares_need_the_sample_size():
    with pytest.raises(ValueError, match="sample_size"):
        phenotype_percentages([0.84, 0.16], locus="RhD")
    table = phenotype_percentages([0.84, 0.16], locus="RhD", sample_size=200)
    assert_allclose(table, phenotype_percentages([168, 32], locus="RhD"))


def test_abo_by_rh_is_the_cross_table(donors):
    expected = pd.crosstab(donors["abo"], donors["rh"]).loc[ABO, ["Rh+", "Rh-", "(blank)"]]
    tallies = donors["type"].value_counts()
    for table in (
        abo_by_rh([*donors["type"], None]),
        abo_by_rh(pl.Series(donors["type"].tolist())),
        abo_by_rh(tallies),
        abo_by_rh(list(tallies.index), sample_weight=tallies),
        abo_by_rh({name: f"{n / 5}%" for name, n in tallies.items()}, sample_size=500),
    ):
        assert table.to_dict("split") == expected.to_dict("split")


def test_abo_by_rh_by_population_adds_up_to_both_counts(donors):
    table = abo_by_rh(donors["type"], groups=donors["site"])
    abo, rh = (
        count_phenotypes(donors["type"], groups=donors["site"], locus=each)
        for each in ("ABO", "RhD")
    )
    for site in "xy":
        assert_array_equal(table.loc[site].sum(axis=1), abo.loc[site])
        assert_array_equal(table.loc[site].sum()[["Rh+", "Rh-"]], rh.loc[site])


def test_abo_by_rh_pools_named_columns_and_skips_subtotals():
    names = ["O+", "A+", "B+", "AB+", "O-", "A-", "B-", "AB-", "A"]
    rows = pd.DataFrame([[10, 20, 30, 40, 1, 2, 3, 4, 22]] * 2, columns=names)
    assert abo_by_rh(rows).to_dict("list") == {"Rh+": [40, 60, 80, 20], "Rh-": [4, 6, 8, 2]}
    with pytest.raises(ValueError, match="B Rh-"):
        abo_by_rh(rows.drop(columns="B-"))
    with pytest.raises(ValueError, match="sample_size"):
        abo_by_rh(rows.iloc[:, :8] / 110)
