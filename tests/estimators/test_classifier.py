import pickle

import emcee
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from support import assert_agrees, fit_classifier, hide, z_scores

from skbayes_latent import BayesianMissingClassifier, plot

SLOPES = np.array([[0.0, 0.0], [1.2, -0.6], [-0.5, 1.0]])


def classes(n_rows, n_classes=2, seed=0):
    """Two unit normals with a correlation of 0.6, and class numbers."""
    rng = np.random.default_rng(seed)
    X = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], n_rows)
    y = np.argmax(X @ SLOPES[:n_classes].T + rng.gumbel(size=(n_rows, n_classes)), axis=1)
    return pd.DataFrame(X, columns=["a", "b"]), y


@pytest.fixture(scope="module", params=[2, 3], ids=["two", "three"])
def fitted(request):
    X, y = classes(400, request.param)
    return fit_classifier(hide(X), np.array(["ant", "bee", "cow"])[y])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_complete_data_agrees_with_maximum_likelihood(n_classes):
    X, y = classes(1500, n_classes)
    exact = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False)
    estimates, errors = (each.to_numpy().T.ravel() for each in (exact.params, exact.bse))
    # A posterior's mean is not quite its mode.
    assert_agrees(fit_classifier(X, y).summary(), estimates, errors, slack=0.1)


def test_probabilities_integrate_over_the_gaps():
    X, y = classes(3000)
    model, b = fit_classifier(hide(X), y), np.array([-2.0, 0.0, 2.0])
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    linear = model.intercept_ + model.coef_[0, 1] * b[:, None]
    chances = expit(linear + model.coef_[0, 0] * (0.6 * b[:, None] + 0.8 * nodes))
    new = pd.DataFrame({"a": np.nan, "b": b})
    # The error is that of 128 draws of a chance whose sd is 0.2.
    assert_allclose(model.predict_proba(new)[:, 1], chances @ weights / weights.sum(), atol=0.05)
    widths = [np.ptp(model.predict_proba_interval(each), axis=0) for each in (new, new.fillna(0))]
    assert (widths[0] > 4 * widths[1]).all()


def test_shapes_and_intervals(fitted):
    X, count = hide(classes(50, seed=1)[0]), len(fitted.classes_)
    chances, (lower, upper) = fitted.predict_proba(X), fitted.predict_proba_interval(X)
    assert fitted.coef_.shape == (1 if count == 2 else count, 2)
    assert fitted.posterior_["coef"].shape[2:] == ((2,) if count == 2 else (count, 2))
    assert_allclose(chances.sum(axis=1), 1)
    assert ((lower < chances) & (chances < upper)).all()
    assert_array_equal(fitted.predict(X), fitted.classes_[chances.argmax(axis=1)])
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(X), chances)
    alone = np.concatenate([fitted.predict_proba(X[i : i + 1]) for i in range(12)])
    assert_allclose(alone, chances[:12], rtol=1e-12)


