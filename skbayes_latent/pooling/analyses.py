"""What pooling needs of each analysis, with the parameters of all in one order."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skbayes_latent._typing import Floats, Integers

MAX_LISTED = 20


@dataclass(frozen=True)
class Analysis:
    """The results from one completed table. Vectors have one entry a parameter."""

    names: pd.Index
    estimates: Floats
    variances: Floats
    nulls: Floats
    """The values that the p-values test."""
    covariance: Floats | None = None
    df: float = math.inf

    def take(self, places: Integers) -> Analysis:
        """Return the parameters at `places`, in that order."""
        return replace(
            self,
            names=self.names[places],
            estimates=self.estimates[places],
            variances=self.variances[places],
            nulls=self.nulls[places],
            covariance=None if self.covariance is None else self.covariance[np.ix_(places, places)],
        )


def from_numbers(estimates: Any, variances: Any) -> list[Analysis]:
    """Pair estimates with variances: by name where both have names, or else by position."""
    if isinstance(variances, pd.Series):  # It holds one parameter, whatever it is called.
        variances = variances.to_numpy()
    points, spreads = _rows(estimates), _rows(variances)
    if len(points) != len(spreads):
        raise ValueError(
            f"estimates and variances differ in shape: they hold {len(points)} and "
            f"{len(spreads)} imputations."
        )
    analyses = []
    for number, (point, spread) in enumerate(zip(points, spreads, strict=True)):
        if _is_named(point) and _is_named(spread):
            sides = f"imputation {number}'s estimates", "its variances"
            spread = spread.iloc[_places(point.index, spread.index, sides)]
        elif len(point) != len(spread):
            raise ValueError(
                f"In imputation {number}, estimates has shape {point.shape}, but variances has "
                f"{spread.shape}."
            )
        centres, squares = (each.to_numpy(float, na_value=np.nan) for each in (point, spread))
        analyses.append(Analysis(point.index, centres, squares, np.zeros(len(point))))
    return analyses


def aligned(analyses: Sequence[Analysis]) -> list[Analysis]:
    """Put every analysis in the first one's order, and refuse those whose parameters differ."""
    if len(analyses) < 2:
        raise ValueError(f"Pooling needs 2 or more imputations; got {len(analyses)}.")
    return [
        each.take(_places(analyses[0].names, each.names, ("imputation 0", f"imputation {number}")))
        for number, each in enumerate(analyses)
    ]


def check_finite(analyses: Sequence[Analysis]) -> None:
    for number, each in enumerate(analyses):
        usable = np.isfinite(each.estimates) & np.isfinite(each.variances) & (each.variances >= 0)
        if not usable.all():
            place = usable.argmin()
            raise ValueError(
                f"In imputation {number}, parameter {each.names.tolist()[place]!r} has estimate "
                f"{each.estimates[place]} and variance {each.variances[place]}. Every analysis "
                "must give each parameter a finite estimate and a variance of zero or more."
            )


def complete_df(analyses: Sequence[Analysis], df_complete: float) -> float:
    """Return the fewest degrees of freedom, of the caller's and the analyses' own."""
    df = float(np.min([df_complete, *(each.df for each in analyses)]))
    if not df > 0:
        raise ValueError(f"df_complete, and each fit's own, must be positive; got {df:g}.")
    return df


def listed(names: pd.Index) -> str:
    more = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
    return ", ".join(map(repr, names[:MAX_LISTED].tolist())) + more


def _rows(values: Any) -> list[pd.Series]:
    """Return one Series an imputation."""
    if not isinstance(values, pd.DataFrame) and nw.dependencies.is_into_dataframe(values):
        values = nw.from_native(values, eager_only=True).to_dict(as_series=False)
    if isinstance(values, pd.DataFrame | pd.Series | Mapping):
        return [row for _, row in pd.DataFrame(values).iterrows()]
    return [pd.Series(each) for each in values]


def _is_named(row: pd.Series) -> bool:
    return not row.index.equals(pd.RangeIndex(len(row)))


def _places(wanted: pd.Index, given: pd.Index, sides: tuple[str, str]) -> Integers:
    """Return where each of `wanted` lies in `given`. `sides` says whose names they are."""
    if given.equals(wanted):
        return np.arange(len(given))
    wanted, given = wanted.to_flat_index(), given.to_flat_index()
    extras = wanted[~wanted.isin(given)], given[~given.isin(wanted)]
    if any(map(len, extras)):
        differences = [
            f"only in {side}: {listed(names)}"
            for side, names in zip(sides, extras, strict=True)
            if len(names)
        ]
        raise ValueError(
            f"The parameters differ ({'; '.join(differences)}). Every analysis must have the "
            "same terms. If a rare level is absent from some completions, merge it with another."
        )
    if not (wanted.is_unique and given.is_unique):
        raise ValueError(f"Repeated names cannot be matched between {sides[0]} and {sides[1]}.")
    return given.get_indexer(wanted)
