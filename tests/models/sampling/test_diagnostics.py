import numpy as np
import pytest

from skbayes_latent.models.sampling.diagnostics import NEGLIGIBLE_DRIFT, has_settled

SCALES = np.array([0.01, 0.1, 1])


def resting(seed, n_steps=24):
    """Eight walkers about one centre, in quantities of unequal scale."""
    return np.random.default_rng(seed).normal(size=(8, n_steps, 3)) * SCALES


def test_walkers_at_rest_have_settled():
    assert all(has_settled(resting(seed, n_steps)) for seed in range(50) for n_steps in (6, 24))


def test_an_early_climb_is_forgiven():
    assert has_settled(resting(0) + 50 * np.exp(-np.arange(24.0))[:, None])


@pytest.mark.parametrize("slope", [-0.05, 0.05])
def test_one_quantity_on_a_steady_course_has_not(slope):
    assert not has_settled(resting(0) + np.outer(np.arange(24), [slope, 0, 0]))


def test_disagreement_between_walkers_only_makes_it_harder():
    rng = np.random.default_rng(0)
    for seed in range(20):
        trace = resting(seed) + rng.uniform(0, 0.5) * np.arange(24)[:, None] * SCALES
        offsets = rng.normal(size=(8, 1, 3)) * SCALES
        verdicts = [has_settled(trace + size * offsets) for size in (0, 1, 3, 10)]
        assert verdicts == sorted(verdicts, reverse=True)
        assert not verdicts[-1]


def test_disagreement_within_the_data_s_own_error_is_forgiven():
    trace = resting(0) + np.linspace(-0.2, 0.2, 8)[:, None, None]
    assert not has_settled(trace)
    assert has_settled(trace, errors=0.15)


def test_a_drift_too_small_to_matter_is_ignored():
    assert has_settled(np.tile(np.linspace(0, NEGLIGIBLE_DRIFT, 24)[:, None], (8, 1, 1)))


def test_nan_has_not_settled():
    trace = resting(0)
    trace[3, -1, 1] = np.nan
    assert not has_settled(trace)
