"""What a first call says, what a later process finds, and numba's switches for debugging."""

import contextlib
import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core import config

from skbayes_latent.models.columns import curves
from skbayes_latent.models.simd import compiler
from skbayes_latent.models.simd.lanes import WIDTH, lane, store, view

TESTS = Path(__file__).parents[2]


@contextlib.contextmanager
def switched_on(variable):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(variable, "1")
            config.reload_config()
            yield
    finally:
        config.reload_config()


@pytest.fixture
def first_call(tmp_path, monkeypatch):
    """Return a function that calls a small kernel as a new process would, on an empty cache."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "KERNELS", [])
    compiler._announce.cache_clear()

    def call(dtype=float):
        kernel, values = compiler.kernel(curves._follow.py_func), np.array([[0.5]], dtype)
        kernel(np.array([0, 2]), np.array([0.0, 1]), np.array([0.0, 4]), np.array([0]), values)
        assert values[0, 0] == 2
        return kernel

    return call


def test_compiling_is_announced_once_and_a_stored_kernel_never(first_call, capsys):
    assert compiler.is_stored(first_call())
    first_call(np.float32)
    out, err = capsys.readouterr()
    assert (out, err.count("compiling")) == ("", 1)
    assert gc.isenabled()

    compiler._announce.cache_clear()
    assert first_call().stats.cache_hits
    assert capsys.readouterr().err == ""


def test_checked_kernels_are_kept_apart(first_call):
    with switched_on("NUMBA_BOUNDSCHECK"):
        first_call()
    assert not first_call().stats.cache_hits


def test_a_bounds_check_reaches_inner_helpers():
    checked = compiler.inner(store.py_func)
    kernel = compiler.kernel(lambda source, target: checked(view(source), 0, target))
    with switched_on("NUMBA_BOUNDSCHECK"), pytest.raises(IndexError):
        kernel(np.zeros((2, WIDTH)), np.zeros(3))


def test_a_helper_can_print(capsys):
    show = compiler.inner(lambda value: print("lane", lane(value, 1)))
    compiler.kernel(lambda values: show(view(values)[0]))(np.arange(8.0)[None])
    assert capsys.readouterr().out == "lane 1.0\n"


def test_a_kernel_says_why_it_cannot_run_uncompiled():
    with switched_on("NUMBA_DISABLE_JIT"), pytest.raises(RuntimeError, match="NUMBA_DISABLE_JIT"):
        compiler.kernel(curves._follow.py_func)()


def test_nothing_compiles_after_precompile():
    environment = os.environ | {"PYTHONPATH": str(TESTS.parent), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, TESTS / "real_use.py"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "compiled again" not in run.stdout
    n_kernels = sum(
        path.read_text("utf-8").count("\n@kernel\n")
        for path in (TESTS.parent / "skbayes_latent").rglob("*.py")
    )
    assert f"All {n_kernels} kernels" in run.stdout
