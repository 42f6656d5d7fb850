"""Analyses of the imputer's completions are unbiased, with intervals of the right width."""

import numpy as np
import pandas as pd
import pytest
from pooled import (
    KINDS,
    Study,
    column_study,
    hide_rising,
    least_squares,
    logistic,
    mixed_scores,
    slope_by_category,
)
from scipy.special import expit
from studies import assert_sound
from tables import load_mixed


@pytest.mark.parametrize("kind", KINDS)
def test_a_predictor_of_each_kind(kind):
    assert_sound(column_study(*KINDS[kind], n_rows=350), 10)


def test_a_slope_that_differs_by_category():
    assert_sound(slope_by_category(0.8, n_rows=350), 10)


@pytest.mark.parametrize("n_components", [1, "auto"])
def test_ordered_items(n_components):
    def items(rng, n_rows):
        traits = np.repeat(rng.normal(size=(n_rows, 3)), 3, axis=1)
        return np.digitize(traits + 0.7 * rng.normal(size=traits.shape), [-1.5, -0.2, 0.6])

    def simulate(rng):
        full = pd.DataFrame(items(rng, 300)).astype(pd.CategoricalDtype(range(4), ordered=True))
        return full, full.mask(rng.random(full.shape) < 0.25), {"n_components": n_components}

    def analyse(table):
        return least_squares(table[3], table[4])

    truth = analyse(items(np.random.default_rng(0), 100_000).T)[0]
    assert_sound(Study(simulate, analyse, truth), 10)


def other_answers(rng, n_rows):
    traits = np.tile(rng.normal(size=(n_rows, 2)), 4)
    return pd.DataFrame(traits + 0.6 * rng.normal(size=traits.shape) > 0.3).astype("category")


def noise(rng, n_rows):
    return pd.DataFrame(rng.normal(size=(n_rows, 25)))


@pytest.mark.parametrize(("others", "n_rows"), [(other_answers, 600), (noise, 250)])
def test_an_odds_ratio_among_unrelated_columns(others, n_rows):
    def simulate(rng):
        smokes = rng.random(n_rows) < 0.3
        coughs = rng.random(n_rows) < expit(1.3 * smokes - 0.5)
        full = others(rng, n_rows).add_prefix("q").assign(smokes=smokes, coughs=coughs)
        full = full.astype({"smokes": "category", "coughs": "category"})
        return full, full.assign(smokes=full["smokes"].mask(rng.random(n_rows) < 0.3)), {}

    assert_sound(Study(simulate, lambda t: logistic(t["coughs"], t["smokes"]), 1.3), 14)


def test_a_small_study():
    assert_sound(column_study(KINDS["normal"][0], 0.7, n_rows=40), 20)


def test_a_large_effect_survives_among_more_covariates_than_rows():
    def simulate(rng):
        full = pd.DataFrame(rng.normal(size=(44, 60))).add_prefix("gene")
        full.insert(20, "dose", rng.permutation(44) % 2)
        full.insert(7, "y", 4 * full["dose"] + full["gene30"] + rng.normal(size=44))
        return full, full.assign(y=hide_rising(full["y"], full["gene30"], rng, 0.25)), {}

    study = Study(simulate, lambda t: least_squares(t["y"], t["dose"], t["gene30"]), 4.0)
    assert_sound(study, 8)


def test_completions_of_a_real_mixed_table_keep_its_correlations():
    scores = mixed_scores(load_mixed("mpg"), share=0.25, seed=5)
    assert 0.92 < scores["kept"] < 1.05
    assert scores["wrong levels"] < 0.35
