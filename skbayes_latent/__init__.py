"""scikit-learn estimators for what a data set does not show."""

from skbayes_latent.estimators.allele_bayes import ABOAlleleBayes, AlleleBayes
from skbayes_latent.estimators.allele_counts import count_phenotypes
from skbayes_latent.estimators.allele_em import ABOAlleleEM, AlleleEM
from skbayes_latent.estimators.imputer import BayesianImputer
from skbayes_latent.locus import Locus

__all__ = [
    "ABOAlleleBayes",
    "ABOAlleleEM",
    "AlleleBayes",
    "AlleleEM",
    "BayesianImputer",
    "Locus",
    "count_phenotypes",
]
