import numpy as np
import pytest

from skbayes_latent.models.sampling.diagnostics import NEGLIGIBLE_DRIFT, has_settled


def resting(seed, n_steps=24):
    """Eight walkers, each about its own mode, in quantities of unequal scale."""
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(8, 1, 3)) + rng.normal(size=(8, n_steps, 3))) * [0.01, 0.1, 1]


def test_walkers_at_rest_in_different_modes_have_settled():
    assert all(has_settled(resting(seed)) for seed in range(50))


def test_an_early_climb_is_forgiven():
    assert has_settled(resting(0) + 50 * np.exp(-np.arange(24.0))[:, None])


@pytest.mark.parametrize("slope", [-0.02, 0.02])
def test_one_quantity_on_a_steady_course_has_not(slope):
    assert not has_settled(resting(0) + np.outer(np.arange(24), [slope, 0, 0]))


def test_a_drift_too_small_to_matter_is_ignored():
    assert has_settled(np.tile(np.linspace(0, NEGLIGIBLE_DRIFT, 24)[:, None], (8, 1, 1)))


def test_nan_has_not_settled():
    trace = resting(0)
    trace[3, -1, 1] = np.nan
    assert not has_settled(trace)
