import pickle
import pickletools

import emcee
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from formulaic import model_matrix
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_agrees, fit_classifier, fit_regressor, hide, z_scores

pytestmark = pytest.mark.usefixtures("short_runs")


def clinic(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.normal(size=n_rows)
    X = pd.DataFrame(
        {
            "age": age,
            "dose": np.exp(0.3 * age + 0.5 * rng.normal(size=n_rows)),
            "arm": rng.choice(["high", "low", "none"], n_rows),
            "site": rng.choice([3, 10, 20], n_rows),
            "smoker": rng.random(n_rows) < 0.4,
        }
    )
    y = age * (1 + X["smoker"]) + np.log(X["dose"]) + (X["arm"] == "high")
    return X, y + 0.7 * rng.normal(size=n_rows)


X, Y = clinic()
GAPPY = hide(X.astype({"smoker": object}), 0.15)
RICH = "bs(age, df=4) + scale(np.log(dose)) + C(arm, contr.sum) + C(site) + center(age):smoker"


@pytest.fixture(scope="module", params=[fit_regressor, fit_classifier])
def rich(request):
    """A fitted model, and its method that predicts numbers."""
    model = request.param(GAPPY, Y if request.param is fit_regressor else Y > 0, formula=RICH)
    return model, "predict_proba" if hasattr(model, "classes_") else "predict"


@pytest.mark.parametrize(
    "formula",
    [
        "age * smoker + np.log(dose) + I(age / dose) + I(age**2)",
        "bs(age, df=4) + poly(dose, 2)",
        "cr(age, df=3, constraints='center') + dose:arm",
        "C(arm, contr.treatment('none')) + C(site, contr.sum) + C(smoker) + C(age > 0)",
        "0 + arm + age",
        "I(smoker * age) + I(arm == 'high') + I(smoker & (dose > 1))",
        "C(site) + age:np.log(site)",
    ],
)
def test_complete_data_gives_least_squares_on_formulaic_s_matrix(formula):
    matrix = model_matrix(formula, X).astype(float)
    exact, model = sm.OLS(Y, matrix).fit(), fit_regressor(X, Y, formula=formula, prior="flat")
    table = model.summary().iloc[:-1]
    assert len(table) == matrix.shape[1]
    assert_agrees(table, exact.params, exact.bse)
    assert list(model.coef_names_) == [name for name in matrix if name != "Intercept"]
    assert_allclose(model.predict(X), matrix @ table["mean"].to_numpy(), atol=1e-6)


def test_gaps_that_depend_on_y_leave_every_term_right():
    full, y = clinic(1200, seed=1)
    hidden = (
        np.random.default_rng(0).random(full.shape) < 0.4 * y.rank(pct=True).to_numpy()[:, None]
    )
    model = fit_regressor(
        full.astype({"smoker": object}).mask(hidden), y, formula="age * smoker + np.log(dose) + arm"
    )
    table = model.summary()
    assert np.all(np.abs(table["mean"] - [1, 1, 0, 1, -1, -1, 1, 0.7]) < 3.5 * table["sd"])
    assert model.passthrough_ == []


def squares(n_rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 1))
    return x, x[:, 0] ** 2 + 0.3 * rng.normal(size=n_rows)


def test_a_gap_is_integrated_through_its_terms_and_completed_in_agreement_with_y():
    x, y = squares(1000)
    model, new = fit_regressor(hide(x), y, formula="I(x0**2)"), np.full((100, 1), np.nan)
    mean, deviation = model.predict(new[:1], return_std=True)
    # The square of a filled-in mean would be 0. The error is that of 128 draws.
    assert abs(mean[0] - 1) < 3 * np.sqrt(2 / 128)
    assert 1 < deviation[0] < 2
    drawn = np.array(model.sample_imputations(new, 8, y=np.full(100, 2.0)))
    assert np.median(np.abs(drawn**2 - 2)) < 0.3
    assert 0.3 < np.mean(drawn > 0) < 0.7
    ends = model.imputation_interval(new[:1], y=[2.0])
    assert_allclose(np.ravel(ends), [-1.55, 1.55], atol=0.15)


def test_stock_moves_agree():
    x, y = squares(30)
    x[:3], y = np.nan, y + np.random.default_rng(1).normal(size=30)
    own, stock = (
        fit_regressor(x, y, formula="x0 + I(x0**2)", prior="ridge", moves=moves).summary()
        for moves in (None, emcee.moves.DEMove())
    )
    assert z_scores(own, stock).max() < 4


def test_knots_and_centres_are_fixed_at_fit_so_a_row_is_predicted_alike_anywhere(rich):
    model, method = rich
    new = pd.concat([GAPPY[:10], X[:2].assign(age=[-6.0, 6.0])], ignore_index=True)
    together = getattr(model, method)(new)
    assert np.isfinite(together).all()
    alone = [getattr(model, method)(new[i : i + 1]) for i in range(len(new))]
    assert_allclose(np.concatenate(alone), together, rtol=1e-10)
    assert_allclose(getattr(model, method)(pl.from_pandas(new)), together, rtol=1e-10)
    assert len(getattr(model, method)(new[:0])) == 0


def test_a_pickle_holds_only_builtins_and_arrays(rich):
    model, method = rich
    stored = pickle.dumps(model, protocol=3)
    named = {name for code, name, _ in pickletools.genops(stored) if code.name == "GLOBAL"}
    others = {name for name in named if not name.startswith(("numpy", "builtins"))}
    assert others == {f"{type(model).__module__} {type(model).__name__}"}
    assert_array_equal(getattr(pickle.loads(stored), method)(GAPPY), getattr(model, method)(GAPPY))


