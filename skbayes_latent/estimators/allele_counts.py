"""What was observed, before any model: tables of counts and of percentages."""

from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent.estimators.allele_populations import (
    SampleSizeError,
    long_table,
    read_populations,
)
from skbayes_latent.estimators.base import tail_probabilities
from skbayes_latent.inputs.alleles.blood_labels import ABO, FULL_TYPES, RHESUS
from skbayes_latent.inputs.alleles.containers import as_table
from skbayes_latent.inputs.alleles.groups import BLANK, read_groups
from skbayes_latent.inputs.alleles.tables import People, read, read_pooled
from skbayes_latent.locus import Locus, as_locus
from skbayes_latent.models.alleles.inference import wilson_intervals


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
        population, and people without one are counted under ``"(blank)"``, which
        ``homogeneity_test`` leaves out.
    sample_weight : array-like of shape (n_people,), default=None
        How many people each row stands for.
    locus : Locus or {"ABO", "A1A2BO", "RhD", "MNSs"}, default="ABO"

    Returns
    -------
    DataFrame of shape (n_populations, n_phenotypes)
        Populations are in order of first appearance, with ``"(blank)"`` last. One in which nobody
        was typed is left out.

    Examples
    --------
    >>> from skbayes_latent import count_phenotypes
    >>> count_phenotypes(["a", "0 neg", "AB+", "A"], groups=["east", "east", "west", "west"])
          A  B  AB  O
    east  1  0   0  1
    west  1  0   1  0
    """
    return _count(X, as_locus(locus).phenotypes, groups, sample_weight)


def phenotype_percentages(
    X: Any, *, level: float = 0.95, sample_size: Any = None, locus: Locus | str = "ABO"
) -> pd.DataFrame:
    """Return each population's observed percentage of each phenotype, with Wilson's interval.

    It does not assume Hardy-Weinberg proportions.

    Parameters
    ----------
    X : rows of counts, one a population
        Named by the index or, failing that, the first text column. Blank rows are left out.
    level : float, default=0.95
    sample_size : number, array-like of shape (n_rows,) or column name, default=None
        The people in each row, for percentages.
    locus : Locus or {"ABO", "A1A2BO", "RhD", "MNSs"}, default="ABO"

    Returns
    -------
    DataFrame
        Indexed by population and phenotype: ``n``, ``count`` (to the nearest person), then
        ``percent``, ``lower`` and ``upper``, from 0 to 100.

    Examples
    --------
    >>> from skbayes_latent import phenotype_percentages
    >>> phenotype_percentages({"A": 160, "B": 80, "AB": 40, "O": 120}).loc[0].round(1)
                 n  count  percent  lower  upper
    phenotype
    A          400    160     40.0   35.3   44.9
    B          400     80     20.0   16.4   24.2
    AB         400     40     10.0    7.4   13.3
    O          400    120     30.0   25.7   34.7
    """
    upper_tail, phenotypes = tail_probabilities(level)[1], as_locus(locus).phenotypes
    rows = read_populations(X, phenotypes, sample_size)
    counts = rows.counts[:, rows.filled]
    lower, upper = 100 * wilson_intervals(counts, upper_tail)
    columns = {
        "count": np.rint(counts).astype(int),
        "percent": 100 * (counts / counts.sum(axis=0)),
        "lower": lower,
        "upper": upper,
    }
    return long_table(rows, columns, "phenotype", phenotypes, level)


def abo_by_rh(
    X: Any, *, groups: Any = None, sample_size: Any = None, sample_weight: Any = None
) -> pd.DataFrame:
    """Count people by ABO group and Rh type.

    Parameters
    ----------
    X : a column of blood types, counts by label, or rows with the columns ``A+`` to ``O-``
        Rows are pooled, as in ``fit``. A weak or partial D counts as Rh+.
    groups : array-like of shape (n_people,), default=None
        Each person's population, as in `count_phenotypes`.
    sample_size : number, array-like of shape (n_rows,) or column name, default=None
        The people in each row, for percentages. Counts are rounded to whole people.
    sample_weight : array-like of shape (n_rows,), default=None
        How many times each row counts.

    Returns
    -------
    DataFrame
        One row an ABO group, or with `groups` a population and a group. The columns are ``Rh+``,
        ``Rh-`` and, if some labels give no Rh, ``(blank)``.

    Examples
    --------
    >>> from skbayes_latent import abo_by_rh
    >>> abo_by_rh(["A+", "A weak D", "0 neg", "B", "AB+"])
    Rh   Rh+  Rh-  (blank)
    ABO
    A      2    0        0
    B      0    0        1
    AB     1    0        0
    O      0    1        0
    """
    types = (*FULL_TYPES, *ABO)
    index = pd.Index(ABO, name="ABO")
    if groups is None:
        table = as_table(X, types)
        columns = table.columns if isinstance(table, pd.DataFrame) else ()
        headers = tuple(str(name).removesuffix(" %") for name in columns)
        # Beside the columns A+ and A-, a column A is their subtotal and not people with no Rh.
        if headers and headers != types:
            X, types = table, FULL_TYPES
        counts, sized = read_pooled(X, types, sample_size, sample_weight)
        if not sized:
            raise SampleSizeError
        cells = np.rint(counts).astype(int)[None]
    elif sample_size is not None:
        raise ValueError("sample_size is for percentages, and groups for people: pass only one.")
    else:
        table = _count(X, types, groups, sample_weight)
        cells, names = table.to_numpy(), table.index
        index = pd.MultiIndex.from_product([names, ABO], names=["population", "ABO"])
    signs = pd.Index([*RHESUS, BLANK][: len(types) // len(ABO)], name="Rh")
    cells = cells.reshape(-1, len(signs), len(ABO)).swapaxes(1, 2).reshape(-1, len(signs))
    shown = (signs != BLANK) | cells.any(axis=0)
    return pd.DataFrame(cells[:, shown], index, signs[shown])


def _count(X: Any, phenotypes: tuple[str, ...], groups: Any, sample_weight: Any) -> pd.DataFrame:
    people = read(X, phenotypes)
    if not isinstance(people, People):
        raise ValueError("X must be one column of people's phenotypes; these are counts already.")
    codes, names = (None, None) if groups is None else read_groups(groups, len(people.codes))
    counts, sized = people.tally(sample_weight, codes)
    table = pd.DataFrame(np.rint(counts.T).astype(int) if sized else counts.T, names, phenotypes)
    return table.iloc[np.flatnonzero(counts.any(axis=0))]
