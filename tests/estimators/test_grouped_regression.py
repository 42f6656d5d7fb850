"""The regressor and the classifier with `groups=`."""

import pickle

import emcee
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.genmod.cov_struct import Exchangeable
from support import assert_agrees, fit_classifier, fit_regressor, hide

ALL_NEW = pytest.mark.filterwarnings("ignore:No label in 'school' is one that fit saw")
TRUTH = pd.Series({"intercept": 0, "effort": 0.8, "funding": 0.5, "noise_std": 1, "group_std": 1})


def schools(n_schools=80, n_pupils=6, seed=0):
    """Return pupils, and their expected scores. `funding` is a trait of the school."""
    rng = np.random.default_rng(seed)
    school = rng.permutation(np.repeat(np.arange(n_schools), n_pupils))
    level, funding, culture = rng.normal(size=(3, n_schools))[:, school]
    effort = 0.5 * culture + rng.normal(size=len(school))
    X = pd.DataFrame({"school": [f"s{k}" for k in school], "effort": effort, "funding": funding})
    return X, 0.8 * effort + 0.5 * funding + level


X, EXPECTED = schools()
Y = EXPECTED + np.random.default_rng(1).normal(size=len(X))
# Ten schools never show their funding, and the others lack it in some rows.
GAPPY = hide(X).assign(school=X["school"])
GAPPY.loc[X["school"].str.len() == 2, "funding"] = np.nan


@pytest.fixture(scope="module")
def whole():
    return fit_regressor(X, Y, groups="school")


@pytest.fixture(scope="module", params=[None, "effort + funding"], ids=["plain", "formula"])
def gappy(request):
    return fit_regressor(GAPPY, Y, groups="school", formula=request.param)


def test_complete_data_agrees_with_mixedlm():
    whole = fit_regressor(X, Y, groups="school", prior="flat")
    exact = smf.mixedlm("y ~ effort + funding", X.assign(y=Y), groups="school").fit()
    table = whole.summary()
    assert list(table.index) == list(TRUTH.index)
    # MixedLM takes the two variances as known, and gives their modes.
    assert_agrees(table.iloc[:3], exact.fe_params, exact.bse_fe, slack=0.05)
    spreads = np.sqrt([exact.scale, exact.cov_re.iloc[0, 0]])
    assert np.all(np.abs(table["mean"].iloc[3:] - spreads) < 0.35 * table["sd"].iloc[3:])
    # A level's sd is about 0.4, and 128 draws of it are kept.
    assert np.std(whole.predict(X) - exact.fittedvalues) < 1.5 * 0.4 / np.sqrt(128)


@pytest.mark.parametrize("is_uneven", [False, True])
def test_auto_gives_the_sandwich_of_generalised_least_squares_by_cluster(is_uneven):
    y = EXPECTED + (Y - EXPECTED) * (X["effort"].abs() if is_uneven else 1)
    exact = smf.gee("y ~ effort + funding", "school", X.assign(y=y), cov_struct=Exchangeable())
    exact = exact.fit(cov_type="bias_reduced")
    table = fit_regressor(X, y, groups="school").summary()
    assert_agrees(table.iloc[:3], exact.params, exact.bse, slack=0.05)


def test_clusters_that_do_not_differ_converge():
    table, expected = schools(300, 4)
    y = 0.8 * table["effort"] + np.random.default_rng(1).normal(size=len(expected))
    row = fit_regressor(table, y, groups="school").summary().loc["group_std"]
    assert row["ess"] > 400
    assert row["lower"] < 0.05 < row["upper"] < 0.4


def test_gaps_in_pupils_and_in_traits(gappy, whole):
    table, full = gappy.summary(), whole.summary()
    # Had the gaps taken half of the information, the means would differ by 0.7 sds.
    assert np.all(np.abs(table["mean"] - full["mean"]) < 2 * table["sd"])
    lower, upper = gappy.predict_interval(GAPPY)
    assert np.mean((lower < Y) & (upper > Y)) > 0.93


@pytest.mark.parametrize("y", [None, Y], ids=["alone", "given y"])
def test_a_trait_has_one_value_a_cluster(gappy, y):
    for table in (gappy.transform(GAPPY), *gappy.sample_imputations(GAPPY, 2, y=y)):
        assert (table.groupby("school")["funding"].nunique() == 1).all()
        assert_array_equal(table["school"], X["school"])
        assert table.notna().all(axis=None)


@ALL_NEW
@pytest.mark.parametrize("label", ["new", None])
def test_a_new_cluster_gets_the_population_s_mean_and_spread(whole, label):
    new, table = X[:5].assign(school=label), whole.summary()["mean"]
    mean, deviation = whole.predict(new, return_std=True)
    assert_allclose(mean, whole.intercept_ + new[["effort", "funding"]] @ whole.coef_, atol=1e-9)
    assert_allclose(deviation, np.hypot(table["noise_std"], table["group_std"]), rtol=0.06)
    assert (whole.predict(X[:5], return_std=True)[1] < 0.85 * deviation).all()


@ALL_NEW
def test_a_row_is_predicted_alike_alone_and_after_pickling(gappy):
    new = pd.concat([GAPPY[:8], GAPPY[:2].assign(school=["new", "newer"])])
    together = gappy.predict(new, return_std=True)
    alone = [gappy.predict(new[i : i + 1], return_std=True) for i in range(len(new))]
    assert_allclose(np.hstack(alone), together, rtol=1e-10)
    assert_array_equal(pickle.loads(pickle.dumps(gappy)).predict(new, return_std=True), together)
    assert gappy.predict(new[:0]).shape == (0,)


def test_labels_may_be_numbers_in_an_array(whole):
    array = X.assign(school=X["school"].str[1:].astype(int)).to_numpy()
    assert_allclose(fit_regressor(array, Y, groups=0).predict(array), whole.predict(X))


@ALL_NEW
def test_a_cluster_with_no_known_y_is_as_good_as_new():
    unknown = X["school"] == "s0"
    model = fit_regressor(X, np.where(unknown, np.nan, Y), groups="school")
    own, new = (
        model.predict(rows, return_std=True)
        for rows in (X[unknown], X[unknown].assign(school="new"))
    )
    assert_allclose(own, new, atol=4 / np.sqrt(128))


@ALL_NEW
def test_the_classifier_recovers_the_slopes_and_the_spread():
    table, expected = schools(100, 10)
    passed = expected + np.random.default_rng(1).logistic(size=len(table)) > 0
    model = fit_classifier(table.assign(effort=hide(table["effort"])), passed, groups="school")
    summary = model.summary()
    assert np.all(np.abs(summary["mean"] - TRUTH.drop("noise_std")) < 3.5 * summary["sd"])
    assert model.summary(exponentiate=True).loc["group_std"].equals(summary.loc["group_std"])
    assert model.score(table, passed) > model.score(table.assign(school="new"), passed) + 0.03


def test_three_classes_in_clusters():
    model = fit_classifier(X, np.digitize(Y, [-1, 1]), groups="school")
    means = model.summary()["mean"]
    assert 0 < means[1, "effort"] < means[2, "effort"]
    assert means["", "group_std"] > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "class"}, "'class'"),
        ({"groups": X["school"]}, "must name one column"),
        ({"groups": "effort"}, "two or more rows"),
        ({"groups": "school", "formula": "effort + school"}, "holds the groups"),
        ({"groups": "school", "moves": emcee.moves.DEMove()}, "cannot sample groups"),
    ],
)
def test_bad_groups_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit_regressor(X, Y, **options)