def test_an_unseen_level_is_a_gap(rich):
    predict = getattr(*rich)
    with pytest.warns(UserWarning, match="never saw"):
        unseen = predict(X[:3].assign(arm="other", site=7))
    assert_allclose(unseen, predict(X[:3].assign(arm=None, site=np.nan)))


@pytest.mark.parametrize("fit", [fit_regressor, fit_classifier])
def test_predict_reads_only_what_it_names_and_y_among_the_columns_is_left_out(fit):
    y = Y if fit is fit_regressor else Y > 0
    leak = np.exp(Y) if fit is fit_regressor else y.map({False: "well", True: "ill"})
    plain = GAPPY[["age", "dose"]]
    padded = plain.assign(note=[["free", "text"]] * len(X), leak=leak)
    wide, narrow = (fit(each, y, formula="age") for each in (padded, plain))
    assert wide.passthrough_ == ["note", "leak"]
    assert z_scores(wide.summary(), narrow.summary()).max() < 4
    assert_array_equal(wide.feature_importances_ > 0, padded.columns == "age")
    assert_array_equal(wide.predict(padded.assign(leak=0.0, dose="junk")), wide.predict(padded))
    assert wide.transform(padded)[["age", "dose"]].notna().all(axis=None)


@pytest.fixture(scope="module")
def plainly_named():
    plain = GAPPY[["age", "dose", "site"]][:80]
    return plain, fit_regressor(plain, Y[:80], formula="age + np.log(dose) + C(site)")


@pytest.mark.parametrize(
    ("names", "formula"),
    [
        (
            ["age (years)", "dose, mg", "trial site"],
            "`age (years)` + np.log(`dose, mg`) + C(`trial site`)",
        ),
        (["a:b", "1st", "site (id)"], "`a:b` + np.log(Q('1st')) + C(`site (id)`)"),
        (["âge", "class", "a b"], "âge + np.log(Q('class')) + C(Q('a b'))"),
        (["scale", "a b", "a_b"], "scale + np.log(`a b`) + C(a_b)"),
        ([0, 1, 2], "x0 + np.log(x1) + C(x2)"),
    ],
)
def test_odd_names_and_arrays(plainly_named, names, formula):
    plain, expected = plainly_named
    odd = plain.to_numpy() if names[0] == 0 else plain.set_axis(names, axis=1)
    model = fit_regressor(odd, Y[:80], formula=formula)
    assert_allclose(model.coef_, expected.coef_)
    assert_allclose(model.predict(odd), expected.predict(plain))


def test_draws_on_which_a_term_is_undefined_are_rejected():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 2, (200, 1))
    y = np.log(x[:, 0] + 1) + 0.3 * rng.normal(size=200)
    model = fit_regressor(hide(x), y, formula="np.log(x0 + 1)", predictor_model="independent")
    assert abs(model.coef_[0] - 1) < 4 * model.posterior_["coef"].std()
    assert np.isfinite(
        [*model.predict(hide(x), return_std=True), *model.predict_interval(hide(x))]
    ).all()
    assert np.min(model.sample_imputations(hide(x), 8, y=y)) > -1
    with pytest.raises(ValueError, match=r"'np.log\(x0 \+ 1\)' is undefined"):
        model.predict([[-3.0]])


def test_a_level_that_a_draw_invents_is_rejected():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.5, 1.5, (200, 1))
    y = x[:, 0].round() + 0.3 * rng.normal(size=200)
    model = fit_regressor(hide(x), y, formula="C(np.round(x0))", predictor_model="independent")
    assert np.isfinite(model.predict([[np.nan]])).all()
    with pytest.raises(ValueError, match="undefined"):
        model.predict([[40.0]])


def test_a_constant_column_can_stand_for_the_intercept():
    own = fit_regressor(X.assign(two=2.0), Y + 5, formula="0 + two + age").summary()
    exact = sm.OLS(Y + 5, X.assign(two=2.0)[["two", "age"]]).fit()
    assert np.all(np.abs(own["mean"][:2] - exact.params) < 4 * own["sd"][:2] / np.sqrt(400))


def test_a_category_of_one_level_gives_no_term_and_ordered_levels_compare():
    frame = X.assign(only="one", band=pd.cut(X["age"], 3, labels=["young", "middle", "old"]))
    model = fit_regressor(frame, Y, formula="dose * only + I(band > 'young')")
    assert list(model.coef_names_) == ["dose", "I(band > 'young')"]
    assert model.summary()["lower"].iloc[2] > 0


def test_without_an_intercept():
    first = fit_regressor(X, Y, formula="arm + age", fit_intercept=False)
    assert first.intercept_ == 0
    assert_array_equal(first.coef_, fit_regressor(X, Y, formula="0 + arm + age").coef_)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ age", "right-hand side"),
        ("age + weight", "'weight', which is no column"),
        ("age +* (", "cannot be read"),
        ("1", "names no column"),
        ("", "names no column"),
        (["age"], "must be text"),
        ("np.log(age)", r"'np.log\(age\)' is undefined in \d+ row"),
        ("np.log(arm)", "cannot be evaluated"),
        ("nothing(age)", "cannot be evaluated"),
        ("I(age - age.mean())", "depends on other rows"),
    ],
)
def test_a_bad_formula_is_named(formula, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_regressor(X[:60], Y[:60], formula=formula)
