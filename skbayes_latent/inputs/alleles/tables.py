"""People's phenotypes or rows of counts, in any container, as arrays."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.inputs.alleles.blood_labels import MISSING, RHESUS, TOTAL, read_labels
from skbayes_latent.inputs.alleles.cells import read_cells
from skbayes_latent.inputs.alleles.containers import as_table
from skbayes_latent.inputs.alleles.messages import listing, name_row
from skbayes_latent.inputs.alleles.numbers import are_shares, is_whole, read_factors


@dataclass(frozen=True)
class Rows:
    """Populations, one a row of the input."""

    counts: Floats
    """Shaped (phenotype, row). A blank row is all zeros."""
    names: pd.Index
    sized: bool
    """Whether the counts are numbers of people, and not only in proportion to them."""

    @property
    def filled(self) -> Booleans:
        return np.asarray(self.counts.any(axis=0))

    @property
    def distinct(self) -> Booleans:
        """Rows that are neither blank nor the total of the others."""
        keep = self.filled
        if self.names.inferred_type not in ("string", "mixed", "categorical"):
            return keep
        parts = keep & ~self.names.astype(str).str.fullmatch(TOTAL.pattern, case=False, na=False)
        if not parts.any():
            return keep
        last = np.flatnonzero(parts)[-1]
        total, counts = self.counts[:, last], self.counts[:, parts]
        # Under any name, a last row is a total unless chance or scaling could explain its sum.
        if total.sum() >= 50 and np.array_equal(2 * total, counts.sum(axis=1)):
            parts[last] = np.linalg.matrix_rank(counts) == 1
        return parts

    def pool(self, sample_weight: Any) -> tuple[Floats, bool]:
        """Return the counts of all rows together, and whether they are numbers of people."""
        keep = self.distinct
        totals = self.counts.sum(axis=0)
        weights = keep / (1.0 if self.sized else np.where(keep, totals, 1.0))
        if sample_weight is None:
            return self.counts @ weights, self.sized
        factors, percent = read_factors(sample_weight, "sample_weight", keep, self.names)
        sized = self.sized and not percent and bool(is_whole(factors).all())
        return self.counts @ (weights * factors), sized


@dataclass(frozen=True)
class People:
    """People, one a row of the input."""

    codes: Integers
    """Each person's place in `phenotypes`."""
    phenotypes: Integers
    """The phenotype of each distinct label, or `MISSING`."""
    tallies: Integers
    """The number of people with each distinct label."""
    n_phenotypes: int

    def spread(self, answers: Any) -> Any:
        """Give each person the answer for their phenotype; the last answer is for blanks."""
        return answers[self.phenotypes].take(self.codes, axis=0)

    def tally(self, sample_weight: Any, groups: Any = None) -> tuple[Floats, bool]:
        """Return counts shaped (phenotype, group), and whether they are numbers of people."""
        weights, sized = None, True
        if sample_weight is not None:
            typed = self.phenotypes[self.codes] != MISSING
            weights, percent = read_factors(sample_weight, "sample_weight", typed)
            sized = not percent and bool(is_whole(weights).all())
        if groups is not None:
            shape = len(self.phenotypes), groups.max() + 1
            cells = self.codes * shape[1] + groups
            by_label = np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
        elif weights is not None:
            by_label = np.bincount(self.codes, weights, len(self.phenotypes))[:, None]
        else:
            by_label = self.tallies[:, None]
        shows = np.arange(self.n_phenotypes)[:, None] == self.phenotypes
        return shows @ by_label.astype(float), sized


def read(X: Any, phenotypes: tuple[str, ...], sample_size: Any = None) -> People | Rows:
    """Read any input form. Rows of counts are scaled to `sample_size`, if given."""
    X = as_table(X, phenotypes)
    if not len(X):
        raise ValueError("X has 0 sample(s): there are no rows to read.")
    if not isinstance(X, pd.DataFrame):
        return _people(X, phenotypes)
    counts, names, percent = read_cells(X, phenotypes)
    sized = not are_shares(counts, percent, names)
    if sample_size is None:
        return Rows(counts, names, sized)
    if isinstance(sample_size, str):
        if sample_size not in X.columns:
            raise ValueError(f"sample_size={sample_size!r} is not among {list(X.columns)}.")
        sample_size = X[sample_size]
    return Rows(_resize(counts, sample_size, names), names, True)


def read_pooled(
    X: Any, phenotypes: tuple[str, ...], sample_size: Any = None, sample_weight: Any = None
) -> tuple[Floats, bool]:
    """Return the counts of all of `X` together, and whether they are numbers of people."""
    data = read(X, phenotypes, sample_size)
    if isinstance(data, Rows):
        counts, sized = data.pool(sample_weight)
    else:
        column, sized = data.tally(sample_weight)
        if sample_size is not None:
            column, sized = _resize(column, sample_size), True
        counts = column[:, 0]
    if not counts.any():
        blank = "blank or gives no Rh" if phenotypes == RHESUS else "blank"
        raise ValueError(
            f"X holds nobody: every count or sample weight is zero, or every label is {blank}."
        )
    return counts, sized


def _people(column: Any, phenotypes: tuple[str, ...]) -> People:
    if isinstance(column, nw.Series):
        column = column.cast(nw.String).fill_null("")
        labels = column.unique(maintain_order=True).to_list()
        places = list(range(len(labels)))
        codes = column.replace_strict(labels, places, return_dtype=nw.Int64).to_numpy()
    else:
        if column.dtype == "category":
            codes, labels = column.array.codes.astype(np.intp), column.array.categories
        else:
            codes, labels = pd.factorize(column)
        codes += 1  # pandas codes a gap as -1.
        labels = [None, *labels]
    tallies = np.bincount(codes, minlength=len(labels))
    # A category that nobody has need not be a phenotype.
    used = [label if tally else None for label, tally in zip(labels, tallies, strict=True)]
    return People(codes, read_labels(used, tallies, phenotypes), tallies, len(phenotypes))


def _resize(counts: Floats, sample_size: Any, names: pd.Index | None = None) -> Floats:
    totals = counts.sum(axis=0)
    names = pd.RangeIndex(len(totals)) if names is None else names
    sizes, _ = read_factors(sample_size, "sample_size", totals > 0, names)
    if len(odd := np.flatnonzero(((sizes < 1) | ~is_whole(sizes)) & (totals > 0))):
        found = listing(odd, lambda row: f"{sizes[row]:g} in {name_row(names, row)}")
        raise ValueError(f"sample_size must be a whole number, at least 1; got {found}.")
    return counts * (sizes / np.where(totals > 0, totals, 1.0))
