"""A frame of counts as an array with named rows, or a list of every cell that is wrong."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.inputs.alleles.blood_labels import is_blank, tidy
from skbayes_latent.inputs.alleles.columns import match_columns
from skbayes_latent.inputs.alleles.containers import HEAD, NUMBER, flat_name
from skbayes_latent.inputs.alleles.messages import listing, name_row
from skbayes_latent.inputs.alleles.numbers import as_cells, read_numbers

PARTLY_BLANK = "A cell beside counts is blank (NaN); write 0 if nobody had it, or drop the row"


def read_cells(frame: pd.DataFrame, phenotypes: tuple[str, ...]) -> tuple[Floats, pd.Index, bool]:
    """Return counts shaped (phenotype, row), the rows' names, and whether they are in percent."""
    columns, percent = match_columns([flat_name(name) for name in frame.columns], phenotypes)
    counts = np.zeros((len(phenotypes), len(frame)))
    faults: dict[str, Booleans] = defaultdict(lambda: np.zeros(frame.shape[::-1], dtype=bool))
    blank = np.zeros(frame.shape[::-1], dtype=bool)
    for place, phenotype in columns.items():
        values, marked, found = read_numbers(as_cells(frame.iloc[:, place], "X"))
        blank[place] = np.isnan(values)
        values[blank[place]] = 0.0
        for fault, at in found.items():
            faults[fault][place], blank[place, at], values[at] = at, False, 0.0
        counts[phenotype] += values
        percent |= marked
    if blank.any() and (partial := blank & counts.any(axis=0)).any():
        faults[PARTLY_BLANK] = partial
    names = _row_names(frame, columns)
    if faults:
        totals = counts.sum(axis=0)
        raise ValueError(
            " ".join(
                f"{fault}: {_locate(at, frame, names, totals)}." for fault, at in faults.items()
            )
        )
    return counts, names, percent


def _locate(at: Booleans, frame: pd.DataFrame, names: pd.Index, totals: Floats) -> str:
    """List the rows with a cell marked in `at`, which is shaped (column, row)."""

    def describe(row: int) -> str:
        cells = [(frame.columns[each], frame.iat[row, each]) for each in np.flatnonzero(at[:, row])]
        said = [f"{str(n)!r} is {'blank' if is_blank(c) else repr(str(c))}" for n, c in cells]
        return f"{name_row(names, row)} ({', '.join(said)}; the rest sum to {totals[row]:,.10g})"

    return listing(np.flatnonzero(at.any(axis=0)), describe)


def _row_names(frame: pd.DataFrame, count_columns: Mapping[int, int]) -> pd.Index:
    """Return the index, or the first text column if the index only numbers the rows."""
    if frame.index.inferred_type == "integer" and frame.index.name is None:
        for place in range(frame.shape[1]):
            if place not in count_columns:
                cells = as_cells(frame.iloc[:, place], "X")
                first = next((cell for cell in cells[:HEAD] if not is_blank(cell)), None)
                if isinstance(first, str) and not NUMBER.fullmatch(tidy(first)):
                    return pd.Index(cells, dtype=object, name=frame.columns[place])
    return frame.index
