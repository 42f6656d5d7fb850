"""One answer from the analyses of several imputations."""

from skbayes_latent.pooling.joint import pool_test
from skbayes_latent.pooling.rubin import pool

__all__ = ["pool", "pool_test"]
