"""Posterior draws of allele frequencies."""

import numbers
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skbayes_latent._typing import Floats
from skbayes_latent.estimators.allele_base import AlleleEstimator
from skbayes_latent.estimators.base import accept, atomic, check_sampling, seed_from
from skbayes_latent.estimators.reports import arviz_data, summary_table
from skbayes_latent.inputs.alleles.numbers import MAX_COUNT
from skbayes_latent.locus import Locus, as_locus
from skbayes_latent.models.alleles.likelihood import blocks, phenotype_freq
from skbayes_latent.models.alleles.moves import AlleleDensity, AlleleSweep
from skbayes_latent.models.alleles.posterior import MIN_PRIOR
from skbayes_latent.models.alleles.quadrature import posterior_means, posterior_summaries
from skbayes_latent.models.sampling.diagnostics import judge
from skbayes_latent.models.sampling.driver import Plan, Sampling, sample, stock_plan


class AlleleBayes(AlleleEstimator):
    """The posterior of allele frequencies at a locus with dominance, sampled with emcee.

    A Dirichlet prior, Hardy-Weinberg proportions and a multinomial likelihood. The cost does not
    depend on the number of people.

    Parameters
    ----------
    locus : Locus or {"ABO", "A1A2BO", "RhD", "MNSs"}, default="ABO"
    prior : float, array-like of shape (n_alleles,) or mapping, default=1.0
        Dirichlet concentrations, each at least 0.01: as if so many copies of each allele had been
        seen. 1 is flat.
    moves : emcee move, list of moves or of (move, weight), default=None
        Run these stock moves on the log-posterior, as a check on the model's own move.
    n_walkers : int, default=None
        None means 1,000, or at least 32 with `moves`.
    n_draws : int, default=None
        Draws kept per walker. None samples until they suffice.
    random_state : int, RandomState, Generator or None, default=None
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    posterior_ : dict of ndarray
        ``"allele_freq"`` of shape (n_walkers, n_draws, n_alleles), and ``"phenotype_freq"`` of
        shape (n_walkers, n_draws, n_phenotypes).
    alleles_, phenotypes_, genotypes_ : ndarray of str
    allele_freq_, phenotype_freq_, genotype_freq_ : ndarray
        Posterior means.
    genotype_proba_ : ndarray of shape (n_phenotypes, n_genotypes)
        The probability of each genotype for a new person, given their phenotype.
    counts_ : ndarray of shape (n_phenotypes,)
        The pooled counts. The posterior rounds them to whole people.
    sample_size_ : float
    converged_ : bool
        Whether the effective sample sizes and R-hats met their targets. If not, `fit` warns.
    n_iter_ : int
        The steps that each walker took, warm-up included.

    Examples
    --------
    >>> from skbayes_latent import AlleleBayes
    >>> model = AlleleBayes(locus="RhD", random_state=0).fit({"Rh+": 840, "Rh-": 160})
    >>> model.allele_freq_.round(2)
    array([0.6, 0.4])
    """

    def __init__(
        self,
        *,
        locus: Locus | str = "ABO",
        prior: Any = 1.0,
        moves: Any = None,
        n_walkers: int | None = None,
        n_draws: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.locus = locus
        self.prior = prior
        self.moves = moves
        self.n_walkers = n_walkers
        self.n_draws = n_draws
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(
        self, X: Any, y: Any = None, sample_size: Any = None, sample_weight: Any = None
    ) -> Self:
        """Pool the rows into one population, and sample its allele frequencies.

        Parameters
        ----------
        X : rows of counts, a mapping of counts, or a column of phenotypes
        y : ignored
        sample_size : number, array-like of shape (n_rows,) or column name, default=None
            Needed for percentages: the people in each row, or in the whole of a column of
            phenotypes.
        sample_weight : array-like of shape (n_rows,), default=None
            How many times each row counts.
        """
        check_sampling(self.n_walkers, self.n_draws)
        self._pool(X, sample_size, sample_weight)
        sampling = Sampling(seed_from(self.random_state), moves=self.moves, verbose=self.verbose)
        result = sample(*self._planned(), sampling)
        self.converged_, self.n_iter_ = result.converged, result.n_steps
        draws = np.ascontiguousarray(accept(result)["allele_freq"])
        forms, freq = self._forms(), draws.reshape(-1, draws.shape[2]).T.copy()
        shown = [
            phenotype_freq(forms, freq[:, b]).T for b in blocks(freq.shape[1], forms[:, 0].size)
        ]
        self.posterior_ = {
            "allele_freq": draws,
            "phenotype_freq": np.vstack(shown).reshape(*draws.shape[:2], -1),
        }
        self._adopt(freq)
        return self

    def summary(self, level: float = 0.95, *, phenotypes: bool = False) -> pd.DataFrame:
        """Return the posterior of each allele's frequency, with central intervals.

        Parameters
        ----------
        level : float, default=0.95
        phenotypes : bool, default=False
            Summarise the phenotypes' frequencies instead.

        Returns
        -------
        DataFrame
            With ``mean``, ``sd``, ``lower``, ``upper``, ``ess`` and ``r_hat``. R-hat is NaN with
            `moves`, whose walkers are not independent.
        """
        check_is_fitted(self)
        kind, names = ("phenotype", self.phenotypes_) if phenotypes else ("allele", self.alleles_)
        draws, index = self.posterior_[f"{kind}_freq"], pd.Index(names, name=kind)
        return summary_table(draws, index, level, coupled=self.moves is not None)

    def to_arviz(self) -> Any:
        """Return the draws as the `DataTree` that ArviZ reads."""
        check_is_fitted(self)
        labels = {
            "allele_freq": {"allele": self.alleles_.tolist()},
            "phenotype_freq": {"phenotype": self.phenotypes_.tolist()},
        }
        return arviz_data(self.posterior_, labels)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "posterior_" in state and "n_iter_" not in state:  # Format 1 stores only the draws.
            model, plan = self._planned()
            verdict = judge(self.posterior_, model.monitored, coupled=self.moves is not None)
            self.converged_ = verdict.converged
            self.n_iter_ = plan.n_warmup + plan.thin * verdict.n_draws

    def _planned(self) -> tuple[AlleleSweep | AlleleDensity, Plan]:
        data = self._forms(), np.rint(self._head_counts()), self._prior()
        if self.moves is None:
            sweep = AlleleSweep(*data)
            return sweep, sweep.plan(self.n_walkers, self.n_draws)
        plan = stock_plan(len(self.alleles_) - 1, self.n_walkers, self.n_draws)
        return AlleleDensity(*data), plan

    def _prior(self) -> Floats:
        n_alleles = len(as_locus(self.locus).alleles)
        given = [self.prior] * n_alleles if isinstance(self.prior, numbers.Real) else self.prior
        prior = self._per_allele(given, "prior")
        if prior.min() < MIN_PRIOR or prior.max() > MAX_COUNT:
            raise ValueError(
                f"prior must lie between {MIN_PRIOR} and {MAX_COUNT:g}; got {self.prior!r}."
            )
        return prior

    def _estimate_each(self, counts: Floats) -> Floats:
        means, fits = posterior_means(self._forms(), counts, self._prior())
        for row in np.flatnonzero(~fits):
            means[:, row] = self._draws_of(counts[:, row]).mean(axis=0)
        return means

    def _summarise_each(self, counts: Floats, tails: tuple[float, float]) -> dict[str, Any]:
        values, fits = posterior_summaries(self._forms(), counts, self._prior(), tails)
        for row in np.flatnonzero(~fits):
            draws = self._draws_of(counts[:, row])
            values[..., row] = draws.mean(axis=0), draws.std(axis=0), *np.quantile(draws, tails, 0)
        return dict(zip(("mean", "sd", "lower", "upper"), values, strict=True))

    def _draws_of(self, counts: Floats) -> Floats:
        """Sample one row. The seed is fixed, so that its answer depends on nothing else."""
        model = AlleleSweep(self._forms(), np.rint(counts), self._prior())
        draws = accept(sample(model, model.plan(None, None), Sampling(0)))["allele_freq"]
        return draws.reshape(-1, draws.shape[2])


class ABOAlleleBayes(AlleleBayes):
    """The posterior of the A, B and O allele frequencies: `AlleleBayes` at the ABO locus.

    Unnamed counts are in the order A, B, AB, O. The attributes are those of `AlleleBayes`.

    Parameters
    ----------
    prior : float, array-like of shape (3,) or mapping, default=1.0
        Dirichlet concentrations for A, B and O. 1 is flat.
    moves : emcee move, list of moves or of (move, weight), default=None
        Stock moves to run in place of the model's own.
    n_walkers, n_draws : int, default=None
        None is automatic.
    random_state : int, RandomState, Generator or None, default=None
    verbose : bool, default=False

    Examples
    --------
    >>> from skbayes_latent import ABOAlleleBayes
    >>> model = ABOAlleleBayes(random_state=0).fit({"A": 160, "B": 80, "AB": 40, "O": 120})
    >>> model.allele_freq_.round(2)
    array([0.29, 0.16, 0.54])
    """

    locus = "ABO"

    def __init__(
        self,
        *,
        prior: Any = 1.0,
        moves: Any = None,
        n_walkers: int | None = None,
        n_draws: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.prior, self.moves, self.verbose = prior, moves, verbose
        self.n_walkers, self.n_draws, self.random_state = n_walkers, n_draws, random_state
