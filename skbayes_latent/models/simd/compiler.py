"""The three ways in which a function is handed to numba.

This file holds all use of numba's private API for compiling and caching, as `lanes` does for code
generation:

    Dispatcher._cache, caching.NullCache        to put `cache` in the place of numba's own
    CompileResult._reduce and ._rebuild         a compiled kernel to bytes, and back
    Codegen.magic_tuple                         the CPU that it was compiled for
    Compiler.compile_extra                      to pause the garbage collector
    Compiler.state.library, JITCodeLibrary      to leave a helper unfinished: see `_LinkedOnly`
    _find_referenced_environments, set_env      to finish it within a kernel
"""

import functools
import gc
import hashlib
import pickle
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba
from numba.core import caching, codegen, compiler, config, serialize

from skbayes_latent.models.simd import cache

KERNELS: list[Any] = []
"""Every kernel that has been imported."""

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE")
"""numba's settings that change the machine code, so that each choice of them has its own files."""


@functools.cache
def _announce() -> None:
    print(
        "skbayes_latent: compiling for this machine, which takes some seconds. "
        "`python -m skbayes_latent.precompile` does it all in advance.",
        file=sys.stderr,
        flush=True,
    )


class _KernelCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        # Taken at import, so that an edit made while the process runs cannot mislabel a file.
        module = function.__module__.removeprefix("skbayes_latent.")
        self._start = f"{cache.prefix(module)}{function.__name__}-"

    def name(self, signature: Any, machine: Any) -> str:
        variant = (signature, machine.magic_tuple(), [getattr(config, name) for name in _SETTINGS])
        return self._start + hashlib.sha256(repr(variant).encode()).hexdigest()[:12]

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        stored = cache.read(self.name(signature, context.codegen()))
        if stored is None:
            _announce()
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(stored))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Addresses hold in this process alone.
            cache.write(self.name(signature, result.codegen), serialize.dumps(result._reduce()))


class _LinkedOnly(codegen.JITCodeLibrary):
    """A helper's code, which is optimised and made machine code only as a part of each kernel.

    numba would do both for the helper alone, and again for every helper on the way up.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        # Its Python environment has no address until it is part of a kernel.
        return SimpleNamespace(set_env=lambda name, environment: None)


class _HelperCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), "helper")
        return super().define_pipelines()


class _KernelCompiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # Compiling makes so many objects that searching them for cycles takes a sixth of its time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            result = super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()
        # A helper that calls into Python, as `print` does, would hang without its environment.
        for environment in result._find_referenced_environments():
            result.codegen.set_env(environment.env_name, environment)
        return result


def _refuse(*args: Any) -> None:
    raise RuntimeError(
        "skbayes_latent cannot run with NUMBA_DISABLE_JIT=1: its kernels use a SIMD type that "
        "exists only in compiled code. Unset it. To debug a kernel, use NUMBA_BOUNDSCHECK=1."
    )


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, at its first call, and keep it on disk."""
    if config.DISABLE_JIT:
        return _refuse
    dispatcher = numba.njit(function, nogil=True, pipeline_class=_KernelCompiler, **_OPTIONS)
    if function.__module__.startswith("skbayes_latent."):  # Only these have a fingerprint.
        dispatcher._cache = _KernelCache(function)
        KERNELS.append(dispatcher)
    return dispatcher


def is_stored(dispatcher: Any) -> bool:
    """Say whether a kernel has been called, and another process would find all its versions."""
    machine = dispatcher.targetctx.codegen()
    names = [dispatcher._cache.name(signature, machine) for signature in dispatcher.signatures]
    return bool(names) and all(map(cache.read, names))


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(
        function, no_cpython_wrapper=True, pipeline_class=_HelperCompiler, **_OPTIONS, **options
    )


def inner(function: Callable[..., Any]) -> Any:
    """Compile a helper for the innermost loops, inlined.

    It counts no references, so it must neither allocate nor return an array.
    """
    return helper(function, forceinline=True, _nrt=False)