def test_odds_ratios(fitted):
    logs, ratios = fitted.summary(0.9), fitted.summary(0.9, exponentiate=True)
    ends = ["mean", "lower", "upper"]
    assert_allclose(ratios[ends], np.exp(logs[ends]))
    assert_array_equal(ratios.drop(columns=ends), logs.drop(columns=ends))
    row = "a" if len(fitted.classes_) == 2 else ("bee", "a")
    assert ratios.loc[row, "mean"] == pytest.approx(np.exp(fitted.coef_[-len(logs) // 3, 0]))


def test_arviz_names_features_and_classes(fitted):
    draws = fitted.to_arviz().posterior["coef"].sel(feature="b")
    if len(fitted.classes_) > 2:
        draws = draws.sel({"class": "cow"})
    assert float(draws.mean()) == pytest.approx(fitted.coef_[-1, 1])


def test_plots(fitted):
    forest, traces = Figure().subplots(2)
    plot.coefficients(fitted, exponentiate=True, ax=forest)
    assert forest.get_xscale() == "log"
    contrasts = fitted.coef_[1 - len(fitted.classes_) :].ravel()
    assert_allclose(forest.lines[1].get_xdata(), np.exp(contrasts))
    plot.traces(fitted, fitted.summary().index[-1], ax=traces)
    last = fitted.posterior_["coef"][0, ..., -1]
    assert_array_equal(traces.lines[0].get_ydata(), last.reshape(len(last), -1)[:, -1])


LABELS = {
    "text": (lambda y: np.array(["no", "yes"])[y], ["no", "yes"]),
    "flags": (lambda y: y > 0, [False, True]),
    "signs": (lambda y: 2 * y - 1, [-1, 1]),
    "long integers": (lambda y: 2**60 + y, [2**60, 2**60 + 1]),
    "numerals": (lambda y: np.array(["10", "9"])[y], ["10", "9"]),
    "category": (lambda y: pd.Categorical.from_codes(1 - y, ["z", "a", "unused"]), ["a", "z"]),
    "dates": (
        lambda y: np.datetime64("2020-01-01") + y,
        np.datetime64("2020-01-01") + np.arange(2),
    ),
}
GAPPY_LABELS = {
    "floats": (lambda y: y.to_numpy(), [0.0, 1.0]),
    "Int64": (lambda y: y.astype("Int64"), [0, 1]),
    "boolean": (lambda y: y.astype("boolean"), [False, True]),
    "list with NaN": (lambda y: y.map({0: "no", 1: "yes"}).tolist(), ["no", "yes"]),
    "string": (lambda y: y.map({0: "no", 1: "yes"}).astype("string"), ["no", "yes"]),
    "polars": (lambda y: pl.from_pandas(y.astype("Int64")), [0, 1]),
    "masked": (lambda y: np.ma.array(np.where(y == 1, "yes", "no"), mask=y.isna()), ["no", "yes"]),
}


@pytest.fixture(scope="module", params=[LABELS, GAPPY_LABELS], ids=["whole", "gappy"])
def labelled(request):
    X, y = classes(80)
    y = y if request.param is LABELS else pd.Series(hide(y))
    return request.param, X, y, fit_classifier(X, y)


@pytest.mark.parametrize("number", range(7))
def test_any_type_of_label_gives_the_same_fit(labelled, number):
    kinds, X, y, plain = labelled
    convert, expected = list(kinds.values())[number]
    model = fit_classifier(X, convert(y))
    assert_array_equal(model.classes_, expected)
    assert model.classes_.dtype.kind.replace("O", "U") == np.array(expected).dtype.kind
    assert_array_equal(model.coef_, plain.coef_)
    assert model.score(X, convert(y)) == plain.score(X, y)


def test_rows_without_y_inform_the_predictors_and_are_not_scored():
    X, y = classes(500)
    y = np.where(np.arange(500) < 150, y, np.nan)
    X.loc[150:, "a"] += 1
    model = fit_classifier(X, y)
    assert model.transform(X[:1] * np.nan)[0, 0] == pytest.approx(X["a"].mean(), abs=0.1)
    assert z_scores(model.summary(), fit_classifier(X[:150], y[:150]).summary()).max() < 4
    assert model.score(X, y) == np.mean(model.predict(X[:150]) == y[:150])


def test_y_moves_the_gaps_only_when_passed():
    X, y = classes(600)
    model, new = fit_classifier(hide(X), y), pd.DataFrame({"a": np.nan, "b": np.zeros(400)})
    low, unknown, high = (
        np.mean([each["a"] for each in model.sample_imputations(new, 8, y=given)])
        for given in ([0] * 400, None, [1] * 400)
    )
    assert low + 0.15 < unknown < high - 0.15
    with pytest.raises(ValueError, match="never saw"):
        model.sample_imputations(new, y=["ill"] * 400)


@pytest.mark.parametrize("share", [0, 0.2])
def test_separation_gives_a_large_finite_effect(share):
    X = classes(80)[0]
    model = fit_classifier(hide(X, share), X["a"] > 0)
    assert 1 < model.summary().loc["a", "lower"] < model.coef_[0, 0] < 200
    assert model.score(X, X["a"] > 0) > 0.93


def test_separation_under_a_flat_prior_is_not_silent():
    X = classes(40)[0]
    with pytest.warns(ConvergenceWarning):
        assert not fit_classifier(X, X["a"] > 0, prior="flat", n_draws=200).converged_


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_of_one_row_stays_rare(n_classes):
    X, y = classes(200, n_classes - 1)
    y[0] = n_classes - 1
    chances = fit_classifier(hide(X), y).predict_proba(X)[:, -1]
    assert 0.3 < chances.sum() < 3
    assert chances.max() < 0.5


@pytest.mark.parametrize("typo", [300.0, 1e7])
def test_a_far_row_that_agrees_with_its_class_changes_little(typo):
    X, y = classes(300)
    far = X.assign(a=np.r_[typo * (2 * y[0] - 1), X["a"][1:]])
    plain, model = fit_classifier(X, y).summary(), fit_classifier(far, y)
    assert np.all(np.abs(model.summary()["mean"] - plain["mean"]) < plain["sd"])


def test_no_class_is_special():
    X, y = classes(60, 3)
    first, second = (fit_classifier(X, each).posterior_["coef"] for each in (y, 2 - y))
    contrast, other = first[:, :, 2], -second[:, :, 2]
    error = contrast.std(axis=(0, 1)) * np.sqrt(2 / 400)
    assert np.all(np.abs(contrast.mean(axis=(0, 1)) - other.mean(axis=(0, 1))) < 4 * error)


def test_stock_moves_agree():
    X, y = classes(40)
    X.iloc[:4, 0] = np.nan
    own, stock = (fit_classifier(X, y, moves=moves) for moves in (None, emcee.moves.DEMove()))
    assert z_scores(own.summary(), stock.summary()).max() < 4


def test_in_a_search_and_a_calibration():
    X, y = classes(200)
    X, model = hide(X), BayesianMissingClassifier(random_state=0)
    search = GridSearchCV(model, {"formula": ["b", "a + b"]}, scoring="neg_log_loss", cv=2)
    assert search.fit(X, y).best_params_ == {"formula": "a + b"}
    calibrated = CalibratedClassifierCV(model, cv=2).fit(X, y).predict_proba(X)
    assert np.corrcoef(calibrated[:, 1], search.predict_proba(X)[:, 1])[0, 1] > 0.9


def test_a_y_of_noise_never_leaks():
    X, y = hide(classes(200)[0], 0.5), classes(200, seed=1)[1]
    model = BayesianMissingClassifier(random_state=0)
    assert cross_val_score(model, X, y, cv=3, scoring="neg_log_loss").mean() < 0.02 - np.log(2)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["ill"] * 20, "needs two classes"),
        ([None] * 20, "needs two classes"),
        (np.full(20, np.nan), "needs two classes"),
        (np.linspace(0, 1, 20), "continuous"),
        ([0, 1] * 9, "20 rows, but y has 18"),
        ([0, np.inf] * 10, "infinity"),
    ],
)
def test_a_bad_y_is_named(y, message):
    with pytest.raises(ValueError, match=message):
        fit_classifier(classes(20)[0], y)
