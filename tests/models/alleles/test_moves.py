"""Simulation-based calibration: the truth's rank among its posterior draws is uniform."""

import numpy as np
import pytest
from allele_support import WORKED, ExactPosterior, abo_phenotypes
from scipy import stats

from skbayes_latent import Locus
from skbayes_latent.models.alleles.moves import AlleleSweep
from skbayes_latent.models.sampling.driver import Plan, Sampling, sample


class WithoutJump(AlleleSweep):
    def jump(self, freq, rng):
        return freq


class Overconfident(AlleleSweep):
    def draw_freq(self, genotypes, rng):
        return super().draw_freq(4 * genotypes, rng)


def calibration_pvalue(move, n_datasets=200, n_ranks=10):
    rng, forms = np.random.default_rng(0), Locus.preset("ABO").indicator()
    prior, plan = np.array([1.0, 0.7, 2.0]), Plan(n_walkers=n_ranks - 1, n_warmup=8, n_draws=1)
    ranks = []
    for seed, truth in enumerate(rng.dirichlet(prior, size=n_datasets)):
        counts = rng.multinomial(rng.choice([3, 30, 300]), abo_phenotypes(*truth))
        result = sample(move(forms, 1.0 * counts, prior), plan, Sampling(seed=seed))
        ranks.append((result.draws["allele_freq"][:, 0] < truth).sum(axis=0))
    tallies = [np.bincount(each, minlength=n_ranks) for each in np.transpose(ranks)]
    return stats.chisquare(tallies, axis=1).pvalue.min()


@pytest.mark.parametrize("move", [AlleleSweep, WithoutJump])
def test_the_move_is_calibrated(move):
    assert calibration_pvalue(move) > 0.003


def test_an_overconfident_move_is_caught():
    assert calibration_pvalue(Overconfident) < 1e-6


def test_walkers_start_far_wider_than_the_posterior():
    move = AlleleSweep(Locus.preset("ABO").indicator(), np.array(WORKED, float), np.ones(3))
    starts = move.record(move.start(200, np.random.default_rng(0)))["allele_freq"]
    assert (starts.std(axis=0) > 5 * ExactPosterior(WORKED).sd).all()


def test_genotypes_add_up_to_the_phenotypes():
    counts = np.array([295.0, 107, 379, 322, 102, 214])
    move = AlleleSweep(Locus.preset("MNSs").indicator(), counts, np.ones(4))
    genotypes = move.start(5, np.random.default_rng(0))[:, 4:]
    assert (genotypes >= 0).all()
    for count, members in zip(counts, move.members, strict=True):
        assert (genotypes[:, members].sum(axis=1) == count).all()
