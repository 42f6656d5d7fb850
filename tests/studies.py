"""Judge a few replicates of a simulated study."""

import numpy as np
from pooled import covers, replicate
from scipy import stats

N_IMPUTATIONS = 8


def assert_sound(study, n_replicates, seed=1, allowance=0.05, widest=1.8, **options):
    """The pooled estimates follow the full data's, and intervals cover without being wide.

    Shrinkage may move an estimate by the share `allowance`, beyond Monte Carlo error. Intervals may
    be `widest` times the full data's; losing half of the information makes them 1.4 times.

    A few intervals cannot show their coverage. But to a right imputer the full table is one more
    completion, so each shift from its estimate must be of the size that the imputations differ by.
    """
    results = replicate(study, n_replicates, seed, N_IMPUTATIONS, **options)
    shifts = results["estimate"] - results["full"]
    assert abs(shifts.mean()) < allowance * abs(study.truth) + 3 * shifts.sem()
    scores = stats.norm.ppf(
        stats.t.cdf(shifts / results["between"] / np.sqrt(1 + 1 / N_IMPUTATIONS), N_IMPUTATIONS - 1)
    )
    assert 0.001 < stats.chi2.cdf(scores @ scores, n_replicates) < 0.999
    n_covered = covers(results["lower"], results["upper"], study.truth).sum()
    assert n_covered >= stats.binom.ppf(0.002, n_replicates, 0.95)
    assert 1 < np.median((results["upper"] - results["lower"]) / results["full width"]) < widest
