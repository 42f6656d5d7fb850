"""From the name of a term to the parameters that a formula made of it."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent._typing import Integers
from skbayes_latent.pooling.analyses import listed

_LEVEL = r"(\[((?!\]:).)*\])?"
"""What patsy and formulaic append to a factor. It may hold brackets, as in ``age[T.(20, 40]]``."""


def find_terms(names: pd.Index, terms: Any) -> Integers:
    """Return the places of the parameters that a name, or any of a list of names, stands for."""
    labels = names.tolist()
    is_one = not isinstance(terms, Iterable) or isinstance(terms, str)
    if isinstance(terms, tuple) and terms in labels:
        is_one = True
    places: set[int] = set()
    for term in [terms] if is_one else terms:
        found = _find(labels, term)
        if not found:
            raise ValueError(f"No term or parameter is named {term!r}. They are {listed(names)}.")
        places.update(found)
    if not places:
        raise ValueError("terms is empty. Name a term, or list some parameters.")
    return np.array(sorted(places))


def _find(labels: list[Any], term: Any) -> list[int]:
    # A model of several equations labels its parameters (equation, column).
    columns = [label[-1] if isinstance(label, tuple) else label for label in labels]
    exact = [place for place, pair in enumerate(zip(labels, columns, strict=True)) if term in pair]
    if exact or not isinstance(term, str):
        return exact
    factors = _unspaced(term).split(":")
    pattern = re.compile(":".join(re.escape(factor) + _LEVEL for factor in factors))
    return [place for place, name in enumerate(columns) if pattern.fullmatch(_unspaced(name))]


def _unspaced(name: Any) -> str:
    """Drop the spaces, which a formula's parser rearranges."""
    return "".join(str(name).split())
