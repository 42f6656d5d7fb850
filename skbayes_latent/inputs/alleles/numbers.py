"""Counts and percentages as people type them."""

import numbers
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.inputs.alleles.backends import as_eager, plain_column
from skbayes_latent.inputs.alleles.blood_labels import is_blank, tidy
from skbayes_latent.inputs.alleles.messages import listing, name_row

MAX_COUNT = 1e12
"""Past this, rounding in the log-likelihood is no longer negligible."""

_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?:[, '\u2019_]\d{3})+|(?:\.\d{3}){2,})")
_BRACKETED_SHARE = re.compile(r"(?<=\d) ?\([\d.,]+ ?%?\)$")

NEGATIVE = "Negative values in data"
TOO_LARGE = f"A count must be finite and at most {MAX_COUNT:g}"
UNREADABLE = "Some cells are not a count or a percentage"
AMBIGUOUS = (
    "A point may separate thousands or decimals; read the file as numbers, with thousands='.' or "
    "without"
)


class Numbers(NamedTuple):
    values: Floats
    """NaN where blank or unreadable."""
    percent: bool
    """Whether there were percent signs."""
    faults: dict[str, Booleans]
    """The cells that have each fault found."""


def read_numbers(cells: Any) -> Numbers:
    """Read a one-dimensional array of counts."""
    faults = {}
    if cells.dtype.kind in "biuf":
        values, percent = cells.astype(float), False
    else:
        codes, distinct = pd.factorize(cells)
        parsed, problems = zip(*map(_number, distinct), (np.nan, ""), strict=True)
        values = np.array(parsed)[codes]
        percent = any(isinstance(cell, str) and tidy(cell).endswith("%") for cell in distinct)
        faults = {
            fault: np.array([problem == fault for problem in problems])[codes]
            for fault in (UNREADABLE, AMBIGUOUS)
        }
    faults |= {NEGATIVE: values < 0, TOO_LARGE: values > MAX_COUNT}
    return Numbers(values, percent, {fault: at for fault, at in faults.items() if at.any()})


def as_cells(values: Any, name: str) -> Any:
    """Return any library's column as a NumPy array."""
    return np.asarray(plain_column(as_eager(values, name)))


def read_factors(
    values: Any, name: str, needed: Booleans, rows: pd.Index | None = None
) -> tuple[Floats, bool]:
    """Return one number per row, such as its weight; rows that are not `needed` may lack it."""
    cells = as_cells(values, name)
    cells = cells if cells.ndim else cells.repeat(len(needed))
    if cells.ndim != 1:
        raise ValueError(f"{name} must have one dimension; got the shape {cells.shape}.")
    if len(cells) != len(needed):
        raise ValueError(f"{name} has {len(cells)} values for {len(needed)} rows.")
    names = pd.RangeIndex(len(needed)) if rows is None else rows
    result, percent, faults = read_numbers(cells)

    def describe(row: int) -> str:
        return f"{str(cells[row])!r} in {name_row(names, row)}"

    if faults:
        raise ValueError(
            " ".join(
                f"{fault}: {name} holds {listing(np.flatnonzero(at), describe)}."
                for fault, at in faults.items()
            )
        )
    if len(blank := np.flatnonzero(np.isnan(result) & needed)):
        raise ValueError(f"{name} is blank in {listing(blank, lambda row: name_row(names, row))}.")
    return np.nan_to_num(result), percent


def is_whole(values: Floats) -> Booleans:
    return np.abs(values - np.rint(values)) <= 1e-12 * values


def are_shares(counts: Floats, percent: bool, names: pd.Index) -> bool:
    """Whether rows shaped (phenotype, row) are percentages or proportions, and not head counts."""
    if not percent and all((each == np.rint(each)).all() for each in counts):
        return False
    whole, totals = is_whole(counts), counts.sum(axis=0)
    if not percent and whole.all():
        return False
    adds_up = (np.abs(totals - 100) <= 5) | (np.abs(totals - 1) <= 0.05)
    odd = (totals > 0) & ~adds_up
    meant_as_shares = percent or adds_up.sum() >= odd.sum()
    # Fractions throughout, with no common total, are weighted counts.
    if not odd.any() or not (meant_as_shares or (whole & (counts > 0)).any()):
        return True
    fractional = odd & ~whole.all(axis=0)
    bad = np.flatnonzero(odd if meant_as_shares or not fractional.any() else fractional)
    found = listing(bad, lambda row: f"{name_row(names, row)} (sum {totals[row]:,.10g})")
    raise ValueError(
        f"These rows hold neither whole counts nor shares that add up to 1 or 100: {found}. "
        "Look for a mistyped cell or a missing column. If a point separates thousands, read the "
        "file with thousands='.'; give weighted counts as proportions, with sample_size."
    )


def _number(cell: Any) -> tuple[float, str]:
    """Return a cell's value, and its fault if it has one."""
    if isinstance(cell, numbers.Real):
        return float(cell), ""
    if is_blank(cell):
        return np.nan, ""
    text = _BRACKETED_SHARE.sub("", tidy(cell))
    if re.fullmatch(r"[1-9]\d{0,2}\.000", text):
        return np.nan, AMBIGUOUS
    digits = re.sub(r"\D(?=\d{3})", "", text) if _GROUPED.fullmatch(text) else text
    try:
        return float(digits.removesuffix("%").replace(",", ".")), ""
    except ValueError:
        return np.nan, UNREADABLE
