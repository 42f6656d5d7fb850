"""A fitted model's named tuples as dictionaries of arrays, which is all that a pickle may hold."""

from typing import Any, get_args, get_type_hints

import numpy as np


def as_plain(value: Any) -> Any:
    if isinstance(value, list) and value and hasattr(value[0], "_asdict"):
        return list(map(as_plain, value))
    if not hasattr(value, "_asdict"):
        return value
    return {name: as_plain(field) for name, field in value._asdict().items()}


def from_plain(kind: Any, plain: Any) -> Any:
    """Rebuild a named tuple of this `kind`, by the annotations of its fields.

    Arrays come back writable: kernels would compile again for those of a memory-mapped pickle.
    """
    if isinstance(plain, np.ndarray):
        return np.require(plain, requirements=["C", "W", "E"])
    if isinstance(plain, list) and plain and isinstance(plain[0], dict):
        return [from_plain(get_args(kind)[0], each) for each in plain]
    for each in (kind, *get_args(kind)) if isinstance(plain, dict) else ():
        if set(getattr(each, "_fields", [None])) == set(plain):
            hints = get_type_hints(each)
            return each(**{name: from_plain(hints[name], plain[name]) for name in plain})
    return plain
