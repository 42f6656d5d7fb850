import emcee
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import COVARIANCE, MEAN

from skbayes_latent.models.sampling.diagnostics import diagnose
from skbayes_latent.models.sampling.driver import (
    TARGET_ESS,
    Density,
    Plan,
    Sweep,
    sample,
    stock_plan,
)

ROOT = np.linalg.cholesky(COVARIANCE)


class Autoregression(Sweep):
    """Leaves the target invariant, with a known autocorrelation time."""

    monitored = ("x",)

    def __init__(self, memory, offset=0.0):
        self.memory, self.offset = memory, offset

    def start(self, n_walkers, rng):
        return MEAN + (self.offset + rng.normal(size=(n_walkers, 4))) @ ROOT.T

    def update(self, positions, rng):
        noise = np.sqrt(1 - self.memory**2) * rng.normal(size=positions.shape) @ ROOT.T
        positions[:] = MEAN + self.memory * (positions - MEAN) + noise

    def record(self, positions):
        return {"x": positions}


class Normal(Density):
    monitored, offset = ("x",), 0.0
    start, record = Autoregression.start, Autoregression.record

    def log_prob(self, positions):
        return -0.5 * (np.linalg.solve(ROOT, (positions - MEAN).T) ** 2).sum(axis=0)


def largest_z(draws, coupled=False):
    ess = diagnose(draws, coupled=coupled)[0]
    return np.max(np.abs(draws.mean(axis=(0, 1)) - MEAN) / np.sqrt(np.diag(COVARIANCE) / ess))


def test_ess_matches_the_autocorrelation_time():
    draws = sample(Autoregression(0.5), Plan(40, 0, 500), seed=0).draws["x"]
    for coupled in (False, True):
        assert diagnose(draws, coupled=coupled)[0] == pytest.approx(20_000 / 3, rel=0.15)


def test_runs_on_until_the_draws_suffice():
    result = sample(Autoregression(0.9), Plan(8, 0, 50, max_draws=5000), seed=0)
    assert result.shortfall is None
    assert diagnose(result.draws["x"], coupled=False)[0].min() >= TARGET_ESS


def test_draws_from_before_the_walkers_settle_are_dropped():
    result = sample(Autoregression(0.9, offset=1e3), Plan(8, 0, 100, max_draws=5000), seed=0)
    assert result.shortfall is None
    assert np.abs((result.draws["x"] - MEAN) / np.sqrt(np.diag(COVARIANCE))).max() < 6


def test_a_short_run_says_what_to_do():
    assert "Refit with n_draws=" in sample(Autoregression(0.9), Plan(8, 0, 50), seed=0).shortfall


def test_stock_moves_sample_the_density():
    result = sample(Normal(), stock_plan(4, None, None), seed=0, moves=emcee.moves.DEMove())
    assert largest_z(result.draws["x"], coupled=True) < 4


@pytest.mark.parametrize("moves", [None, emcee.moves.StretchMove()])
def test_a_seed_decides_everything_and_global_state_nothing(moves):
    runs = []
    for global_seed, seed in [(1, 0), (2, 0), (1, 1)]:
        np.random.seed(global_seed)  # noqa: NPY002
        model = Autoregression(0.5) if moves is None else Normal()
        runs.append(sample(model, Plan(16, 5, 10), seed=seed, moves=moves).draws["x"])
        assert np.random.random() == np.random.RandomState(global_seed).random()  # noqa: NPY002
    assert_array_equal(runs[0], runs[1])
    assert not np.array_equal(runs[0], runs[2])


def test_jobs_change_nothing_and_spare_walkers_are_dropped():
    plan = Plan(11, 3, 20, max_draws=200, ensemble_size=4, width=4)
    one, two = (sample(Autoregression(0.5), plan, seed=0, n_jobs=n).draws["x"] for n in (1, 2))
    assert len(one) == 11
    assert_array_equal(one, two)


@pytest.mark.parametrize("ensemble_size", [None, 4])
def test_progress_shows_only_when_verbose(capsys, ensemble_size):
    plan = Plan(8, 5, 5, ensemble_size=ensemble_size)
    sample(Autoregression(0.5), plan, seed=0)
    assert capsys.readouterr().err == ""
    sample(Autoregression(0.5), plan, seed=0, verbose=True)
    assert "100%" in capsys.readouterr().err


def test_refusals():
    with pytest.raises(ValueError, match="41 dimensions"):
        stock_plan(41, None, None)
    with pytest.raises(ValueError, match="n_walkers >= 20"):
        stock_plan(10, 8, None)
    with pytest.raises(ValueError, match="wrong distribution"):
        sample(Normal(), Plan(16, 1, 1), seed=0, moves=[(emcee.moves.DESnookerMove(), 1.0)])
    with pytest.raises(TypeError, match="must be an emcee move"):
        sample(Normal(), Plan(16, 1, 1), seed=0, moves="stretch")
