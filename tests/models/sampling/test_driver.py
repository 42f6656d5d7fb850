from dataclasses import replace

import emcee
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from support import COVARIANCE, MEAN

from skbayes_latent import BayesianMissingRegressor
from skbayes_latent.models.sampling.diagnostics import TARGET_ESS, diagnose
from skbayes_latent.models.sampling.driver import Density, Plan, Sampling, Sweep, sample, stock_plan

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
    draws = sample(Autoregression(0.5), Plan(40, 0, 500), Sampling(0)).draws["x"]
    for coupled in (False, True):
        assert diagnose(draws, coupled=coupled)[0] == pytest.approx(20_000 / 3, rel=0.15)


def test_runs_on_until_the_draws_suffice():
    result = sample(Autoregression(0.9), Plan(8, 0, 50, max_draws=5000), Sampling(0))
    assert result.shortfall is None
    assert diagnose(result.draws["x"], coupled=False)[0].min() >= TARGET_ESS


def test_draws_from_before_the_walkers_settle_are_dropped():
    result = sample(Autoregression(0.9, offset=1e3), Plan(8, 0, 100, max_draws=5000), Sampling(0))
    assert result.shortfall is None
    assert np.abs((result.draws["x"] - MEAN) / np.sqrt(np.diag(COVARIANCE))).max() < 6


def test_a_short_run_says_what_to_do():
    assert (
        "Refit with n_draws=" in sample(Autoregression(0.9), Plan(8, 0, 50), Sampling(0)).shortfall
    )


@pytest.mark.parametrize("offset", [0, 1e3])
def test_the_result_counts_every_step(offset):
    steps = []

    class Counted(Autoregression):
        def update(self, positions, rng):
            steps.append(len(positions))
            super().update(positions, rng)

    result = sample(Counted(0.9, offset), Plan(8, 7, 50, max_draws=5000, thin=2), Sampling(0))
    assert result.converged
    assert result.n_steps == len(steps) > 107
    short = sample(Autoregression(0.9), Plan(8, 7, 50, thin=2), Sampling(0))
    assert (short.converged, short.n_steps) == (False, 107)


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_walkers_that_never_meet_are_worth_a_draw_each(coupled, jitter):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(32, 1, 2)) + jitter * rng.normal(size=(32, 500, 2))
    assert diagnose(draws, coupled=coupled)[0].max() < 2 * 32


def test_many_coupled_walkers_do_not_excuse_a_short_chain():
    result = sample(Normal(), Plan(400, 0, 100), Sampling(0, moves=emcee.moves.DEMove()))
    assert diagnose(result.draws["x"], coupled=True)[0].min() > TARGET_ESS
    assert not result.converged


def test_a_regressor_whose_move_goes_nowhere_warns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 2))
    model = BayesianMissingRegressor(moves=emcee.moves.GaussianMove(1e-6), random_state=0)
    with pytest.warns(ConvergenceWarning, match="moves=None"):
        model.set_params(n_draws=500).fit(X, X @ [3, 2] + rng.normal(size=50))
    assert model.summary()["ess"].max() < 100


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_draws_that_are_not_finite_stop_the_run(value):
    class Broken(Autoregression):
        def record(self, positions):
            return {"x": np.where(positions > MEAN, value, positions)}

    result = sample(Broken(0.0), Plan(40, 0, 50, max_draws=5000), Sampling(0))
    assert (result.converged, result.n_steps) == (False, 50)
    assert "NaN or infinity" in result.shortfall


@pytest.mark.parametrize("moves", [None, emcee.moves.StretchMove()])
def test_another_global_bit_generator_changes_nothing(moves):
    model, plan = Autoregression(0.5) if moves is None else Normal(), Plan(16, 5, 10, max_draws=20)
    expected, original = (
        sample(model, plan, Sampling(0, moves=moves)),
        np.random.get_bit_generator(),
    )
    np.random.set_bit_generator(np.random.PCG64(0))
    try:
        result = sample(model, plan, Sampling(0, moves=moves))
    finally:
        np.random.set_bit_generator(original)
    assert_array_equal(result.draws["x"], expected.draws["x"])


def test_stock_moves_sample_the_density():
    result = sample(Normal(), stock_plan(4, None, None), Sampling(0, moves=emcee.moves.DEMove()))
    assert largest_z(result.draws["x"], coupled=True) < 4


@pytest.mark.parametrize("moves", [None, emcee.moves.StretchMove()])
def test_a_seed_decides_everything_and_global_state_nothing(moves):
    runs = []
    for global_seed, seed in [(1, 0), (2, 0), (1, 1)]:
        np.random.seed(global_seed)  # noqa: NPY002
        model = Autoregression(0.5) if moves is None else Normal()
        runs.append(sample(model, Plan(16, 5, 10), Sampling(seed, moves=moves)).draws["x"])
        assert np.random.random() == np.random.RandomState(global_seed).random()  # noqa: NPY002
    assert_array_equal(runs[0], runs[1])
    assert not np.array_equal(runs[0], runs[2])


def test_jobs_change_nothing_and_spare_walkers_are_dropped():
    plan = Plan(11, 3, 20, max_draws=200, ensemble_size=4, width=4)
    one, two = (sample(Autoregression(0.5), plan, Sampling(0, n_jobs=n)).draws["x"] for n in (1, 2))
    assert len(one) == 11
    assert_array_equal(one, two)


@pytest.mark.parametrize("ensemble_size", [None, 4])
def test_progress_shows_only_when_verbose(capsys, ensemble_size):
    plan = Plan(8, 5, 5, ensemble_size=ensemble_size)
    sample(Autoregression(0.5), plan, Sampling(0))
    assert capsys.readouterr().err == ""
    sample(Autoregression(0.5), plan, Sampling(0, verbose=True))
    assert f"Sampling: {10 * 8 // (ensemble_size or 8)}step" in capsys.readouterr().err


def test_refusals():
    with pytest.raises(ValueError, match="41 dimensions"):
        stock_plan(41, None, None)
    with pytest.raises(ValueError, match="n_walkers >= 20"):
        stock_plan(10, 8, None)
    with pytest.raises(ValueError, match="wrong distribution"):
        sample(Normal(), Plan(16, 1, 1), Sampling(0, moves=[(emcee.moves.DESnookerMove(), 1.0)]))
    with pytest.raises(TypeError, match="must be an emcee move"):
        sample(Normal(), Plan(16, 1, 1), Sampling(0, moves="stretch"))


def test_walkers_in_modes_of_their_own_are_cured_by_more_walkers_and_not_by_more_draws():
    class Modes(Autoregression):
        def start(self, n_walkers, rng):
            self.modes = rng.normal(size=(n_walkers, 1))
            return self.modes.copy()

        def update(self, positions, rng):
            positions[:] = self.modes + rng.normal(size=positions.shape)

    plan = Plan(16, 0, 20, max_draws=20, settles_for_less=True, ensemble_size=8)
    assert not sample(Modes(0.0), plan, Sampling(0)).converged
    result = sample(Modes(0.0), replace(plan, adds_walkers=True), Sampling(0))
    assert result.converged
    assert result.draws["x"].shape[1] == 20 < 32 < len(result.draws["x"])
