"""The design that a formula gives, through formulaic."""

import ast
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import FactorValues, Formula, ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS, basis_spline
from formulaic.utils.stateful_transforms import stateful_transform

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.gaussian.batches import BLOCK_CELLS
from skbayes_latent.models.predictive.blocks import gap_numbers
from skbayes_latent.models.regression.designs import SimpleTerms

_QUOTED = re.compile(r"""\bQ\((['"])(.*?)\1\)""")
_KNOWN = TRANSFORMS.keys() | {"int", "float", "bool"}
_TICKED = re.compile(r"`([^`]*)`")
_RANDOM = re.compile(r"(?:^|\+)\s*\(([^()|]*)\|\|?([^()|]*)\)")
_AS_LEVELS = re.compile(r"""C\((`[^`]*`|Q\((['"]).*?\2\)|\w+)[,)]""")


@stateful_transform
def _extended_spline(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
    """A drawn gap or a new row may lie past the last knot, which formulaic would refuse."""
    return basis_spline(x, *args, _state=_state, **({"extrapolation": "extend"} | options))


def _strict_levels(data: Any, *args: Any, **options: Any) -> Any:
    """A computed level that `fit` never saw is undefined. formulaic would code it as the first."""
    factor = TRANSFORMS["C"](data, *args, **options)

    def encoder(values: Any, encoder_state: dict[str, Any], **others: Any) -> Any:
        cells = pd.Series(values.__wrapped__)
        known = options.get("levels", encoder_state.get("categories"))
        known = cells.dropna().unique() if known is None else known
        unseen = ~cells.isin(known)
        if unseen.any():
            cells = cells.mask(unseen, next(iter(known), 0))
        coded = factor.__formulaic_metadata__.encoder(cells, encoder_state=encoder_state, **others)
        matrix = np.where(unseen.to_numpy()[:, None], np.nan, coded)
        return FactorValues(matrix, metadata=coded.__formulaic_metadata__)

    return FactorValues(factor, encoder=encoder)


_CONTEXT = {"bs": _extended_spline, "C": _strict_levels}


def _refuse_random_terms(text: str) -> None:
    """Translate lme4's `(1 + time | id)`."""
    if not (terms := _RANDOM.findall(text)):
        return

    def names(parts: Iterable[str]) -> list[str]:
        found = (name.strip(" `") for part in parts for name in re.split("[+/:]", part))
        return list(dict.fromkeys(name for name in found if name not in ("", "0", "1")))

    slopes, groups = map(names, zip(*terms, strict=True))
    arguments = f"groups={groups[0] if len(groups) == 1 else groups!r}"
    arguments += f" and slopes={slopes!r}" * bool(slopes)
    raise ValueError(
        f"formula has no random terms. Take them out of {text!r}, and pass {arguments}."
    )


def _parse(text: str, names: list[str]) -> Any:
    if not isinstance(text, str):
        raise TypeError(f"formula must be text, such as 'age + np.log(dose)'; got {text!r}.")
    _refuse_random_terms(text)
    try:
        formula = Formula.from_spec(text, context={"__formulaic_variables_available__": names})
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"formula {text!r} cannot be read: {error}") from None
    if not isinstance(formula, SimpleFormula):
        raise ValueError(f"formula is the right-hand side alone, with no '~' or '|'; got {text!r}.")
    return formula


def _columns_of(factor: Any, names: list[str]) -> set[str]:
    if factor.eval_method == Factor.EvalMethod.LOOKUP:
        return {factor.expr}
    if factor.eval_method == Factor.EvalMethod.LITERAL:
        return set()
    quoted = {name for _, name in _QUOTED.findall(factor.expr)} | set(_TICKED.findall(factor.expr))
    nodes = list(ast.walk(ast.parse(_TICKED.sub("(0)", factor.expr))))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    found = {node.id for node in nodes if isinstance(node, ast.Name) and node not in functions}
    return quoted | {name for name in found if name in names or name not in _KNOWN}


