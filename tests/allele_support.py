"""Answers for allele frequencies that share no code with the package."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from scipy import special

WORKED = [160, 80, 40, 120]
WORKED_ESTIMATE = [0.292314, 0.163017, 0.544670]
ABO = ["A", "B", "AB", "O"]

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def count_rows(n_phenotypes=4):
    """Tiny, ordinary and lopsided counts."""
    cell = st.one_of(st.integers(0, 3), st.integers(0, 300), st.integers(0, 10**7))
    return st.lists(cell, min_size=n_phenotypes, max_size=n_phenotypes).filter(any)


def abo_phenotypes(a, b, o):
    return np.array([a * a + 2 * a * o, b * b + 2 * b * o, 2 * a * b, o * o])


def abo_log_likelihood(counts, a, b, o):
    return special.xlogy(counts, abo_phenotypes(a, b, o).T).sum(axis=-1)


class ExactPosterior:
    """The ABO posterior as a mixture of Dirichlets over the unseen AA and BB counts."""

    def __init__(self, counts, prior=(1, 1, 1)):
        n_a, n_b, n_ab, n_o = counts
        aa, bb = np.indices((n_a + 1, n_b + 1)).reshape(2, -1)
        ao, bo = n_a - aa, n_b - bb
        genes = np.array([n_a + aa + n_ab, n_b + bb + n_ab, ao + bo + 2 * n_o])
        shapes = genes + np.array(prior, dtype=float)[:, None]
        ways = (ao + bo) * np.log(2) - special.gammaln(np.array([aa, ao, bb, bo]) + 1).sum(axis=0)
        weights = special.softmax(ways + special.gammaln(shapes).sum(axis=0))
        self.shapes, self.weights = shapes[:, weights > 1e-14], weights[weights > 1e-14]
        self.total = shapes[:, 0].sum()
        means = self.shapes / self.total
        self.mean = means @ self.weights
        within = means * (1 - means) / (self.total + 1)
        self.sd = np.sqrt((within + (means - self.mean[:, None]) ** 2) @ self.weights)

    def cdf(self, freq):
        """The marginal probability below each allele's value."""
        below = special.betainc(self.shapes, self.total - self.shapes, np.asarray(freq)[:, None])
        return below @ self.weights

    def worst_error(self, summary, level=0.95):
        """The largest error of a mean or an interval's end, in Monte Carlo standard errors."""
        root_ess, tail = np.sqrt(summary["ess"].to_numpy()), (1 - level) / 2
        errors = [(summary["mean"].to_numpy() - self.mean) / self.sd]
        for column, wanted in (("lower", tail), ("upper", 1 - tail)):
            errors.append((self.cdf(summary[column]) - wanted) / np.sqrt(tail * (1 - tail)))
        return np.abs(np.array(errors) * root_ess).max()
