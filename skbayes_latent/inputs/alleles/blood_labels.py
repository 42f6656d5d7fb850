"""Phenotype labels as people type them."""

import re
import unicodedata
from typing import Any, NamedTuple

import pandas as pd

MISSING = -1

_BLANKS = {"", "-", "--", ".", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown"}
# Dashes, then the Cyrillic letters that look like A, B and O.
_LOOKALIKES = str.maketrans(
    "\u2010\u2011\u2012\u2013\u2014\u2212\u0410\u0412\u041e\u0430\u0432\u043e", "------ABOabo"
)
_ROMAN = r"(?:iv|i{1,3})"
_BLOOD_TYPE = re.compile(
    rf"""
    (?:blood)?(?:type|group)?
    (?:{_ROMAN}?(?P<group>a[12]?b?|b|o|0)型?{_ROMAN}?)?
    (?:rh(?:esus)?)?d?
    (?:(?P<positive>\+(?:ve)?|-?pos(?:iti(?:ve?|f|vo))?|阳性|陽性)
      |(?P<negative>-(?:ve)?|-?neg(?:ati(?:ve?|f|vo))?|阴性|陰性))?
    """,
    re.VERBOSE,
)
_PERCENT = re.compile(r"%|(?<![a-z])(?:percent(?:age)?|pct)(?![a-z])", re.IGNORECASE)
# A pipeline's prefix, the suffix that pandas gives a repeated name, and words for "how many".
_DECORATION = re.compile(
    r"^.*__|\.\d+$|\(n\)|^n_|_n$|(?<![a-z])(?:counts?|freq(?:uency)?)(?![a-z])", re.IGNORECASE
)
TOTAL = re.compile(
    r"\s*(?:(?:grand |sub-?)?totals?|sum|all|overall|pooled|combined)[:\s]*", re.IGNORECASE
)


class Label(NamedTuple):
    phenotype: int
    detail: str
    """What else the label says: the Rh sign beside an ABO group, or the reverse."""


def tidy(value: Any) -> str:
    """Return a value as text, in plain characters with single spaces."""
    if pd.api.types.is_float(value) and float(value).is_integer():
        value = int(value)
    text = unicodedata.normalize("NFKC", str(value)).translate(_LOOKALIKES)
    return " ".join(re.sub("[\u200b\ufeff]", "", text).split()).strip("\"' ")


def is_blank(value: Any) -> bool:
    return pd.isna(value) is True or tidy(value).lower() in _BLANKS


def recognise(value: Any, phenotypes: tuple[str, ...]) -> Label | None:
    """Return the phenotype that a label names, or None."""
    if value in phenotypes:
        return Label(phenotypes.index(value), "")
    text = tidy(value)
    # Letter case may carry meaning, as in MS and Ms: it is ignored only where it cannot.
    for fold in (str, str.casefold):
        names = [fold(tidy(name)) for name in phenotypes]
        if names.count(fold(text)) == 1:
            return Label(names.index(fold(text)), "")
    return _blood_type(text, phenotypes)


def read_label(value: Any, phenotypes: tuple[str, ...]) -> int:
    """Return the position of a person's phenotype, or `MISSING`."""
    if pd.isna(value) is True:
        return MISSING
    if label := recognise(value, phenotypes):
        return label.phenotype
    if is_blank(value):
        return MISSING
    text = str(value).strip()
    if re.match(rf"{_ROMAN}\b", tidy(value).lower()):
        advice = "Two historical systems number the blood groups differently; use letters."
    elif re.search("[;,\t|]", text):
        advice = "If this is a whole line of a file, read the file with its own separator (sep=)."
    else:
        advice = "Correct it, or leave it blank to count it as missing."
    raise ValueError(f"The label {text!r} is none of the phenotypes {phenotypes}. {advice}")


def read_header(name: Any, phenotypes: tuple[str, ...]) -> tuple[Label | None, bool]:
    """Return the phenotype that a column is named for, if any, and whether it says percent."""
    if label := recognise(name, phenotypes):
        return label, False
    bare, n_percent = _PERCENT.subn("", _DECORATION.sub("", tidy(name)))
    return recognise(bare.strip(" _,()[]"), phenotypes), n_percent > 0


def _blood_type(text: str, phenotypes: tuple[str, ...]) -> Label | None:
    match = _BLOOD_TYPE.fullmatch(re.sub(r"[\s_()/,:.]", "", text.lower()))
    if not match:
        return None
    group = (match["group"] or "").upper().replace("0", "O")
    rhesus = "Rh+" if match["positive"] else "Rh-" if match["negative"] else ""
    subgroup = re.sub(r"\D", "", group)
    readings = [(group, rhesus), (rhesus, group)]
    if subgroup:
        readings.append((group.replace(subgroup, ""), subgroup + rhesus))
    return next(
        (Label(phenotypes.index(name), rest) for name, rest in readings if name in phenotypes), None
    )
