import copy
import io
from collections import Counter

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from allele_support import ABO, WORKED, WORKED_ESTIMATE, quick
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skbayes_latent import ABOAlleleBayes, ABOAlleleEM, AlleleEM, Locus, count_phenotypes

PEOPLE = np.repeat(ABO, WORKED).tolist()
WITH_RH = "O+,A+,B+,AB+,O-,A\u2212,B-,AB\u2212\n100,130,70,35,20,30,10,5"


def csv(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


FORMS = {
    "flat list": WORKED,
    "flat array": np.array(WORKED, dtype=np.uint8),
    "rows": np.array([[100, 30, 40, 20], [60, 50, 0, 100]]),
    "unnamed frame": pd.DataFrame([WORKED]),
    "unnamed polars": pl.DataFrame(np.array([WORKED])),
    "mapping": {"o": 120, "AB": 40, "A+": 100, "A-": 60, "b": 80, "total": 400, "site": "x"},
    "mapping of columns": {"O": [100, 20], "A": [60, 100], "B": [40, 40], "AB": [0, 40]},
    "counter": Counter([*PEOPLE, None]),
    "value_counts": pd.Series([*PEOPLE, None]).value_counts(dropna=False),
    "frame value_counts": pd.DataFrame({"type": PEOPLE}).value_counts(),
    "counts down a column": csv("type,n\nO,120\nA,160\nB,80\nAB,40\nTotal,400", index_col=0),
    "other columns": csv("country,o,Total,ab, B ,a\nx,120,400,40,80,160"),
    "zero for O": pd.DataFrame([WORKED], columns=["A", "B", "AB", 0]),
    "decorated names": csv("Type A,n_B,AB (n),count_O\n160,80,40,120"),
    "counts and percentages": csv("A,A %,B,B %,AB,AB %,O,O %\n160,40,80,20,40,10,120,30"),
    "percentages in brackets": csv("A,B,AB,O\n160 (40.0%),80 (20),40 (10%),120 (30%)"),
    "rh columns": csv(WITH_RH),
    "polars counts": pl.read_csv(io.StringIO(WITH_RH)),
    "nullable counts": csv("A,B,AB,O\n160,80,40,120\n,,,", dtype="Int64"),
    "total row": csv("site,A,B,AB,O\nx,100,30,40,20\ny,60,50,0,100\nTotal,160,80,40,120\nnote,,,,"),
    "unlabelled sum": csv("site,A,B,AB,O\nx,100,30,40,20\ny,60,50,0,100\nSumme,160,80,40,120"),
    "list": [*PEOPLE, None, np.nan, ""],
    "array of labels": np.array(PEOPLE)[:, None],
    "series": pd.Series([*PEOPLE, pd.NA], dtype="string[pyarrow]"),
    "named people": pd.Series(PEOPLE, index=[f"A{i}" for i in range(400)]).replace("O", "0+"),
    "categories": pd.Series(pd.Categorical([*PEOPLE, None], [*ABO, "unused"])),
    "one column": pd.DataFrame({"type": PEOPLE}),
    "polars series": pl.Series([*PEOPLE, None], dtype=pl.Categorical),
    "polars column": pl.DataFrame({"type": [*PEOPLE, None]}),
}
VIEWS = pa.array([*PEOPLE, None], pa.string_view())
SHUFFLED = {"O": [100, None, 20], "AB": [0, None, 40], "B": [40, None, 40], "A": [60, None, 100]}
CODED = pa.table({name: pa.array(cells).dictionary_encode() for name, cells in SHUFFLED.items()})
BACKENDS = {
    "a name like a pattern": pl.DataFrame({"^a$": [*PEOPLE, None]}),
    "a star": pl.Series("*", [*PEOPLE, None]),
    "patterns beside counts": pl.DataFrame({"*": list("xyz"), "^A$": [1, 2, 3], **SHUFFLED}),
    "string_view": pa.table({"type": VIEWS}),
    "string_view in pandas": pd.Series(pd.arrays.ArrowExtensionArray(VIEWS)),
    "dictionary of string_view": VIEWS.dictionary_encode(),
    "two dictionaries": pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (PEOPLE[:200], [None, *PEOPLE[200:]])]
    ),
    "dictionaries with gaps": CODED,
    "dictionaries in pandas": CODED.to_pandas(types_mapper=pd.ArrowDtype),
    "record batch": pa.record_batch(SHUFFLED),
}