def read_formula(text: str, names: list[str]) -> tuple[Booleans, Booleans, bool]:
    """Say which columns a formula reads, which it wraps in C(), and whether it has an intercept."""
    formula = _parse(text, names)
    factors = [factor for term in formula for factor in term.factors]
    used = set().union(*(_columns_of(factor, names) for factor in factors))
    for name in sorted(used - set(names)):
        raise ValueError(
            f"formula names {name!r}, which is no column of X. Put a name that has spaces or "
            "symbols in backticks. The columns of an array are x0, x1 and so on."
        )
    if not used:
        raise ValueError(f"formula {text!r} names no column of X.")
    wrapped = (found[1] for factor in factors if (found := _AS_LEVELS.match(factor.expr)))
    as_levels = {_QUOTED.sub(r"\2", name).strip("`") for name in wrapped}
    flags = np.array([(name in used, name in as_levels) for name in names])
    return flags[:, 0], flags[:, 1], any(not term.degree for term in formula)


@lru_cache(maxsize=32)
def _used_columns(text: str, names: tuple[str, ...]) -> list[int]:
    """`uses` cannot say: a category with one level is read, yet gives no term."""
    return np.flatnonzero(read_formula(text, list(names))[0]).tolist()


class FormulaDesign(NamedTuple):
    text: str
    column_names: list[str]
    categories: list[Any]
    """(table column): its levels, or None. Only object arrays are categories without C()."""
    typical: Floats
    """A complete row, whose cells stand in for gaps that a term does not read."""
    transform_state: dict[str, Any]
    """Knots and centres, as formulaic learned them."""
    factor_levels: dict[str, list[Any]]
    names: list[str]
    has_intercept: bool
    uses: Booleans
    families: Integers

    @classmethod
    def learn(
        cls, text: str, column_names: list[str], categories: list[Any], completed: Floats
    ) -> FormulaDesign:
        """Fix knots, centres and levels from one completion of the table."""
        (used, _, has_intercept), none = read_formula(text, column_names), np.zeros(0, np.intp)
        typical = completed[0].copy()
        blank = cls(
            text, column_names, categories, typical, {}, {}, [], has_intercept, used[:, None], none
        )
        spec = blank._evaluate(blank._spec(), completed).model_spec
        terms = {term: places for term, places in spec.term_indices.items() if term.degree}
        uses = np.zeros((len(column_names), len(spec.column_names)), dtype=bool)
        families = np.full(len(spec.column_names), -1)
        factor_levels = {
            expression: np.array(state["categories"], dtype=object).tolist()
            for expression, (_, state) in spec.encoder_state.items()
            if "categories" in state
        }
        for number, (term, places) in enumerate(terms.items()):
            for name in set().union(*(_columns_of(each, column_names) for each in term.factors)):
                uses[column_names.index(name), places] = True
            if term.degree == 1 and term.factors[0].expr in factor_levels:
                families[places] = number
        own = slice(int(has_intercept), None)
        design = blank._replace(
            transform_state=dict(spec.transform_state),
            factor_levels=factor_levels,
            names=list(spec.column_names[own]),
            uses=uses[:, own],
            families=families[own],
        )
        design._refuse_terms_across_rows(completed)
        return design

    def _refuse_terms_across_rows(self, completed: Floats) -> None:
        whole, part = self.matrix(completed[:200])[1::2], self.matrix(completed[1:200:2])
        for term in np.flatnonzero(~np.isclose(whole, part, 1e-9, 0, equal_nan=True).all(axis=0)):
            raise ValueError(
                f"The term {self.names[term]!r} depends on other rows, so it would change between "
                "batches. Use center(), scale() or a constant, which are fixed at fit."
            )

    def _spec(self) -> Any:
        kind = Factor.Kind.CATEGORICAL
        return ModelSpec(
            _parse(self.text, self.column_names),
            na_action="ignore",
            output="numpy",
            transform_state=dict(self.transform_state),
            encoder_state={
                key: (kind, {"categories": each}) for key, each in self.factor_levels.items()
            },
        )

    @property
    def used(self) -> list[int]:
        """The columns that it names."""
        return _used_columns(self.text, tuple(self.column_names))

    def _evaluate(self, spec: Any, completed: Floats, used: list[int] | None = None) -> Any:
        cells = {self.column_names[j]: self._cells(j, completed[:, j]) for j in used or self.used}
        try:
            with np.errstate(all="ignore"):  # An undefined term is NaN, and its draw is rejected.
                return spec.get_model_matrix(pd.DataFrame(cells, copy=False), context=_CONTEXT)
        except (FormulaicError, TypeError) as error:
            raise ValueError(f"formula {self.text!r} cannot be evaluated: {error}") from error

    def _cells(self, column: int, values: Floats) -> Any:
        levels = self.categories[column]
        if levels is None:
            return values.astype(float)
        if levels.dtype != object:
            return levels[values.astype(np.intp)]
        return pd.Categorical.from_codes(values.astype(np.intp), levels.tolist(), ordered=True)

    @property
    def simple(self) -> SimpleTerms:
        """A call of formulaic is slow, so it is spared the terms whose names say what they are."""
        factors: dict[str, list[tuple[int, float]]] = {}
        for j in self.used:
            name, levels = self.column_names[j], self.categories[j]
            if levels is None:
                factors |= {name: [(j, np.nan)], f"I({name} ** 2)": [(j, np.nan)] * 2}
            for code, level in enumerate([] if levels is None else levels):
                for label in (f"{name}[T.", f"{name}[", f"C({name})[T.", f"C({name})["):
                    factors[f"{label}{level}]"] = [(j, code)]
        found = np.full((2, 2, len(self.names)), [[[-1]], [[np.nan]]])
        for term, name in enumerate(self.names):
            parts = [name] if name in factors else name.split(":")
            own = [each for part in parts for each in factors.get(part, [(-1, np.nan)])]
            if len(own) <= 2 and {j for j, _ in own} == set(np.flatnonzero(self.uses[:, term])):
                found[:, : len(own), term] = np.transpose(own)
        (columns, levels), is_absent = found, (found[0] < 0) & [[False], [True]]
        lows, highs = (np.where(is_absent, 1.0, sign * np.inf) for sign in (-1, 1))
        columns = np.where(is_absent, columns[0], columns).astype(np.intp)
        return SimpleTerms(columns, np.nan_to_num(levels), lows, highs, ~np.isnan(levels))

    def reads(self, missing: Booleans) -> Booleans:
        return missing.astype(np.float32) @ self.uses.astype(np.float32) > 0

    def matrix(self, values: Floats) -> Floats:
        if not len(values):
            return np.zeros((0, len(self.names)))
        matrix = self._evaluate(self._spec(), np.where(np.isnan(values), self.typical, values))
        return np.asarray(matrix, dtype=float)[:, int(self.has_intercept) :]


