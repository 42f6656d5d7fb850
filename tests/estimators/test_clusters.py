"""The imputer with `groups=`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from pooled import random_intercepts, school_study
from studies import assert_sound
from support import fit_imputer

BETWEEN, WITHIN = 30.0, 20.0


def visits(n_patients, n_visits, seed):
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(n_patients), n_visits)
    dose, level = rng.normal(size=len(patient)), BETWEEN * rng.normal(size=n_patients)[patient]
    change = 10 * dose + level + WITHIN * rng.normal(size=len(patient))
    return pd.DataFrame({"patient": patient, "dose": 0.01 * dose, "change": change})


def without_some(table, column, share=0.3):
    hidden = np.random.default_rng(0).random(len(table)) < share
    return table.assign(**{column: table[column].mask(hidden)})


def test_the_studies_own_fit_agrees_with_statsmodels():
    table = visits(40, 5, seed=0).eval("dose = 100 * dose")
    fit = smf.mixedlm("change ~ dose", table, groups=table["patient"]).fit()
    (coef, variance), (between, _) = random_intercepts(
        table["change"], table["patient"], table["dose"]
    )
    expected = fit.params["dose"], fit.bse["dose"] ** 2, fit.cov_re.iloc[0, 0]
    assert_allclose([coef, variance, between], expected, rtol=0.01)


@pytest.mark.parametrize("target", ["pupil", "school", "variance"])
def test_multilevel_analyses(target):
    assert_sound(school_study(target, n_schools=50, n_pupils=6), 8)


@pytest.mark.parametrize(("n_patients", "n_visits"), [(900, 2), (120, 12)])
def test_completions_keep_both_variances(n_patients, n_visits):
    full = visits(n_patients, n_visits, seed=1)
    gappy = without_some(full, "change")

    def variances(table):
        rest = (table["change"] - 1000 * table["dose"]).groupby(table["patient"])
        return rest.var().mean(), rest.mean().var()

    drawn = fit_imputer(gappy, groups="patient").sample_imputations(gappy, 16)
    drawn = np.array([variances(each) for each in drawn])
    # To the imputer the full table is one more completion.
    assert np.all(np.abs(drawn.mean(axis=0) - variances(full)) < 4 * drawn.std(axis=0, ddof=1))
    assert_allclose(drawn.mean(axis=0), variances(full), rtol=0.15)


@pytest.mark.filterwarnings("ignore:No label in 'patient' is one that fit saw")
def test_a_known_cluster_narrows_the_interval_and_a_new_one_gets_the_populations():
    model = fit_imputer(without_some(visits(300, 8, seed=2), "change", 0.1), groups="patient")
    for first, deviation in [(0, WITHIN * np.sqrt(1 + 1 / 7.5)), (1000, np.hypot(BETWEEN, WITHIN))]:
        rows = pd.DataFrame({"patient": first + np.arange(40), "dose": 0.0, "change": np.nan})
        lower, upper = model.imputation_interval(rows)
        # Four standard errors of a deviation among 300 clusters.
        assert np.mean((upper - lower)["change"]) == pytest.approx(3.92 * deviation, rel=0.15)


def test_a_trait_has_one_value_a_cluster_and_the_known_one_where_a_row_shows_it():
    full, rng = visits(70, 4, seed=3), np.random.default_rng(3)
    full["birth weight"] = rng.normal(3400, 500, 70)[full["patient"]]
    full["clinic"] = rng.choice(["north", "south", "east", "west"], 70)[full["patient"]]
    traits, gappy = ["birth weight", "clinic"], full.sample(frac=1, random_state=0)
    gappy["patient"] = "p" + gappy["patient"].astype(str)
    gappy.loc[(full["patient"] % 7 == 0) | (rng.random(len(full)) < 0.3), traits] = np.nan
    shown = gappy.groupby("patient")["clinic"].transform("count") > 0
    model = fit_imputer(gappy, groups="patient")
    drawn = model.sample_imputations(gappy, 3)
    for table in (model.transform(gappy), *drawn):
        assert (table.groupby("patient")[traits].nunique() == 1).all(axis=None)
        assert_array_equal(table.loc[shown, traits], full.loc[shown.index[shown], traits])
    assert (drawn[0]["birth weight"] != drawn[1]["birth weight"])[~shown].all()


def test_clusters_that_mean_nothing_cost_nothing():
    full = visits(1200, 1, seed=4).assign(patient=np.arange(1200) // 3)
    gappy = without_some(full, "change")
    errors = [
        np.std(np.asarray(fit_imputer(gappy, **options).transform(gappy))[:, 2] - full["change"])
        for options in ({"groups": "patient"}, {"passthrough": ["patient"]})
    ]
    assert errors[0] < 1.02 * errors[1]


@pytest.mark.parametrize("n_shown", [0, 2])
def test_large_clusters_that_hardly_show_a_column_get_their_own_level(n_shown):
    full, rng = visits(60, 80, seed=6), np.random.default_rng(6)
    full["age"] = rng.normal(50, 10, 60)[full["patient"]]
    full["change"] += 6 * (full["age"] - 50)
    hidden = (full["patient"] < 20) & (np.arange(len(full)) % 80 >= n_shown)
    gappy = full.assign(change=full["change"].mask(hidden))
    drawn = fit_imputer(gappy, groups="patient").sample_imputations(gappy, 24)
    errors = np.array([(t - full)["change"][hidden].groupby(full["patient"]).mean() for t in drawn])
    deviation = (1 / BETWEEN**2 + n_shown / WITHIN**2) ** -0.5
    # Four standard errors of a deviation among 20 clusters, and among the 40 that are seen.
    assert np.sqrt(np.mean(errors.mean(axis=0) ** 2)) < deviation * (1 + 4 / np.sqrt(40))
    assert errors.std(axis=0).mean() == pytest.approx(deviation, rel=4 / np.sqrt(80))


def test_a_drawn_trait_keeps_its_exact_relations_in_every_row():
    full = visits(80, 4, seed=7).assign(year=2010.0 + np.arange(320) % 4)
    full["born"] = np.random.default_rng(7).integers(1940, 1990, 80)[full["patient"]]
    full["age"] = full["year"] - full["born"]
    gappy = full.assign(**full[["born", "age"]].mask(full["patient"] < 15))
    for table in fit_imputer(gappy, groups="patient").sample_imputations(gappy, 40):
        assert_array_equal(table["age"], table["year"] - table["born"])
