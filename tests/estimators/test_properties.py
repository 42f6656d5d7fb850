"""Any table gets a finite, right answer or a clear error, and no stray warning."""

import warnings

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import fit_or_warn

from skbayes_latent import BayesianImputer, BayesianMissingClassifier, BayesianMissingRegressor

seeded = settings(max_examples=30, deadline=None, derandomize=True, database=None)

SHAPES = {
    "normal": lambda z, rng: z + rng.normal(size=len(z)),
    "copy": lambda z, rng: z,
    "skewed": lambda z, rng: np.exp(2 * z + rng.normal(size=len(z))),
    "heavy": lambda z, rng: rng.standard_cauchy(len(z)),
    "zeros": lambda z, rng: np.maximum(z - 1, 0),
    "count": lambda z, rng: rng.poisson(2, len(z)).astype(float),
    "flag": lambda z, rng: (z > 1.5).astype(float),
    "constant": lambda z, rng: np.ones(len(z)),
    "rounding": lambda z, rng: 1 + np.finfo(float).eps * (z > 0),
}


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**20)))
    n_rows = draw(st.sampled_from([1, 2, 3, 5, 12, 40, 150]))
    common, columns = rng.normal(size=n_rows), {}
    for j in range(draw(st.integers(1, 6))):
        kind = draw(st.sampled_from([*SHAPES, "text"]))
        if kind == "text":
            column = pd.Series(rng.choice(list("abcdefghijkl")[: rng.integers(1, 13)], n_rows))
        else:
            dtype = draw(st.sampled_from(["float64", "float64", "float32", "Float64", "object"]))
            unit = draw(
                st.sampled_from([1.0, -1e-20, 1e20] + [1e-200, 1e100] * (dtype != "float32"))
            )
            origin = draw(st.sampled_from([0.0, 1e9]))
            column = pd.Series((SHAPES[kind](common, rng) + origin) * unit).astype(dtype)
        share = draw(st.sampled_from([0.0, 0.2, 0.2, 0.6, 0.95, 1.0]))
        columns[f"c{j}"] = column.mask(rng.random(n_rows) < share)
    return pd.DataFrame(columns)


def assert_complete(model, frame):
    numeric = np.array([levels is None for levels in model.categories_])
    gaps, given_cells = frame.isna().to_numpy(), frame.to_numpy(dtype=object)
    lower, upper = model.imputation_interval(frame)
    for result in (model.transform(frame), model.sample_imputations(frame, 1)[0]):
        cells = np.asarray(pd.DataFrame(result).astype(object))
        assert not pd.isna(cells).any()
        assert np.isfinite(cells[:, numeric].astype(float)).all()
        assert_array_equal(cells[~gaps], given_cells[~gaps])
        for j in np.flatnonzero(~numeric):
            assert set(cells[:, j]) <= set(model.categories_[j])
    assert (lower.loc[:, numeric].astype(float) <= upper.loc[:, numeric].astype(float)).all(
        axis=None
    )


@seeded
@given(tables(), st.sampled_from(["auto", 1, 5]))
def test_imputer(frame, n_components):
    model = BayesianImputer(n_components=n_components, keep_empty_features=True, random_state=0)
    assert_complete(model.fit(frame), frame)
    assert np.isfinite(model.score(frame))


@seeded
@given(st.integers(0, 2**20), st.sampled_from([80, 300]), st.sampled_from([0.05, 0.2, 0.5]))
def test_fills_stay_near_the_data_when_tied_columns_meet_derived_ones(seed, n_rows, share):
    rng = np.random.default_rng(seed)
    common = rng.normal(size=n_rows)
    kinds = rng.choice(["normal", "zeros", "count", "flag"], 4)
    parts = np.column_stack([SHAPES[kind](common + rng.normal(size=n_rows), rng) for kind in kinds])
    full = np.column_stack([parts, parts[:, 0] + parts[:, 1], parts[:, 1] * parts[:, 2]])
    gappy = np.where(rng.random(full.shape) < share, np.nan, full)
    filled = BayesianImputer(random_state=0).fit_transform(gappy)
    assert np.all(np.abs(filled - full) <= 2 * np.ptp(full, axis=0))


def fits(model, frame, y):
    """Fit briefly, and say whether the table gave enough to fit."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Features without any observed|Column .* (has|is tied)")
        try:
            fit_or_warn(model.set_params(n_draws=16, random_state=0), frame, y)
        except ValueError as error:
            assert len(frame) < 3
            assert "3 known values of y" in str(error) or "needs two classes" in str(error)
            return False
    assert_complete(model, frame)
    return True


predictor_models = st.sampled_from(["joint", "independent"])


@seeded
@given(tables(), st.sampled_from(list(SHAPES)), predictor_models)
def test_regressor(frame, shape, predictor_model):
    rng = np.random.default_rng(0)
    y = SHAPES[shape](rng.normal(size=len(frame)), rng)
    model = BayesianMissingRegressor(predictor_model=predictor_model)
    if fits(model, frame, y):
        lower, upper = model.predict_interval(frame)
        assert np.isfinite([*model.predict(frame, return_std=True), lower, upper]).all()
        assert (lower <= upper).all()


@seeded
@given(tables(), st.integers(2, 4), predictor_models)
def test_classifier(frame, n_classes, predictor_model):
    model = BayesianMissingClassifier(predictor_model=predictor_model)
    if fits(model, frame, np.minimum(np.arange(len(frame)) % 7, n_classes - 1)):
        lower, upper = model.predict_proba_interval(frame)
        assert_allclose(model.predict_proba(frame).sum(axis=1), 1)
        assert ((lower >= 0) & (lower <= upper) & (upper <= 1)).all()
