"""The three ways in which a function is handed to numba."""

import functools
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from skbayes_latent\.([\w.]+) import (.*)", re.MULTILINE)


@functools.cache
def _fingerprint(path: Path) -> int:
    """Hash a source file and, through their own hashes, those that it imports from the package."""
    source = path.read_text("utf-8")
    files = []
    for module, names in _IMPORT.findall(source):
        place = _PACKAGE.joinpath(*module.split("."))
        files += [place / name for name in names.split(", ")] if place.is_dir() else [place]
    return zlib.crc32(f"{source}{[_fingerprint(f.with_suffix('.py')) for f in files]}".encode())


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, with a disk cache if numba finds a writable folder."""
    # numba notices a change to the kernel's own file, but not to the helpers compiled into it.
    function.__qualname__ += f"_{_fingerprint(Path(function.__code__.co_filename)):08x}"
    try:
        return numba.njit(function, cache=True, nogil=True, **_OPTIONS)
    except RuntimeError:  # numba's answer to a read-only install with no home folder
        return numba.njit(function, nogil=True, **_OPTIONS)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def inner(function: Callable[..., Any]) -> Any:
    """Compile a helper for the innermost loops, inlined.

    It counts no references, so it must neither allocate nor return an array.
    """
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, _nrt=False, **_OPTIONS)
