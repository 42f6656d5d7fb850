import numpy as np
import pytest

from skbayes_latent.models.sampling.driver import Plan, Sampling, sample
from skbayes_latent.models.sampling.warmup import PATIENCE, Settling


class Staged(Settling):
    """In each stage, walkers close this share of the way to a new centre at every step."""

    def __init__(self, *rates):
        self.rates = rates

    def start(self, n_walkers, rng):
        self.begin(9)
        return np.full((n_walkers, 1), 50.0)

    def update(self, positions, rng):
        stage = min(len(self.traces), len(self.rates) - 1)
        positions += self.rates[stage] * (100 * stage - positions)
        positions += 0.01 * rng.normal(size=positions.shape)

    def next_stage(self, positions):
        self.begin(9)
        return len(self.traces) < len(self.rates)

    def summarise(self, positions):
        return positions.copy()

    def record(self, positions):
        return {"x": positions}


def run(*rates):
    return sample(Staged(*rates), Plan(8, 1, 1), Sampling(0)).models[0]


def test_a_stage_runs_on_until_it_has_settled():
    move = run(1.0, 0.5)
    assert move.settled
    assert move.traces[0].shape[1] == 9 < move.traces[1].shape[1]


@pytest.mark.parametrize("slow", range(3))
def test_any_stage_that_does_not_settle_counts(slow):
    move = run(*np.where(np.arange(3) == slow, 0.01, 1.0))
    assert not move.settled
    assert move.traces[slow].shape[1] >= 9 * PATIENCE
