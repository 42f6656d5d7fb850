"""Analyses of the imputer's completions are unbiased, with intervals of the right width."""

import pytest
from kinds import (
    crossed_factors,
    large_effect,
    noise,
    odds_ratio_among,
    ordered_items,
    other_answers,
    slope_by_missing_level,
)
from pooled import KINDS, column_study, mixed_scores, slope_by_category
from studies import assert_sound
from tables import load_mixed

from skbayes_latent import BayesianImputer
from skbayes_latent.models.table import plan


@pytest.mark.parametrize("kind", KINDS)
def test_a_predictor_of_each_kind(kind):
    assert_sound(column_study(*KINDS[kind], n_rows=350), 10)


def test_a_slope_that_differs_by_category():
    assert_sound(slope_by_category(0.8, n_rows=350), 10)


@pytest.mark.parametrize("n_components", [1, "auto"])
def test_ordered_items(n_components):
    assert_sound(ordered_items(300, n_components=n_components), 10)


@pytest.mark.parametrize(("others", "n_rows"), [(other_answers, 600), (noise, 250)])
def test_an_odds_ratio_among_unrelated_columns(others, n_rows):
    assert_sound(odds_ratio_among(others, n_rows), 12)


@pytest.mark.parametrize("study", [crossed_factors(4), slope_by_missing_level()])
def test_an_interaction_with_a_level_is_kept_and_is_not_without_products(study, monkeypatch):
    assert_sound(study, 8)
    monkeypatch.setattr(plan, "count_factors", lambda batch: 0)
    with pytest.raises(AssertionError):
        assert_sound(study, 8, n_components=1)


def test_imputations_that_are_too_alike_fail_the_check(monkeypatch):
    def alike(self, X, count, sample=BayesianImputer.sample_imputations):
        tables = sample(self, X, count)
        return [tables[0] + (each - tables[0]) / 2 for each in tables]

    monkeypatch.setattr(BayesianImputer, "sample_imputations", alike)
    with pytest.raises(AssertionError):
        assert_sound(column_study(*KINDS["normal"], n_rows=350), 20)


def test_a_small_study():
    assert_sound(column_study(KINDS["normal"][0], 0.7, n_rows=40), 20)


@pytest.mark.parametrize("study", [large_effect(), large_effect(120, 40, n_components=4)])
def test_a_large_effect_survives_among_many_covariates(study):
    assert_sound(study, 8)


def test_completions_of_a_real_mixed_table_keep_its_correlations():
    scores = mixed_scores(load_mixed("mpg"), share=0.25, seed=5)
    assert 0.92 < scores["kept"] < 1.05
    assert scores["wrong levels"] < 0.35
