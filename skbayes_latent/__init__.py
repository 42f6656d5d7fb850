"""scikit-learn estimators for what a data set does not show."""

from skbayes_latent.estimators.allele_bayes import ABOAlleleBayes, AlleleBayes
from skbayes_latent.estimators.allele_counts import (
    abo_by_rh,
    count_phenotypes,
    phenotype_percentages,
)
from skbayes_latent.estimators.allele_em import ABOAlleleEM, AlleleEM
from skbayes_latent.estimators.classifier import BayesianMissingClassifier
from skbayes_latent.estimators.imputer import BayesianImputer
from skbayes_latent.estimators.regressor import BayesianMissingRegressor
from skbayes_latent.locus import Locus
from skbayes_latent.pooling import pool, pool_test
from skbayes_latent.validation import check_imputation

__all__ = [
    "ABOAlleleBayes",
    "ABOAlleleEM",
    "AlleleBayes",
    "AlleleEM",
    "BayesianImputer",
    "BayesianMissingClassifier",
    "BayesianMissingRegressor",
    "Locus",
    "abo_by_rh",
    "check_imputation",
    "count_phenotypes",
    "phenotype_percentages",
    "pool",
    "pool_test",
]
