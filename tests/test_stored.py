"""Estimators pickled by a release must open, whole, in every later one.

A file in `stored/` is never rewritten. After raising FORMAT_VERSION, run this file to add the next.
"""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skbayes_latent import (
    ABOAlleleBayes,
    ABOAlleleEM,
    AlleleBayes,
    AlleleEM,
    BayesianImputer,
    BayesianMissingClassifier,
    BayesianMissingRegressor,
    Locus,
)
from skbayes_latent.estimators.base import FORMAT_VERSION

FOLDER = Path(__file__).parent / "stored"
NEW = pd.DataFrame({"a": [0.5, np.nan, 2], "b": [np.nan, 1, 3], "c": ["u", "v", None]})


def new_rows(model):
    """NEW, with the model's other columns: a cluster, or the many of a wide table."""
    others = list(model.feature_names_in_[3:])
    return NEW.join(pd.DataFrame(np.ones((3, len(others))), columns=others))


def answers(model):
    if hasattr(model, "imputation_interval"):
        X = new_rows(model)
        tables = [model.transform(X), *model.imputation_interval(X)]
        results = [table[["a", "b"]] for table in tables] + [tables[0]["c"] == "u"]
        if isinstance(model, BayesianImputer):
            results += [model.score(X), tables[0].shape, next(iter(model.posterior_.values()))[0]]
        elif isinstance(model, BayesianMissingClassifier):
            results += [model.predict_proba(X), model.summary()["sd"]]
        else:
            results += [model.predict(X), model.predict_interval(X), model.summary()["sd"]]
    else:
        counts = [np.arange(3, 3 + len(model.phenotype_freq_))]
        results = [model.predict(counts), model.score(counts), model.summary().iloc[:, :4]]
    return [np.asarray(each, dtype=float) for each in results]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_estimators_give_their_old_answers(version):
    for model, expected in pickle.loads((FOLDER / f"format_{version}.pkl").read_bytes()):
        # Older regressions are restated, and predict from other draws. Their y has an sd near one.
        is_restated = version < 3 and hasattr(model, "coef_")
        for number, (now, then) in enumerate(zip(answers(model), expected, strict=True)):
            is_prediction = is_restated and 4 <= number < len(expected) - 1
            assert_allclose(now, then, rtol=1e-4, atol=is_prediction / np.sqrt(128))
        assert type(model)(**model.get_params()).get_params().keys() == model.get_params().keys()


@pytest.mark.filterwarnings("ignore:These 200 imputations share")
def test_links_of_format_2_are_restated_within_the_spread_of_its_own_seeds():
    """A wide table and a mixed one, with flags, ratings and point masses. Beside each are its mean
    fills and mean draws, and their standard deviations over six seeds."""
    for model, rows, expected, spreads in pickle.loads(
        (FOLDER / "format_2_links.pkl").read_bytes()
    ):
        new = pd.DataFrame(rows) if isinstance(rows, dict) else rows
        tables = [model.transform(new), *model.sample_imputations(new, 200)]
        fills, *draws = (pd.get_dummies(pd.DataFrame(each)).to_numpy(float) for each in tables)
        errors = np.array([fills, np.mean(draws, axis=0)]) - expected
        assert np.all(np.sum(errors**2, axis=(1, 2)) < 2 * np.sum(spreads**2, axis=(1, 2)))
        assert abs(errors[1].sum()) < 4 * np.sqrt(2 * np.sum(spreads[1] ** 2))


def test_they_need_no_library_but_numpy():
    stored = (FOLDER / f"format_{FORMAT_VERSION}.pkl").read_bytes()
    texts = {text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)}
    assert not [t for t in texts if t.startswith(("pandas.", "sklearn.", "emcee.", "numba."))]
    assert not [
        t for t in texts if t.startswith(("skbayes_latent.models", "skbayes_latent.inputs"))
    ]


def test_a_newer_format_is_refused():
    model = ABOAlleleEM().fit([160, 80, 40, 120])
    twin = ABOAlleleEM()
    twin.__setstate__(model.__getstate__())
    assert_array_equal(twin.allele_freq_, model.allele_freq_)
    with pytest.raises(ValueError, match="Upgrade"):
        twin.__setstate__(model.__getstate__() | {"_format_version": FORMAT_VERSION + 1})


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a = rng.normal(size=4000)
    frame = pd.DataFrame({"a": a, "b": np.exp(a / 2 + rng.normal(size=4000) / 3)})
    frame["c"] = np.where(a > rng.normal(size=4000), "u", "v")
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    few = {"n_walkers": 8, "n_draws": 100, "random_state": 0}
    y, short = a + rng.normal(size=4000), frame[:300]
    grouped = short.assign(g=np.arange(300.0) % 20)
    wide = frame[:20].join(pd.DataFrame(a[:20, None] + rng.normal(size=(20, 300))).add_prefix("x"))
    curved = BayesianMissingRegressor(formula="bs(a, df=4) + np.log(b) * c", **few)
    models = [
        BayesianImputer(groups="g", n_components=1, n_walkers=8, n_draws=1).fit(grouped),
        BayesianImputer(n_walkers=8, n_draws=1).fit(wide),
        curved.fit(short, y[:300]),
        BayesianMissingRegressor(groups="g", slopes=["a"], **few).fit(grouped, y[:300]),
        BayesianMissingClassifier(**few).fit(short, y[:300] > 0),
        BayesianMissingClassifier(**few).fit(short, np.digitize(y[:300], [-1, 1])),
        BayesianImputer(n_components=3, n_walkers=8, n_draws=1, add_indicator=True).fit(frame),
        BayesianImputer(n_components=1, n_walkers=8, n_draws=1, min_value=-3).fit(frame),
        BayesianMissingRegressor(**few).fit(frame, y),
        ABOAlleleEM().fit([160, 80, 40, 120]),
        ABOAlleleBayes(**few).fit([160, 80, 40, 120]),
        AlleleEM(locus=Locus.preset("MNSs")).fit([295, 107, 379, 322, 102, 214]),
        AlleleBayes(locus="RhD", **few).fit([84, 16]),
    ]
    with (FOLDER / f"format_{FORMAT_VERSION}.pkl").open("xb") as file:
        pickle.dump([(model, answers(model)) for model in models], file, protocol=4)
