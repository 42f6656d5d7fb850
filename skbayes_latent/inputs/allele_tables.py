"""People's phenotypes or rows of counts, in any container, as arrays."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.inputs.allele_columns import match_columns
from skbayes_latent.inputs.allele_numbers import are_shares, is_whole, read_factors, read_numbers
from skbayes_latent.inputs.blood_labels import (
    MISSING,
    TOTAL,
    is_blank,
    read_header,
    read_label,
    tidy,
)

_NUMERIC = ("integer", "floating", "mixed-integer-float")
_NUMBER = re.compile(r"-?(?:inf|\d(?:[\d.,' %()]|e[+-])*)")
_HEAD = 64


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
        return self.counts.any(axis=0)

    @property
    def distinct(self) -> Booleans:
        """Rows that are neither blank nor the total of the others."""
        keep = self.filled
        if self.names.inferred_type not in ("string", "mixed"):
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
        factors, percent = read_factors(sample_weight, "sample_weight", keep)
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
    X = _as_table(X, phenotypes)
    if not len(X):
        raise ValueError("X has 0 sample(s): there are no rows to read.")
    if not isinstance(X, pd.DataFrame):
        return _people(X, phenotypes)
    rows = _rows(X, phenotypes)
    if sample_size is None:
        return rows
    if isinstance(sample_size, str):
        if sample_size not in X.columns:
            raise ValueError(f"sample_size={sample_size!r} is not among {list(X.columns)}.")
        sample_size = X[sample_size]
    return Rows(_resize(rows.counts, sample_size), rows.names, True)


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
        raise ValueError(
            "X holds nobody: every count or sample weight is zero, or every label is blank."
        )
    return counts, sized


def read_groups(groups: Any, n_people: int) -> tuple[Integers, pd.Index]:
    """Return each person's group and the groups' names; stray spaces and case do not split one."""
    column = groups if isinstance(groups, pd.Series) else pd.Series(np.asarray(groups, object))
    if len(column) != n_people:
        raise ValueError(f"groups has {len(column)} values for {n_people} people.")
    codes, values = pd.factorize(column, use_na_sentinel=False)
    names = [" ".join(value.split()) if isinstance(value, str) else value for value in values]
    keys = ["" if pd.isna(name) else tidy(name).casefold().rstrip(".") for name in names]
    _, first, merged = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    kept = [names[place] if keys[place] else "(blank)" for place in first[order]]
    return np.argsort(order)[merged][codes], pd.Index(kept, name=column.name)


def _as_table(X: Any, phenotypes: tuple[str, ...]) -> Any:
    """Return a pandas frame of counts, or one column of labels."""
    if sparse.issparse(X):
        raise TypeError("Sparse input is not supported: pass X.toarray().")
    if isinstance(X, Mapping):
        scalars = all(np.ndim(value) == 0 for value in X.values())
        return (
            _one_row(X.items(), phenotypes) if scalars else _as_table(pd.DataFrame(X), phenotypes)
        )
    if not isinstance(X, pd.Series | pd.DataFrame):
        X = _as_pandas_or_series(X, len(phenotypes))
    if isinstance(X, pd.DataFrame):
        if X.shape[1] != 1:
            return X
        X = X.iloc[:, 0]
    if not (isinstance(X, pd.Series) and _holds_counts(X, phenotypes)):
        return X
    if X.index.inferred_type != "integer":
        return _one_row(X.items(), phenotypes)
    if len(X) != len(phenotypes):
        raise ValueError(
            f"X is one column of {len(X)} numbers, or 1 feature(s). Give {len(phenotypes)} counts "
            f"in the order {phenotypes}, or people's phenotypes by name."
        )
    return pd.DataFrame([X.to_numpy()])


def _as_pandas_or_series(X: Any, n_phenotypes: int) -> Any:
    """Convert to pandas, except for a text column that its own library can encode faster."""
    X = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(X, nw.DataFrame):
        if X.shape[1] != 1:
            return pd.DataFrame({name: X[name].to_numpy() for name in X.columns})
        X = X[X.columns[0]]
    if isinstance(X, nw.Series):
        return pd.Series(X.to_numpy()) if X.dtype.is_numeric() else X
    # Left to itself, NumPy would turn the NaN and numbers in a list of labels into text.
    array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if array.ndim not in (1, 2):
        raise ValueError(
            "X must be rows of counts, a mapping of counts or a column of phenotypes; "
            f"got a {type(X).__name__} with {array.ndim} dimensions."
        )
    if array.ndim == 1 and (
        len(array) != n_phenotypes or any(each != 0 for each in array.tolist())
    ):
        return pd.Series(array, dtype=object if array.dtype.kind in "OU" else None)
    return pd.DataFrame(np.atleast_2d(array), copy=False)


def _holds_counts(column: pd.Series, phenotypes: tuple[str, ...]) -> bool:
    """Whether a lone column is one population's counts, and not people's labels."""
    head = column.iloc[:_HEAD]
    if head.dtype == "category":
        return False
    if head.index.inferred_type != "integer" and any(
        read_header(_key(name), phenotypes)[0] for name in head.index
    ):
        cells = map(tidy, head)
    elif pd.api.types.infer_dtype(head) in _NUMERIC:
        cells = map(tidy, head.dropna())
    else:
        return False
    # Zero is a way to write O, and a number may be a phenotype's name.
    return any(_NUMBER.fullmatch(cell) and cell not in ("0", *phenotypes) for cell in cells)


def _key(name: Any) -> Any:
    """`DataFrame.value_counts` keys its result by tuples."""
    return " ".join(map(str, name)) if isinstance(name, tuple) else name


def _one_row(items: Any, phenotypes: tuple[str, ...]) -> pd.DataFrame:
    """Read counts by label. Unlike columns, labels may repeat a phenotype or leave one out."""
    codes, cells, in_percent = [], [], False
    for name, cell in items:
        label, percent = read_header(_key(name), phenotypes)
        is_note = isinstance(cell, str) and not _NUMBER.fullmatch(tidy(cell))
        if label or not (is_note or TOTAL.fullmatch(str(name)) or name in ("n", "N")):
            codes.append(label.phenotype if label else read_label(_key(name), phenotypes))
            cells.append(cell)
            in_percent |= percent
    typed = np.array(codes, dtype=int) != MISSING
    values, percent = read_factors(np.array(cells, dtype=object), "The counts", typed)
    counts = np.bincount(np.array(codes, dtype=int)[typed], values[typed], len(phenotypes))
    suffix = " %" if percent or in_percent else ""
    return pd.DataFrame([counts], columns=[name + suffix for name in phenotypes])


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
    found = np.array([read_label(label, phenotypes) for label in used])
    return People(codes, found, tallies, len(phenotypes))


def _rows(frame: pd.DataFrame, phenotypes: tuple[str, ...]) -> Rows:
    columns, percent = match_columns([_key(name) for name in frame.columns], phenotypes)
    counts = np.zeros((len(phenotypes), len(frame)))
    blank = np.zeros((frame.shape[1], len(frame)), dtype=bool)
    for place, phenotype in columns.items():
        values, marked = read_numbers(frame.iloc[:, place], f"Column {frame.columns[place]!r}")
        blank[place] = np.isnan(values)
        values[blank[place]] = 0.0
        counts[phenotype] += values
        percent |= marked
    names = _row_names(frame, columns)
    if (partial := blank.any(axis=0) & counts.any(axis=0)).any():
        row = partial.argmax()
        raise ValueError(
            f"Column {frame.columns[blank[:, row].argmax()]!r} is blank (NaN) in row "
            f"{names[row]}. If nobody had that phenotype, write 0; otherwise drop the row."
        )
    return Rows(counts, names, not are_shares(counts, percent))


def _row_names(frame: pd.DataFrame, count_columns: Mapping[int, int]) -> pd.Index:
    """Return the index, or the first text column if the index only numbers the rows."""
    if frame.index.inferred_type == "integer" and frame.index.name is None:
        for place in range(frame.shape[1]):
            if place not in count_columns:
                head = frame.iloc[:_HEAD, place]
                first = next((cell for cell in head if not is_blank(cell)), None)
                if isinstance(first, str) and not _NUMBER.fullmatch(tidy(first)):
                    return pd.Index(frame.iloc[:, place].astype(object))
    return frame.index


def _resize(counts: Floats, sample_size: Any) -> Floats:
    totals = counts.sum(axis=0)
    sizes, _ = read_factors(sample_size, "sample_size", totals > 0)
    if (odd := ((sizes < 1) | ~is_whole(sizes)) & (totals > 0)).any():
        raise ValueError(f"sample_size must be a whole number, at least 1; got {sizes[odd][0]:g}.")
    return counts * (sizes / np.where(totals > 0, totals, 1.0))
