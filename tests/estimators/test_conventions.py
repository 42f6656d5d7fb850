"""scikit-learn's rules, for the imputer, the regressor and the classifier."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.utils import estimator_checks
from support import (
    SCALES,
    fit_classifier,
    fit_imputer,
    fit_regressor,
    hide,
    mixed_frame,
    normal_table,
)

from skbayes_latent import BayesianImputer, BayesianMissingClassifier, BayesianMissingRegressor
from skbayes_latent.models.sampling import driver

pytestmark = pytest.mark.usefixtures("short_runs")
every = pytest.mark.parametrize("fit", [fit_imputer, fit_regressor, fit_classifier])
KINDS = [BayesianImputer, BayesianMissingRegressor, BayesianMissingClassifier]


@estimator_checks.parametrize_with_checks([kind() for kind in KINDS])
def test_default_checks(estimator, check):
    check(estimator)


# The set_output checks fit on a frame and transform an array, and scikit-learn warns of that.
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
def test_name_and_output_checks(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind())


@every
def test_a_failed_or_interrupted_fit_changes_nothing(fit, monkeypatch):
    X = hide(normal_table(60))
    fitted = fit(X)
    blank, before = type(fitted)(), fitted.transform(X)

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(driver.Sweep, "propose", interrupt)
    for model in (fitted, blank):
        with pytest.raises(KeyboardInterrupt):
            model.fit(X[:, :2], np.arange(60.0) % 2)
        with pytest.raises(ValueError, match="infinity"):
            model.fit(np.full((60, 3), np.inf), np.arange(60.0) % 2)
    assert_array_equal(fitted.transform(X), before)
    with pytest.raises(NotFittedError):
        blank.transform(X)


@every
def test_threads_share_a_fitted_estimator(fit):
    X = hide(normal_table(400))
    model = fit(X)

    def use(_):
        return [model.transform(X), *model.imputation_interval(X), *model.sample_imputations(X, 2)]

    with ThreadPoolExecutor(4) as threads:
        for result in threads.map(use, range(8)):
            assert_array_equal(result, use(0))


@every
def test_numpy_s_global_seed_repeats_an_unseeded_fit(fit):
    X, results = hide(normal_table(60)), []
    for seed in (1, 1, 2):
        np.random.seed(seed)  # noqa: NPY002
        results.append(fit(X, random_state=None).sample_imputations(X, 1))
    assert_array_equal(results[0], results[1])
    assert not np.array_equal(results[0], results[2])


@pytest.mark.parametrize("marker", [np.nan, 0, -999, "?"])
def test_the_indicator_finds_the_imputer_s_own_marker(marker):
    X = hide(normal_table(40))
    X[:, 2] = 1
    marked = pd.DataFrame(X, columns=list("abcd")).astype(object if marker == "?" else float)
    marked[np.isnan(X)] = marker
    model = fit_imputer(marked, missing_values=marker, add_indicator=True, n_components=1)
    assert_array_equal(model.indicator_.transform(marked), np.isnan(X)[:, [0, 1, 3]])
    assert_array_equal(model.indicator_.get_feature_names_out(), model.get_feature_names_out()[4:])


def test_selectors_choose_columns_or_say_how():
    frame = mixed_frame(100)[["kind", "count"]].assign(name=[f"n{i}" for i in range(100)])
    y = 5.0 * (frame["kind"] == "cow") + np.random.default_rng(0).normal(size=100)
    regressor = BayesianMissingRegressor(random_state=0)
    selector = SelectFromModel(regressor, importance_getter="feature_importances_").fit(frame, y)
    assert list(selector.get_feature_names_out()) == ["kind"]
    assert "coef_" in vars(selector.estimator_)
    assert not hasattr(BayesianMissingRegressor, "coef_")
    X = normal_table(100) / SCALES
    assert SelectFromModel(regressor).fit(X, X[:, 2] + y / 20).get_support(True).tolist() == [2]


@every
def test_pickles_hold_no_rows_and_no_private_class(fit):
    frame = hide(mixed_frame())
    model = fit(frame)
    stored = pickle.dumps(model)
    assert stored.count(b"skbayes_latent") == 1
    assert b"emcee" not in stored
    assert pickle.loads(stored).transform(frame).equals(model.transform(frame))


@every
def test_pickles_do_not_grow_with_rows(fit):
    models = [fit(hide(normal_table(n))) for n in (300, 6000)]
    # The trace is as long as the warm-up was.
    small, large = (
        len(pickle.dumps(m)) - len(pickle.dumps(getattr(m, "trace_", 0))) for m in models
    )
    assert large <= small


@every
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_draws": 0}, "n_draws"),
        ({"n_walkers": 1.5}, "n_walkers"),
        ({"random_state": "a"}, "random"),
    ],
)
def test_bad_arguments_are_named(fit, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(normal_table(20), **options)
