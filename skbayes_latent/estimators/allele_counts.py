"""A list of people as a table of counts."""

from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent.inputs.alleles.tables import People, read, read_groups
from skbayes_latent.locus import Locus, as_locus


def count_phenotypes(
    X: Any, *, groups: Any = None, sample_weight: Any = None, locus: Locus | str = "ABO"
) -> pd.DataFrame:
    """Count people's phenotypes, in all or by population. Blank labels are left out.

    Parameters
    ----------
    X : array-like of shape (n_people,) or (n_people, 1)
        Phenotype labels, as typed.
    groups : array-like of shape (n_people,), default=None
        Each person's population. Names that differ only in spaces or letter case are one
        population, and people without one are counted under ``"(blank)"``.
    sample_weight : array-like of shape (n_people,), default=None
        How many people each row stands for.
    locus : Locus or {"ABO", "A1A2BO", "RhD", "MNSs"}, default="ABO"

    Returns
    -------
    DataFrame of shape (n_populations, n_phenotypes)
        Populations are in order of first appearance; one in which nobody was typed is left out.

    Examples
    --------
    >>> from skbayes_latent import count_phenotypes
    >>> count_phenotypes(["a", "0 neg", "AB+", "A"], groups=["east", "east", "west", "west"])
          A  B  AB  O
    east  1  0   0  1
    west  1  0   1  0
    """
    phenotypes = as_locus(locus).phenotypes
    people = read(X, phenotypes)
    if not isinstance(people, People):
        raise ValueError("X must be one column of people's phenotypes; these are counts already.")
    codes, names = (None, None) if groups is None else read_groups(groups, len(people.codes))
    counts, sized = people.tally(sample_weight, codes)
    table = pd.DataFrame(np.rint(counts.T).astype(int) if sized else counts.T, names, phenotypes)
    return table.iloc[np.flatnonzero(counts.any(axis=0))]
