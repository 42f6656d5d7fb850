import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from allele_support import ABO, WORKED, abo_phenotypes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import estimator_checks_generator

from skbayes_latent import ABOAlleleBayes, ABOAlleleEM, AlleleBayes, AlleleEM, Locus
from skbayes_latent.inputs.alleles import tables as allele_tables

SHORT = {"n_walkers": 100, "n_draws": 20, "random_state": 0}
ESTIMATORS = [
    ABOAlleleEM(),
    ABOAlleleBayes(**SHORT),
    AlleleEM(locus=Locus.preset("ABO")),
    AlleleBayes(**SHORT),
]


@pytest.fixture(params=ESTIMATORS, ids=lambda each: type(each).__name__)
def model(request):
    return clone(request.param)


NEED_ARBITRARY_COLUMNS = {
    # One form of input may be fitted and another asked, so the width is not fixed.
    "check_n_features_in_after_fitting",
    "check_transformer_general",
    "check_transformer_data_not_an_array",
    # These expect the wording of errors about numeric tables.
    "check_complex_data",
    "check_dtype_object",
    "check_estimators_empty_data_messages",
    "check_fit2d_predict1d",
    # Needs an environment variable.
    "check_array_api_input",
}


@pytest.mark.parametrize(
    ("estimator", "check"),
    [
        pytest.param(estimator, check, id=f"{type(estimator).__name__}-{check.func.__name__}")
        for each in ESTIMATORS[:2]
        for estimator, check in estimator_checks_generator(each)
        if check.func.__name__ not in NEED_ARBITRARY_COLUMNS
    ],
)
def test_scikit_learn_checks(estimator, check, monkeypatch):
    """The checks bring random tables of any width, which are turned into four counts a row."""
    read_table = allele_tables.as_table

    def as_counts(X, phenotypes):
        if np.asarray(X).ndim == 2:
            X = np.ceil(10 * np.nan_to_num(np.asarray(X, float))).take(range(4), 1, mode="wrap")
        return read_table(X, phenotypes)

    monkeypatch.setattr(allele_tables, "as_table", as_counts)
    check(estimator)


def test_a_person(model):
    model.fit(WORKED)
    a, _, o = model.allele_freq_
    homozygous = a / (a + 2 * o)
    assert_array_equal(model.predict(["A", "AB", "0"]), ["A/O", "A/B", "O/O"])
    proba = dict(zip(model.genotypes_, model.predict_proba(["A"])[0], strict=True))
    assert proba["A/A"] == pytest.approx(homozygous, abs=0.004)
    share = (1 + proba["A/A"]) / 2
    assert_allclose(model.transform(["A", "AB"]), [[share, 0, 1 - share], [0.5, 0.5, 0]])


def test_a_row_of_counts(model):
    model.fit(np.repeat(ABO, WORKED))
    assert_allclose(model.phenotype_freq_, abo_phenotypes(*model.allele_freq_), atol=0.002)
    assert_allclose(model.predict([[1, 2, 3, 4]]), [10 * model.phenotype_freq_])
    members = model.predict_proba(np.repeat(ABO, [1, 2, 3, 4]))
    assert_allclose(model.predict_proba([[1, 2, 3, 4]])[0], members.mean(axis=0))
    assert model.score([1, 0, 0, 1]) == pytest.approx(np.log(model.phenotype_freq_[[0, 3]]).mean())
    assert model.hwe_test() == ABOAlleleEM().fit(WORKED).hwe_test()


def test_a_phenotype_unseen_at_fit_still_has_a_genotype():
    model = ABOAlleleEM().fit([30, 0, 0, 10])
    assert_array_equal(model.predict(["B", "AB"]), ["B/O", "A/B"])
    assert model.score(["B"]) == -np.inf


def test_rows_do_not_depend_on_their_batch(model):
    X = np.array([WORKED, [3, 0, 0, 2], [10, 10, 20, 0], [0, 0, 0, 0]])
    together = model.fit(X).transform(X)
    assert_allclose(np.vstack([model.transform(row[None]) for row in X]), together, atol=1e-12)
    assert_allclose(model.transform(X[::-1])[::-1], together, atol=1e-12)


def test_output_containers(model):
    X = pd.DataFrame([WORKED], index=["here"], columns=ABO)
    frame = model.set_output(transform="pandas").fit_transform(X)
    assert (list(frame.index), list(frame.columns)) == (["here"], ["A", "B", "O"])
    assert list(model.feature_names_in_) == ABO
    assert model.set_output(transform="polars").transform(pl.Series(ABO)).columns == list("ABO")


def test_in_a_pipeline_beside_other_columns(model):
    donors = pd.DataFrame({"type": ["O", "ab+", "A", None, "B"] * 4, "age": np.arange(20.0)})
    columns = make_column_transformer((model, ["type"]), remainder="passthrough")
    y = donors["age"] + 4 * clone(model).fit_transform(donors["type"])[:, 2]
    pipeline = make_pipeline(columns, LinearRegression()).fit(donors, y)
    assert_allclose(pipeline.predict(donors), y, atol=1e-9)
    assert [name.split("__")[1] for name in columns.get_feature_names_out()] == [*"ABO", "age"]


def test_grid_search_rejects_a_wrong_prior():
    grid = {"prior": [(1, 500, 1), 1.0]}
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(ABOAlleleBayes(**SHORT), grid, cv=folds).fit(np.repeat(ABO, WORKED))
    assert search.best_params_ == {"prior": 1.0}


def test_fitted_state_is_plain_and_pickles(model):
    model.fit(pd.Series(np.repeat(ABO, WORKED)))
    fitted = [value for name, value in vars(model).items() if name.endswith("_")]
    assert {type(value) for value in fitted} <= {np.ndarray, dict, bool, int, float}
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(ABO), model.transform(ABO))


def test_a_failed_fit_changes_nothing(model):
    with pytest.raises(ValueError, match="'X'"):
        model.fit(["A", "X"])
    for ask in (model.summary, model.hwe_test, lambda: model.transform(ABO)):
        with pytest.raises(NotFittedError):
            ask()


def test_comparing_populations_needs_rows_of_counts(model):
    with pytest.raises(ValueError, match="count_phenotypes"):
        model.population_table(ABO)
    with pytest.raises(ValueError, match="two or more"):
        model.homogeneity_test([WORKED])
