"""One population's allele frequencies as emcee sees them: a move of its own, or a density."""

import numpy as np

from skbayes_latent._typing import Draws, Floats
from skbayes_latent.models.alleles.likelihood import TINY, genotype_freq
from skbayes_latent.models.alleles.posterior import (
    TAIL_DF,
    laplace,
    log_posterior,
    log_student,
    to_log_freq,
    to_points,
)
from skbayes_latent.models.sampling.driver import Density, Model, Plan, Sweep
from skbayes_latent.models.sampling.metropolis import accepted

N_WALKERS = 1000
"""A step's cost is mostly overhead until there are hundreds of walkers."""
N_DRAWS = 60
MAX_THIN = 8
START_SPREAD = 3.0
"""Stock moves start this many times wider than the posterior. From further, some never arrive."""


class AlleleModel(Model):
    """Whole-number phenotype `counts`, a Dirichlet `prior`, and a t fitted to their posterior."""

    monitored = ("allele_freq",)

    def __init__(self, forms: Floats, counts: Floats, prior: Floats) -> None:
        self.forms, self.counts, self.prior = forms, counts[:, None], prior
        self.centre, (self.root,) = laplace(forms, self.counts, prior)

    def log_density(self, log_freq: Floats) -> Floats:
        return log_posterior(self.forms, self.counts, self.prior, log_freq)


class AlleleDensity(AlleleModel, Density):
    """A walker is a log-ratio point; the genotypes are summed out."""

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        offsets = START_SPREAD * rng.standard_normal((len(self.root), n_walkers))
        return (self.centre + self.root @ offsets).T

    def log_prob(self, positions: Floats) -> Floats:
        return self.log_density(to_log_freq(positions.T))

    def record(self, positions: Floats) -> Draws:
        return {"allele_freq": np.exp(to_log_freq(positions.T)).T}


class AlleleSweep(AlleleModel, Sweep):
    """A walker is the allele frequencies, then the unseen count of each genotype."""

    def __init__(self, forms: Floats, counts: Floats, prior: Floats) -> None:
        super().__init__(forms, counts, prior)
        self.whiten = np.linalg.inv(self.root)
        phenotype, self.first, self.second = np.nonzero(np.triu(forms))
        identity = np.eye(len(prior))
        self.copies = identity[:, self.first] + identity[:, self.second]  # (allele, genotype)
        self.members = [np.flatnonzero(phenotype == each) for each in range(len(forms))]

    def plan(self, n_walkers: int | None, n_draws: int | None) -> Plan:
        """Plan enough draws for R-hat near 1, thinned where dominance hides much."""
        mode = np.exp(to_log_freq(self.centre))[:-1, 0]
        n_genes = 2 * self.counts.sum() + self.prior.sum()
        if_all_seen = n_genes * (np.diag(mode) - np.outer(mode, mode))
        # The most that not seeing the genotypes inflates any variance.
        inflation = np.linalg.eigvalsh(self.root.T @ if_all_seen @ self.root)[-1]
        thin = int(np.clip(np.round(inflation), 1, MAX_THIN))
        n_walkers = n_walkers or N_WALKERS
        first_draws = n_draws or int(np.clip(N_DRAWS * N_WALKERS // n_walkers, N_DRAWS, 1000))
        return Plan(
            n_walkers=n_walkers,
            n_warmup=10 * thin,
            n_draws=first_draws,
            max_draws=0 if n_draws else 8 * first_draws,
            thin=thin,
        )

    def start(self, n_walkers: int, rng: np.random.Generator) -> Floats:
        """Spread the walkers over all frequencies: R-hat shows only what they have to forget."""
        freq = rng.dirichlet(np.ones(len(self.prior)), n_walkers).T + TINY
        return np.vstack([freq, self.draw_genotypes(freq, rng)]).T

    def update(self, positions: Floats, rng: np.random.Generator) -> None:
        freq, genotypes = np.split(positions.T, [len(self.prior)])
        genotypes[:] = self.draw_genotypes(self.jump(freq, rng), rng)
        freq[:] = self.draw_freq(genotypes, rng)

    def record(self, positions: Floats) -> Draws:
        return {"allele_freq": positions[:, : len(self.prior)]}

    def jump(self, freq: Floats, rng: np.random.Generator) -> Floats:
        """Take an independence Metropolis step with the genotypes summed out.

        The two conditional draws alone crawl when a recessive allele is rare in a large sample.
        """
        n_walkers = freq.shape[1]
        offsets = rng.standard_normal((len(self.root), n_walkers))
        offsets *= np.sqrt(TAIL_DF / rng.chisquare(TAIL_DF, n_walkers))
        new, old = to_log_freq(self.centre + self.root @ offsets), np.log(freq)
        back = self.whiten @ (to_points(old) - self.centre)
        gain = self.log_density(new) - self.log_density(old)
        gain += log_student(back) - log_student(offsets)
        return np.where(accepted(gain, rng), np.exp(new), freq)

    def draw_genotypes(self, freq: Floats, rng: np.random.Generator) -> Floats:
        """Split each phenotype's count among its genotypes, by a chain of binomials."""
        chances = genotype_freq(self.first, self.second, freq) + TINY
        genotypes = np.empty_like(chances)
        for count, members in zip(self.counts[:, 0], self.members, strict=True):
            left = np.asarray(count, dtype=np.int64)
            for place, genotype in enumerate(members[:-1]):
                drawn = rng.binomial(left, chances[genotype] / chances[members[place:]].sum(axis=0))
                genotypes[genotype], left = drawn, left - drawn
            genotypes[members[-1]] = left
        return genotypes

    def draw_freq(self, genotypes: Floats, rng: np.random.Generator) -> Floats:
        """Count the genes, and draw from the conjugate Dirichlet."""
        gammas = rng.standard_gamma(self.prior[:, None] + self.copies @ genotypes)
        return gammas / gammas.sum(axis=0) + TINY
