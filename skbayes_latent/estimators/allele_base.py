"""What the maximum-likelihood and the Bayesian allele estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skbayes_latent._typing import Floats
from skbayes_latent.estimators.allele_populations import (
    SampleSizeError,
    comparable_counts,
    long_table,
    read_populations,
)
from skbayes_latent.estimators.base import LatentEstimator, check_choice, tail_probabilities
from skbayes_latent.inputs.alleles.tables import People, Rows, read, read_pooled
from skbayes_latent.locus import Locus, as_locus
from skbayes_latent.models.alleles.inference import (
    ChiSquareResult,
    hardy_weinberg_test,
    homogeneity_test,
)
from skbayes_latent.models.alleles.likelihood import genotype_freq

NEARLY_ABSENT = 1e-100
"""Stands in for a frequency of zero, so that a phenotype unseen at fit still has genotypes."""


class AlleleEstimator(TransformerMixin, LatentEstimator, ABC):
    """Everything that follows from fitted genotype frequencies."""

    locus: Locus | str

    @abstractmethod
    def _estimate_each(self, counts: Floats) -> Floats:
        """Return each population's own frequencies, shaped (allele, population)."""

    @abstractmethod
    def _summarise_each(self, counts: Floats, tails: tuple[float, float]) -> dict[str, Any]:
        """Return the columns of `population_table`, each shaped (allele, population)."""

    def transform(self, X: Any) -> Any:
        """Return the share of each allele in each row.

        A row of counts gets its own estimate, whatever was fitted. A person gets the expected
        share of their two alleles. A blank row or label gets `allele_freq_`.

        Parameters
        ----------
        X : rows of counts, a mapping of counts, or a column of phenotypes

        Returns
        -------
        ndarray of shape (n_rows, n_alleles)
            A one-row DataFrame for a pandas column of counts, whose index does not name rows.
        """
        data = self._read(X)
        if isinstance(data, People):
            copies = np.eye(len(self.alleles_))[as_locus(self.locus).indices()[1:]].sum(axis=0)
            return data.spread(self._genotypes_by_label() @ copies / 2)
        filled = data.filled
        if filled.all():
            freq = self._estimate_each(data.counts).T
        else:
            freq = np.tile(self.allele_freq_, (len(filled), 1))
            if filled.any():
                freq[filled] = self._estimate_each(data.counts[:, filled]).T
        if isinstance(X, pd.Series | pd.DataFrame) and len(X) != len(freq):
            # Otherwise set_output would give this one row the index of the counts.
            return pd.DataFrame(freq, columns=self.alleles_)
        return freq

    def predict(self, X: Any) -> Any:
        """Return each person's likeliest genotype, or each row's expected phenotype counts.

        Parameters
        ----------
        X : rows of counts, a mapping of counts, or a column of phenotypes

        Returns
        -------
        ndarray of shape (n_people,) or (n_rows, n_phenotypes)
            Names from `genotypes_`, or each row's total times `phenotype_freq_`.
        """
        data = self._read(X)
        if isinstance(data, People):
            return data.spread(self.genotypes_[self._genotypes_by_label().argmax(axis=1)])
        return np.outer(data.counts.sum(axis=0), self.phenotype_freq_)

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each of `genotypes_`, for a person or for a row's members.

        Parameters
        ----------
        X : rows of counts, a mapping of counts, or a column of phenotypes

        Returns
        -------
        ndarray of shape (n_rows, n_genotypes)
        """
        data = self._read(X)
        if isinstance(data, People):
            return data.spread(self._genotypes_by_label())
        weights = np.vstack([data.counts, ~data.filled])
        return (weights / weights.sum(axis=0)).T @ self._genotypes_by_label()

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log probability of a person's phenotype; higher is better.

        Parameters
        ----------
        X : rows of counts, a mapping of counts, or a column of phenotypes
        y : ignored
        sample_weight : array-like of shape (n_rows,), default=None
        """
        check_is_fitted(self)
        counts, _ = read_pooled(X, tuple(self.phenotypes_), None, sample_weight)
        with np.errstate(divide="ignore"):
            return float(
                counts[counts > 0] @ np.log(self.phenotype_freq_[counts > 0]) / counts.sum()
            )

    def phenotype_table(self) -> pd.DataFrame:
        """Return the ``observed`` and ``expected`` count of each phenotype in the fitted data."""
        counts = self._head_counts()
        columns = {"observed": counts, "expected": counts.sum() * self.phenotype_freq_}
        return pd.DataFrame(columns, index=pd.Index(self.phenotypes_, name="phenotype"))

    def hwe_test(self, method: str = "pearson") -> ChiSquareResult:
        """Test the fitted counts against Hardy-Weinberg proportions at their maximum likelihood.

        Parameters
        ----------
        method : {"pearson", "g"}, default="pearson"
            Pearson's statistic, or the likelihood-ratio statistic G.

        Returns
        -------
        ChiSquareResult
            With ``statistic``, ``df`` and ``pvalue``. ``df`` is the number of phenotypes less the
            number of alleles, leaving out those with frequency zero. If absent alleles leave
            nothing to test, the result is ``(0.0, 0, 1.0)``.
        """
        check_choice(method, "method", ("pearson", "g"))
        counts = self._head_counts()
        if len(self.phenotypes_) <= len(self.alleles_):
            raise ValueError(
                f"No degrees of freedom are left for a test: {len(self.alleles_)} allele "
                f"frequencies can fit {len(self.phenotypes_)} phenotypes exactly."
            )
        return hardy_weinberg_test(self._forms(), counts, pearson=method == "pearson")

    def homogeneity_test(self, X: Any, sample_size: Any = None) -> ChiSquareResult:
        """Test by likelihood ratio whether populations share their allele frequencies.

        It uses only `X`, so it needs no fit. Totals are left out, and so are rows with no name,
        such as the ``"(blank)"`` of `count_phenotypes`.

        Parameters
        ----------
        X : rows of counts, one a population
        sample_size : number, array-like of shape (n_rows,) or column name, default=None
            The people in each row, for percentages.

        Returns
        -------
        ChiSquareResult
            With ``statistic``, ``df`` and ``pvalue``.
        """
        counts = comparable_counts(self._populations(X, sample_size))
        if counts.shape[1] < 2:
            raise ValueError(
                f"The test needs two or more named populations; got {counts.shape[1]}."
            )
        return homogeneity_test(self._forms(), counts)

    def population_table(
        self, X: Any, level: float = 0.95, sample_size: Any = None
    ) -> pd.DataFrame:
        """Return each population's own estimates and intervals. It needs no fit.

        Parameters
        ----------
        X : rows of counts, one a population
            Named by the index or, failing that, the first text column. Blank rows are left out.
        level : float, default=0.95
        sample_size : number, array-like of shape (n_rows,) or column name, default=None
            The people in each row, for percentages.

        Returns
        -------
        DataFrame
            Indexed by population and allele: ``n``, then the estimate, its spread, ``lower`` and
            ``upper``, named as in `summary`.
        """
        tails = tail_probabilities(level)
        rows = self._populations(X, sample_size)
        columns = self._summarise_each(rows.counts[:, rows.filled], tails)
        return long_table(rows, columns, "allele", as_locus(self.locus).alleles, level)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the columns of `transform`: the alleles, whatever the input."""
        check_is_fitted(self)
        return self.alleles_.copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.string = True
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        return tags

    def _pool(self, X: Any, sample_size: Any, sample_weight: Any) -> None:
        """Start a fit: store the names and the pooled counts."""
        locus = as_locus(self.locus)
        counts, sized = read_pooled(X, locus.phenotypes, sample_size, sample_weight)
        if len(getattr(X, "shape", ())) == 2 and not _has_mixed_names(X):
            validate_data(self, X, skip_check_array=True)
        self.alleles_ = np.array(locus.alleles, dtype=object)
        self.phenotypes_ = np.array(locus.phenotypes, dtype=object)
        self.genotypes_ = np.array(list(locus.genotypes), dtype=object)
        self.counts_ = counts if sized else counts / counts.sum()
        self.sample_size_ = float(counts.sum()) if sized else None

    def _adopt(self, freq: Floats) -> None:
        """Finish a fit: average over allele frequencies shaped (allele, draw)."""
        phenotype, first, second = as_locus(self.locus).indices()
        shows = np.arange(len(self.phenotypes_))[:, None] == phenotype
        self.allele_freq_ = freq.mean(axis=1)
        self.genotype_freq_ = genotype_freq(first, second, freq).mean(axis=1)
        self.phenotype_freq_ = shows @ self.genotype_freq_
        limit = genotype_freq(first, second, self.allele_freq_[:, None] + NEARLY_ABSENT)[:, 0]
        joint = shows * np.where(self.phenotype_freq_[:, None] > 0, self.genotype_freq_, limit)
        self.genotype_proba_ = joint / joint.sum(axis=1, keepdims=True)

    def _per_allele(self, values: Any, name: str) -> Floats:
        """Return an argument that holds one positive number per allele, in order or by name."""
        alleles = as_locus(self.locus).alleles
        ordered = values
        if isinstance(values, Mapping | pd.Series):
            ordered = [values[each] for each in alleles] if set(values.keys()) == {*alleles} else []
        array = np.asarray(ordered)
        if array.shape != (len(alleles),) or array.dtype.kind not in "iuf":
            raise ValueError(f"{name} needs one number for each of {alleles}; got {values!r}.")
        if not (np.isfinite(array) & (array > 0)).all():
            raise ValueError(f"{name} must be positive and finite; got {values!r}.")
        return array.astype(float)

    def _forms(self) -> Floats:
        return as_locus(self.locus).indicator()

    def _read(self, X: Any) -> People | Rows:
        check_is_fitted(self)
        return read(X, tuple(self.phenotypes_))

    def _populations(self, X: Any, sample_size: Any) -> Rows:
        return read_populations(X, as_locus(self.locus).phenotypes, sample_size)

    def _head_counts(self) -> Floats:
        check_is_fitted(self)
        if self.sample_size_ is None:
            raise SampleSizeError
        return self.counts_

    def _genotypes_by_label(self) -> Floats:
        """Genotype probabilities given each phenotype, and last, given nothing."""
        return np.vstack([self.genotype_proba_, self.genotype_freq_])


def _has_mixed_names(X: Any) -> bool:
    """scikit-learn refuses such column names, but the integer 0 beside "A" is a way to write O."""
    return len({type(name) for name in getattr(X, "columns", ())}) > 1
