"""Counts and percentages as people type them."""

import numbers
import re
from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.inputs.alleles.blood_labels import is_blank, tidy

MAX_COUNT = 1e12
"""Past this, rounding in the log-likelihood is no longer negligible."""

_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?:[, '\u2019_]\d{3})+|(?:\.\d{3}){2,})")
_BRACKETED_SHARE = re.compile(r"(?<=\d) ?\([\d.,]+ ?%?\)$")


def read_numbers(values: Any, name: str) -> tuple[Floats, bool]:
    """Return a column of counts, NaN where blank, and whether it had percent signs."""
    values = np.asarray(values)
    if values.ndim != 1:
        raise ValueError(f"{name} must have one dimension; got the shape {values.shape}.")
    if values.dtype.kind in "biuf":
        result, percent = values.astype(float), False
    else:
        codes, cells = pd.factorize(values)
        result = np.array([*(_number(cell, name) for cell in cells), np.nan])[codes]
        percent = any(isinstance(cell, str) and tidy(cell).endswith("%") for cell in cells)
    if (result < 0).any():
        raise ValueError(f"Negative values in data: {name} holds {np.nanmin(result):g}.")
    if (result > MAX_COUNT).any():
        raise ValueError(
            f"{name} holds {np.nanmax(result):g}; a count must be finite and at most {MAX_COUNT:g}."
        )
    return result, percent


def read_factors(values: Any, name: str, needed: Booleans) -> tuple[Floats, bool]:
    """Return one number per row, such as its weight; rows that are not `needed` may lack it."""
    values = np.asarray(values)
    result, percent = read_numbers(values if values.ndim else values.repeat(len(needed)), name)
    if len(result) != len(needed):
        raise ValueError(f"{name} has {len(result)} values for {len(needed)} rows.")
    if (blank := np.isnan(result) & needed).any():
        raise ValueError(f"{name} is blank in row {blank.argmax()}, counting from 0.")
    return np.nan_to_num(result), percent


def is_whole(values: Floats) -> Booleans:
    return np.abs(values - np.rint(values)) <= 1e-12 * values


def are_shares(counts: Floats, percent: bool) -> bool:
    """Whether rows shaped (phenotype, row) are percentages or proportions, and not head counts."""
    if not percent and all((each == np.rint(each)).all() for each in counts):
        return False
    whole, totals = is_whole(counts), counts.sum(axis=0)
    if not percent and whole.all():
        return False
    odd = (totals > 0) & (np.abs(totals - 100) > 5) & (np.abs(totals - 1) > 0.05)
    if odd.any() and (percent or (whole & (counts > 0)).any()):
        row = (odd & (percent | ~whole.all(axis=0))).argmax()
        raise ValueError(
            f"Row {row}, counting from 0, holds {counts[:, row].tolist()}: neither whole counts "
            "nor shares that add up to 1 or 100. If a point separates thousands, read the file "
            "with thousands='.'; give weighted counts as proportions, with sample_size."
        )
    return True


def _number(cell: Any, name: str) -> float:
    if isinstance(cell, numbers.Real):
        return float(cell)
    if is_blank(cell):
        return np.nan
    text = _BRACKETED_SHARE.sub("", tidy(cell))
    if re.fullmatch(r"[1-9]\d{0,2}\.000", text):
        raise ValueError(
            f"{name} holds {cell!r}, in which the point may separate thousands or decimals. "
            "Read the file as numbers, with thousands='.' or without."
        )
    digits = re.sub(r"\D(?=\d{3})", "", text) if _GROUPED.fullmatch(text) else text
    try:
        return float(digits.removesuffix("%").replace(",", "."))
    except ValueError:
        raise ValueError(f"{name} holds {cell!r}, which is not a count or a percentage.") from None
