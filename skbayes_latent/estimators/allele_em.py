"""Maximum-likelihood allele frequencies."""

import numbers
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from skbayes_latent._typing import Floats
from skbayes_latent.estimators.allele_base import AlleleEstimator
from skbayes_latent.estimators.base import atomic, check_choice, seed_from, tail_probabilities
from skbayes_latent.locus import Locus
from skbayes_latent.models.alleles.em import MAX_STEPS, TOLERANCE, estimate, trace
from skbayes_latent.models.alleles.inference import on_boundary, profile_intervals, standard_errors
from skbayes_latent.models.alleles.likelihood import log_likelihood


class AlleleEM(AlleleEstimator):
    """Maximum-likelihood allele frequencies at a locus with dominance, by gene-counting EM.

    Assumes Hardy-Weinberg proportions. Where EM crawls, Newton steps finish the climb, so a
    maximum on the boundary is exact.

    Parameters
    ----------
    locus : Locus or {"ABO", "A1A2BO", "RhD", "MNSs"}, default="ABO"
    init : array-like of shape (n_alleles,), mapping, "random" or None, default=None
        The first start: positive frequencies, a flat Dirichlet draw, or equal frequencies.
    n_init : int, default=1
        The number of starts; all after the first are random. A locus whose likelihood may have
        several peaks, such as MNSs, is also started near each allele's corner.
    tol : float, default=1e-10
        Stop when a step would change no frequency by this fraction of itself. With 0, take
        exactly `max_iter` steps.
    max_iter : int, default=500
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    alleles_, phenotypes_, genotypes_ : ndarray of str
    allele_freq_ : ndarray of shape (n_alleles,)
    phenotype_freq_ : ndarray of shape (n_phenotypes,)
    genotype_freq_ : ndarray of shape (n_genotypes,)
    genotype_proba_ : ndarray of shape (n_phenotypes, n_genotypes)
        The probability of each genotype, given the phenotype.
    counts_ : ndarray of shape (n_phenotypes,)
        The pooled counts; proportions if the sample size is unknown.
    sample_size_ : float or None
    on_boundary_ : ndarray of bool, of shape (n_alleles,)
        Which frequencies are exactly 0 or 1.
    history_ : ndarray of shape (n_steps + 1, n_alleles)
        The start and every iterate of the best run.
    log_likelihood_history_ : ndarray of shape (n_steps + 1,)
    log_likelihood_ : float
        Without the multinomial coefficient; per person if the sample size is unknown.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from skbayes_latent import AlleleEM, Locus
    >>> moths = AlleleEM(locus=Locus.from_dominance("C", "I", "T"))
    >>> moths.fit({"C": 85, "I": 196, "T": 341}).allele_freq_.round(4)
    array([0.0708, 0.1887, 0.7404])
    """

    def __init__(
        self,
        *,
        locus: Locus | str = "ABO",
        init: Any = None,
        n_init: int = 1,
        tol: float = TOLERANCE,
        max_iter: int = MAX_STEPS,
        random_state: Any = None,
    ) -> None:
        self.locus = locus
        self.init = init
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    @atomic
    def fit(
        self, X: Any, y: Any = None, sample_size: Any = None, sample_weight: Any = None
    ) -> Self:
        """Pool the rows into one population, and estimate its allele frequencies.

        Parameters
        ----------
        X : rows of counts, a mapping of counts, or a column of phenotypes
        y : ignored
        sample_size : number, array-like of shape (n_rows,) or column name, default=None
            The people in each row of percentages, or in the whole of a column of phenotypes.
        sample_weight : array-like of shape (n_rows,), default=None
            How many times each row counts.
        """
        check_scalar(self.n_init, "n_init", numbers.Integral, min_val=1)
        check_scalar(self.max_iter, "max_iter", numbers.Integral, min_val=1)
        check_scalar(self.tol, "tol", numbers.Real, min_val=0)
        self._pool(X, sample_size, sample_weight)
        forms = self._forms()
        path, self.converged_ = trace(forms, self.counts_, self._starts(), self.tol, self.max_iter)
        self._adopt(path[:, -1:])
        self.history_, self.n_iter_ = path.T, path.shape[1] - 1
        self.log_likelihood_history_ = log_likelihood(forms, self.counts_[:, None], path)
        self.log_likelihood_ = float(self.log_likelihood_history_[-1])
        self.on_boundary_ = on_boundary(self.allele_freq_)
        self._warn_if_unsettled()
        return self

    @property
    def standard_errors_(self) -> Floats:
        """Standard errors from the observed information, of shape (n_alleles,).

        NaN for a frequency on the boundary, where only the interval in `summary` has meaning.
        """
        counts = self._head_counts()[:, None]
        return standard_errors(self._forms(), counts, self.allele_freq_[:, None])[:, 0]

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Return the maximum-likelihood estimates with profile-likelihood intervals.

        Parameters
        ----------
        level : float, default=0.95

        Returns
        -------
        DataFrame
            One row an allele: ``estimate``, ``std_error``, ``lower``, ``upper``, ``on_boundary``.
        """
        columns = self._summarise_each(self._head_counts()[:, None], tail_probabilities(level))
        index = pd.Index(self.alleles_, name="allele")
        return pd.DataFrame({name: values[:, 0] for name, values in columns.items()}, index)

    def _estimate_each(self, counts: Floats) -> Floats:
        return estimate(self._forms(), counts)

    def _summarise_each(self, counts: Floats, tails: tuple[float, float]) -> dict[str, Any]:
        forms, freq = self._forms(), self._estimate_each(counts)
        errors = standard_errors(forms, counts, freq)
        lower, upper = profile_intervals(forms, counts, freq, errors, tails[1])
        return {
            "estimate": freq,
            "std_error": errors,
            "lower": lower,
            "upper": upper,
            "on_boundary": on_boundary(freq),
        }

    def _starts(self) -> Floats:
        rng = np.random.default_rng(seed_from(self.random_state))
        starts = rng.dirichlet(np.ones(len(self.alleles_)), size=self.n_init).T
        if isinstance(self.init, str):
            check_choice(self.init, "init", ("random",))
        else:
            starts[:, 0] = 1.0 if self.init is None else self._per_allele(self.init, "init")
        return starts / starts.sum(axis=0)

    def _warn_if_unsettled(self) -> None:
        if not self.converged_ and self.tol > 0:
            problem = f"EM had not converged after max_iter={self.max_iter} steps. Raise max_iter."
        elif self.converged_ and (open_alleles := self._undetermined()):
            problem = (
                f"These counts do not determine the frequencies of {open_alleles}: other values "
                "fit equally well. The intervals in summary() show how far they range."
            )
        else:
            return
        warnings.warn(problem, ConvergenceWarning, stacklevel=4)

    def _undetermined(self) -> list[str]:
        errors = standard_errors(self._forms(), self.counts_[:, None], self.allele_freq_[:, None])
        return self.alleles_[np.isinf(errors[:, 0])].tolist()


class ABOAlleleEM(AlleleEM):
    """Maximum-likelihood frequencies of the A, B and O alleles: `AlleleEM` at the ABO locus.

    Unnamed counts are in the order A, B, AB, O. The attributes are those of `AlleleEM`.

    Parameters
    ----------
    init : array-like of shape (3,), mapping or "random", default=(0.2, 0.2, 0.6)
        The first start.
    n_init : int, default=1
        The number of starts; all after the first are random.
    tol : float, default=1e-10
        The relative change at which to stop. With 0, take exactly `max_iter` steps.
    max_iter : int, default=500
    random_state : int, RandomState, Generator or None, default=None

    Examples
    --------
    >>> from skbayes_latent import ABOAlleleEM
    >>> model = ABOAlleleEM().fit({"A": 160, "B": 80, "AB": 40, "O": 120})
    >>> model.allele_freq_.round(4)
    array([0.2923, 0.163 , 0.5447])
    >>> model.predict(["A+", "0 neg"]).tolist()
    ['A/O', 'O/O']
    """

    locus = "ABO"

    def __init__(
        self,
        *,
        init: Any = (0.2, 0.2, 0.6),
        n_init: int = 1,
        tol: float = TOLERANCE,
        max_iter: int = MAX_STEPS,
        random_state: Any = None,
    ) -> None:
        self.init, self.n_init, self.random_state = init, n_init, random_state
        self.tol, self.max_iter = tol, max_iter