class FormulaFiller:
    """A function from fills of the gaps, shaped (fill, gap), to the `terms` of these `rows`."""

    def __init__(self, design: FormulaDesign, values: Floats, rows: Integers, terms: Integers):
        self.design, self.n_cells = design, len(rows)
        own, rows = np.unique(rows, return_inverse=True)
        self.missing = np.isnan(values[own])
        self.values = np.where(self.missing, design.typical, values[own])
        self.gaps = gap_numbers(np.isnan(values))[own][self.missing]
        spec = design._evaluate(design._spec(), self.values).model_spec
        wanted = terms + design.has_intercept
        kept = {
            t: places for t, places in spec.term_indices.items() if np.isin(places, wanted).any()
        }
        self.spec = spec.subset(list(kept), ordering="none")
        places = np.concatenate(list(kept.values()))
        self.places = rows * len(places) + np.searchsorted(places, wanted)
        names = (_columns_of(each, design.column_names) for term in kept for each in term.factors)
        self.used = [design.column_names.index(name) for name in sorted(set().union(*names))]

    def __call__(self, fills: Floats) -> Floats:
        cells = np.empty((len(fills), self.n_cells))
        step = max(1, 8 * BLOCK_CELLS // (len(self.values) * len(self.design.names)))
        for start in range(0, len(fills), step):
            some = fills[start : start + step]
            completed = np.tile(self.values, (len(some), 1, 1))
            completed[:, self.missing] = some.take(self.gaps, axis=1)
            matrix = self.design._evaluate(self.spec, np.concatenate(completed), self.used)
            cells[start : start + step] = np.asarray(matrix, dtype=float).reshape(len(some), -1)[
                :, self.places
            ]
        return cells
