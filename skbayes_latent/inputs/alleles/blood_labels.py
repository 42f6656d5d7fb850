"""Phenotype labels as people type them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skbayes_latent._typing import Integers
from skbayes_latent.inputs.alleles.messages import MAX_LISTED

MISSING = -1
ABO = ("A", "B", "AB", "O")
RHESUS = ("Rh+", "Rh-")
FULL_TYPES = tuple(f"{group} {sign}" for sign in RHESUS for group in ABO)

_BLANKS = {"", "-", "--", ".", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown"}
# Dashes, then the Cyrillic letters that look like A, B and O.
_LOOKALIKES = str.maketrans(
    "\u2010\u2011\u2012\u2013\u2014\u2212\u0410\u0412\u041e\u0430\u0432\u043e", "------ABOabo"
)
_ROMAN = r"(?:iv|i{1,3})"
_POSITIVE = r"\+(?:ve)?|-?pos(?:iti(?:ve?|f|vo))?|阳性|陽性"
_NEGATIVE = r"-(?:ve)?|-?neg(?:ati(?:ve?|f|vo))?|阴性|陰性"
_RH = r"rh(?:esus)?"
_VARIANT = r"(?:weak|partial|variant)"
_BLOOD_TYPE = re.compile(
    rf"""
    (?:blood)?(?:type|group)?
    (?:{_ROMAN}?(?P<group>a[12]?b?|b|o|0)型?{_ROMAN}?)?
    (?:{_RH}d?(?:\?|unknown)
      |(?:{_RH})?d?(?:(?P<positive>{_POSITIVE})|(?P<negative>{_NEGATIVE}))?
       (?:(?P<variant>(?:{_RH})?(?:{_VARIANT}-?(?:{_RH})?d|d{_VARIANT}|du)|(?<=\+)weak)
          (?:{_POSITIVE}|(?P<ruled_out>{_NEGATIVE}))?)?)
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


def read_labels(labels: Sequence[Any], counts: Any, phenotypes: tuple[str, ...]) -> Integers:
    """Return the position of each label's phenotype, or `MISSING`.

    An error lists the labels that cannot be read, each with its entry in `counts`.
    """
    found, unreadable = np.full(len(labels), MISSING), []
    for place in np.argsort(-np.asarray(counts, dtype=float), kind="stable"):
        value = labels[place]
        if pd.isna(value) is True:
            continue
        if label := recognise(value, phenotypes):
            found[place] = label.phenotype
        elif not (is_blank(value) or _lacks_rhesus(value, phenotypes)):
            unreadable.append((str(value).strip(), counts[place]))
            if len(unreadable) > MAX_LISTED:  # A column of identifiers would take long.
                break
    if unreadable:
        raise ValueError(_describe_unreadable(unreadable, phenotypes))
    return found


def read_header(name: Any, phenotypes: tuple[str, ...]) -> tuple[Label | None, bool]:
    """Return the phenotype that a column is named for, if any, and whether it says percent."""
    if label := recognise(name, phenotypes):
        return label, False
    bare, n_percent = _PERCENT.subn("", _DECORATION.sub("", tidy(name)))
    return recognise(bare.strip(" _,()[]"), phenotypes), n_percent > 0


def _lacks_rhesus(value: Any, phenotypes: tuple[str, ...]) -> bool:
    """Whether this is a blood type with no Rh, where Rh is what is counted."""
    return set(phenotypes) == set(RHESUS) and _blood_type(tidy(value), ABO) is not None


def _describe_unreadable(labels: list[tuple[str, float]], phenotypes: tuple[str, ...]) -> str:
    listed = ", ".join(f"{text!r} ({count:,.12g})" for text, count in labels[:MAX_LISTED])
    more = " and others" if len(labels) > MAX_LISTED else ""
    message = (
        f"These labels, given with their counts, are none of the phenotypes {phenotypes}: "
        f"{listed}{more}. Correct them, or leave them blank to count them as missing."
    )
    if any(re.match(rf"{_ROMAN}\b", tidy(text).lower()) for text, _ in labels):
        message += " Two historical systems number the blood groups differently; use letters."
    if any(re.search("[;,\t|]", text) for text, _ in labels):
        message += " If a label is a whole line of a file, read it with its own separator (sep=)."
    return message


def _blood_type(text: str, phenotypes: tuple[str, ...]) -> Label | None:
    match = _BLOOD_TYPE.fullmatch(re.sub(r"[\s_()/,:.]", "", text.lower()))
    if not match:
        return None
    group = (match["group"] or "").upper().replace("0", "O")
    # A weak or partial D is still a D allele, even if the first test for it was negative.
    variant = "variant" if match["variant"] and not match["ruled_out"] else ""
    negative = match["negative"] or match["ruled_out"]
    rhesus = "Rh+" if match["positive"] or variant else "Rh-" if negative else ""
    subgroup = re.sub(r"\D", "", group)
    main = re.sub(r"\d", "", group)
    readings = [
        (f"{main} {rhesus}", group + variant),
        (group, variant or rhesus),
        (rhesus, group + variant),
        (main, subgroup + (variant or rhesus)),
    ]
    return next(
        (Label(phenotypes.index(name), rest) for name, rest in readings if name in phenotypes), None
    )