@pytest.mark.parametrize("X", BACKENDS.values(), ids=BACKENDS)
def test_polars_and_arrow_are_read_by_name_and_value(X):
    model = ABOAlleleEM().set_output(transform="pandas").fit(X)
    assert_array_equal(model.counts_, WORKED)
    assert model.transform(X).shape == (len(X), 3)


def test_weights_and_groups_may_be_arrow_dictionaries_with_gaps():
    weights, groups = (pa.array(each).dictionary_encode() for each in ([3, 2, 1], [7, None, 8]))
    table = count_phenotypes(["A", "B", "O"], groups=pa.table({"g": groups}), sample_weight=weights)
    assert list(table.sum(axis=1).items()) == [(7, 3), (8, 1), ("(blank)", 2)]
    with pytest.raises(ValueError, match="sample_weight is blank in row 1"):
        count_phenotypes(["A", "B", "O"], sample_weight=pa.chunked_array([groups]))


def test_lazy_frames_are_told_to_collect():
    for X in (pl.LazyFrame(SHUFFLED), dd.from_pandas(pd.DataFrame(SHUFFLED), npartitions=1)):
        with pytest.raises(TypeError, match="Collect it first"):
            ABOAlleleEM().fit(X)


@pytest.mark.parametrize("X", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_counts_and_is_left_alone(X):
    before = copy.deepcopy(X)
    model = ABOAlleleEM()
    shares = model.set_output(transform="pandas").fit_transform(X)
    assert_array_equal(model.counts_, WORKED)
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(np.array(X, dtype=object).astype(str), np.array(before, object).astype(str))


@quick
@given(st.lists(st.integers(0, 30), min_size=4, max_size=4).filter(any), st.permutations(ABO))
def test_labels_counts_and_reordered_columns_agree(counts, order):
    expected = ABOAlleleEM().fit(counts).allele_freq_
    for X in (np.repeat(ABO, counts), pd.DataFrame([counts], columns=ABO)[order]):
        assert_array_equal(ABOAlleleEM().fit(X).allele_freq_, expected)
    assert_array_equal(ABOAlleleEM().fit(ABO, sample_weight=counts).allele_freq_, expected)


def test_rh_columns_serve_both_loci():
    assert_array_equal(AlleleEM(locus="RhD").fit(csv(WITH_RH)).counts_, [335, 65])


def test_phenotypes_named_by_numbers():
    model = AlleleEM(locus=Locus({"a/a": "0", "a/b": "1", "b/b": "2"}))
    assert_array_equal(model.fit([2, 2, 1, 0]).counts_, [1, 1, 2])
    assert_array_equal(model.fit([[2, 2, 1]]).counts_, [2, 2, 1])
    with pytest.raises(ValueError, match="counts or people"):
        model.fit([2, 2, 1])


def test_thousands_separators():
    X = {"A": "1,600,000", "B": "800 000", "AB": "400'000", "O": "1.200.000"}
    assert_array_equal(ABOAlleleEM().fit(X).counts_, 10_000 * np.array(WORKED))


@pytest.mark.parametrize(
    ("X", "weights"),
    [
        ([0.4, 0.2, 0.1, 0.3], None),
        (csv("A,B,AB,O\n40%,20 %,10.0%,30%"), None),
        (csv("A;B;AB;O\n40,0%;20,0%;10,0%;30,0%", sep=";"), None),
        (csv("A (%),B (%),AB (%),O (%)\n40,20,10,30"), None),
        ({"A": "40%", "B": "20%", "AB": "10%", "O": "30%"}, None),
        (pd.Series(PEOPLE).value_counts(normalize=True), None),
        (ABO, ["40%", "20%", "10%", "30%"]),
        (ABO, [0.4, 0.2, 0.1, 0.3]),
    ],
)
def test_shares_give_estimates_and_the_rest_needs_a_sample_size(X, weights):
    model = ABOAlleleEM().fit(X, sample_weight=weights)
    assert_allclose(model.allele_freq_, WORKED_ESTIMATE, atol=1e-6)
    assert not hasattr(model, "standard_errors_")
    for ask in (model.summary, model.hwe_test, lambda: model.standard_errors_):
        with pytest.raises(ValueError, match="sample_size"):
            ask()
    with pytest.raises(ValueError, match="sample_size"):
        ABOAlleleBayes().fit(X, sample_weight=weights)
    assert_allclose(model.fit(X, sample_size=400, sample_weight=weights).counts_, WORKED)


def test_each_row_has_its_own_sample_size():
    X = csv('site,people,A,B,AB,O\nx,"1,000",40.5,19.5,10,30\ny,200,25,25,0,50')
    model = ABOAlleleEM()
    assert_allclose(model.fit(X, sample_size="people").counts_, [455, 245, 100, 400])
    table = model.population_table(X, sample_size=[1000, 200])
    assert table["n"].xs("A", level="allele").to_dict() == {"x": 1000, "y": 200}
    for method in (model.population_table, model.homogeneity_test):
        with pytest.raises(ValueError, match="sample_size"):
            method(X)


def test_a_total_row_is_not_tested_against_its_parts():
    model = ABOAlleleEM()
    assert model.homogeneity_test(FORMS["total row"]) == model.homogeneity_test(FORMS["rows"])


def test_subtotals_are_dropped_and_a_scaled_copy_is_not():
    subtotals = csv("site,A,B,AB,O\n1st,4,3,2,1\nSubtotal,4,3,2,1\n2nd,1,1,1,1\n TOTAL:,5,4,3,2")
    assert_array_equal(ABOAlleleEM().fit(subtotals).counts_, [5, 4, 3, 2])
    scaled = pd.DataFrame(np.outer([1, 2, 3], WORKED), list("xyz"), ABO)
    assert ABOAlleleEM().homogeneity_test(scaled) == pytest.approx((0, 4, 1), abs=1e-8)


def test_blanks_get_the_populations_answer():
    model = ABOAlleleEM().fit(WORKED)
    for X in ([None], [np.nan], [" "], pl.Series([None], dtype=pl.String), [[0, 0, 0, 0]]):
        assert_allclose(model.transform(X), [model.allele_freq_])
        assert_allclose(model.predict_proba(X), [model.genotype_freq_])
    assert_array_equal(model.transform(pd.Series([0, 0, 0, 0])), [[0, 0, 1]] * 4)


def test_count_phenotypes_by_group():
    table = count_phenotypes(
        pl.Series(["a", "O", "B-", None, "AB", "A"]),
        groups=pd.Series(["West", "East", " west.", "North", None, "East"], name="site"),
        sample_weight=[2, 1, 3, None, 1, 5],
    )
    assert table.index.name == "site"
    assert table.T.to_dict("list") == {
        "West": [2, 3, 0, 0],
        "East": [5, 0, 0, 1],
        "(blank)": [0, 0, 1, 0],
    }
    assert list(table.index) == ["West", "East", "(blank)"]


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([5, -1, 2, 3], {}, "Negative"),
        ([5, np.inf, 2, 3], {}, "finite"),
        ([5, 1e13, 2, 3], {}, "at most 1e"),
        ([0, 0, 0, 0], {}, "nobody"),
        ([None, ""], {}, "nobody"),
        ({}, {}, "nobody"),
        ([], {}, "no rows"),
        (np.empty((0, 4)), {}, "no rows"),
        ("A", {}, "got a str"),
        ([1, 2, 3], {}, "4 counts in the order"),
        (np.ones((2, 5)), {}, "need 4 columns"),
        (sparse.csr_array([WORKED]), {}, "Sparse"),
        (pd.Series([1, 2, 2, 3, 4]).value_counts(), {}, "'2' \\(2\\)"),
        ({"A": 1, "C": 2}, {}, "'C'"),
        (csv("A,B,O\n1,2,3"), {}, "phenotype AB"),
        (csv("id,type\n1,A"), {}, "only their phenotype column"),
        (csv("A,B,AB,O\n1,2,,3"), {}, "'AB' is blank"),
        (csv("A,B,AB,O\n1,2,few,3"), {}, "'few'"),
        (csv("A,B,AB,O,A\n1,2,3,4,5"), {}, "overlap"),
        (csv("A,A+,B,AB,O\n1,2,3,4,5"), {}, "overlap"),
        (csv(WITH_RH.replace("AB\u2212", "AB?")), {}, "AB Rh-"),
        (csv("A,B,AB,O\n1.602,803,401,1.204"), {}, "thousands"),
        (csv("A,B,AB,O\n4%,20%,10%,30%"), {}, "add up to"),
        (WORKED, {"sample_size": 12.345}, "whole number"),
        (WORKED, {"sample_size": ["12.000"]}, "thousands or decimals"),
        (WORKED, {"sample_size": 0}, "at least 1"),
        (WORKED, {"sample_size": [1, 2]}, "2 values for 1 rows"),
        (WORKED, {"sample_size": "n"}, "'n' is not among"),
        (ABO, {"sample_weight": [1, 2, np.nan, 4]}, "blank in row 2"),
        (ABO, {"sample_weight": [1, 2, -3, 4]}, "Negative"),
    ],
)
def test_errors_name_the_cause(X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ABOAlleleEM().fit(X, **options)


@pytest.mark.parametrize(
    ("south", "mid", "said"),
    [
        ("24.2,11,1,55", "24.2,13,5,50", ["'South' (sum 91.2)", "'Mid' (sum 92.2)"]),
        ("24,11,1,55", "24,13,5,50", ["'South' (sum 91)", "'Mid' (sum 92)"]),
        ("24.1,11.1,1.1,55.1", "4.1,3.1,5.1,5.1", ["'South' (sum 91.4)", "'Mid' (sum 17.4)"]),
        ("24,,1,55", "24,13,5,", ["'South' ('B' is blank; the rest sum to 80)", "'Mid' ('O' is"]),
        ("24,few,1,55", "-2,13,5,50", ["'South' ('B' is 'few'", "Negative", "'Mid' ('A' is '-2"]),
    ],
)
def test_every_bad_population_is_named(south, mid, said):
    good = "40.1,20.1,9.9,29.9"
    X = csv(f"site,A,B,AB,O\nNorth,{good}\nSouth,{south}\nWest,{good}\nMid,{mid}")
    for table in (
        X,
        X.set_index("site"),
        pl.DataFrame(X.astype("string").fillna("").to_dict("list")),
    ):
        with pytest.raises(ValueError, match="South") as error:
            ABOAlleleEM().fit(table)
        assert [part for part in said if part not in str(error.value)] == []
        assert "North" not in str(error.value)


@pytest.mark.parametrize("bad", ["", "0", "2.5", "many"])
def test_every_bad_sample_size_is_named(bad):
    X = csv(f"site,n,A,B,AB,O\nx,{bad},.4,.2,.1,.3\ny,50,.4,.2,.1,.3\nz,{bad},.4,.2,.1,.3")
    with pytest.raises(ValueError, match=r"in 'x', (\S+ in )?'z'\.$"):
        ABOAlleleEM().fit(X, sample_size="n")


@pytest.mark.parametrize("form", [list, pl.Series, Counter, pd.Categorical])
def test_unreadable_labels_are_listed_commonest_first(form):
    with pytest.raises(ValueError, match=r": 'AO' \(3\), 'C' \(2\), 'II' \(1\)\..*historical"):
        ABOAlleleEM().fit(form(["II", "C", "A", "AO", "C", "AO", "O", "AO"]))


def test_long_lists_of_faults_are_cut():
    with pytest.raises(ValueError, match=r"'id49' \(1\) and others"):
        ABOAlleleEM().fit([f"id{i}" for i in range(1000)])
    with pytest.raises(ValueError, match=r"row 49 \([^(]*\) and 950 more"):
        ABOAlleleEM().fit(np.tile([1, -1, 1, 1], (1000, 1)))


@pytest.mark.parametrize("blank", [None, np.nan, "", " ", "?", "Unknown", "N/A"])
def test_donors_from_nowhere_are_not_a_population(blank):
    rng, model = np.random.default_rng(0), ABOAlleleEM()
    types, regions = rng.choice(ABO, 200).tolist(), rng.choice(["NA", "Nan", "x"], 200).tolist()
    counts = count_phenotypes(["B"] * 30 + types, groups=[blank] * 30 + regions)
    expected = model.homogeneity_test(count_phenotypes(types, groups=regions))
    assert expected.df == 4
    assert model.homogeneity_test(counts) == expected
    assert model.fit(counts).sample_size_ == 230
    counts.index = [*counts.index[:3], blank]
    for table in (counts, counts.reset_index()):
        with pytest.warns(UserWarning, match=r"left out of the test: .* \(30 people\)"):
            assert model.homogeneity_test(table) == expected
