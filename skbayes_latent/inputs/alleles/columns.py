"""Which columns of a table count which phenotype."""

import re
from collections.abc import Sequence
from typing import Any

from skbayes_latent.inputs.alleles.blood_labels import Label, read_header

_AUTOMATIC_NAME = re.compile(r"(?:.*__)?(?:x|column_)?\d+")


def match_columns(names: Sequence[Any], phenotypes: tuple[str, ...]) -> tuple[dict[int, int], bool]:
    """Return the phenotype of each count column by position, and whether they are in percent."""
    if all(_AUTOMATIC_NAME.fullmatch(str(name)) and name not in phenotypes for name in names):
        if len(names) != len(phenotypes):
            raise ValueError(
                f"Unnamed counts need {len(phenotypes)} columns, in the order {phenotypes}; "
                f"got {len(names)} feature(s). Or pass one column of people's phenotypes."
            )
        return {place: place for place in range(len(names))}, False

    headers = {place: read_header(name, phenotypes) for place, name in enumerate(names)}
    named = {place: label for place, (label, _) in headers.items() if label}
    # Published tables often give each count and its percentage: the counts say more.
    counted = {place: label for place, label in named.items() if not headers[place][1]}
    percent = len(set(counted.values())) < len(set(named.values()))
    labels = named if percent else counted
    _check_coverage(labels, names, phenotypes, has_others=len(named) < len(names))
    return {place: label.phenotype for place, label in labels.items()}, percent


def _check_coverage(
    labels: dict[int, Label], names: Sequence[Any], phenotypes: tuple[str, ...], has_others: bool
) -> None:
    """Refuse columns that would count some people twice, or leave some out."""
    if not labels:
        raise ValueError(
            f"No column is named for one of the phenotypes {phenotypes}; the columns are "
            f"{list(names)[:12]}. For a list of people, pass only their phenotype column, such as "
            "X[['blood_type']]. For labels beside their counts, add sample_weight=. "
            "If the names are further down the file, read it with skiprows=."
        )
    details: list[list[str]] = [[] for _ in phenotypes]
    for label in labels.values():
        details[label.phenotype].append(label.detail)
    signs = {detail for each in details for detail in each if detail in ("Rh+", "Rh-")}
    for index, (phenotype, found) in enumerate(zip(phenotypes, details, strict=True)):
        if len(found) > 1 and ("" in found or len(set(found)) < len(found)):
            repeated = [names[place] for place in labels if labels[place].phenotype == index]
            raise ValueError(f"The columns {repeated} overlap: each counts {phenotype}. Drop some.")
        # Beside unrecognised columns, an absent half of an Rh pair may be a mistyped name.
        absent = signs - set(found) if has_others and set(found) <= signs else set()
        if not found or absent:
            raise ValueError(
                f"No column counts the phenotype {' '.join([phenotype, *sorted(absent)[:1]])} "
                f"among {list(names)[:20]}. Rename it, or add a column of zeros if none was seen."
            )
