"""The cache goes stale with any file that is compiled into a kernel, and only then."""

import ast
import os
import tempfile
from pathlib import Path

import pytest

import skbayes_latent
from skbayes_latent.models.simd import cache

SOURCES = {
    "top.py": "from skbayes_latent.parts.middle import f\nfrom skbayes_latent.parts import a, b\n",
    "parts/middle.py": "from skbayes_latent.parts.deep import (\n    g,\n    h,\n)\n",
    "parts/deep.py": "",
    "parts/a.py": "",
    "parts/b.py": "",
    "parts/unused.py": "",
}


@pytest.fixture(autouse=True)
def no_remembered_fingerprints():
    cache._fingerprint.cache_clear()
    yield
    cache._fingerprint.cache_clear()


@pytest.mark.parametrize("changed", SOURCES)
def test_the_fingerprint_follows_imports_and_nothing_else(changed, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path)
    (tmp_path / "parts").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / name).write_text(source)
    before = cache._fingerprint(tmp_path / "top.py")
    (tmp_path / changed).write_text(SOURCES[changed] + "LIMIT = 2\n")
    cache._fingerprint.cache_clear()
    assert (cache._fingerprint(tmp_path / "top.py") == before) == ("unused" in changed)


def test_no_model_imports_in_a_form_that_the_fingerprint_would_miss():
    paths = list((Path(skbayes_latent.__file__).parent / "models").rglob("*.py"))
    assert paths
    for path in paths:
        source = path.read_text("utf-8")
        modules = set()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, path
                modules.add(node.module)
            elif isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
        found = {f"skbayes_latent.{module}" for module, _ in cache._IMPORT.findall(source)}
        assert found == {each for each in modules if each.startswith("skbayes_latent")}, path


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    for module in ("edited", "kept", "removed"):
        (tmp_path / f"{module}.py").write_text("")
    return tmp_path


def test_a_write_clears_the_files_of_edited_and_removed_modules(package):
    names = {module: cache.prefix(module) + "f" for module in ("edited", "kept", "removed")}
    for name in names.values():
        cache.write(name, b"old")
    (package / "edited.py").write_text("LIMIT = 2\n")
    (package / "removed.py").unlink()
    cache._fingerprint.cache_clear()
    cache.write(new := cache.prefix("edited") + "f", b"new")
    assert {path.stem for path in cache.folders()[0].iterdir()} == {names["kept"], new}


def test_another_numba_has_other_files(package, monkeypatch):
    before = cache.prefix("kept")
    monkeypatch.setattr("numba.__version__", "0.0")
    assert cache.prefix("kept") != before


def test_a_damaged_file_counts_as_absent(package):
    cache.write(name := cache.prefix("kept") + "f", b"machine code")
    assert cache.read(name) == b"machine code"
    (path,) = cache.folders()[0].iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert cache.read(name) is None


def test_the_home_folder_serves_where_the_package_cannot(package):
    (package / "__pycache__").write_text("A file, so no folder can be made here.")
    cache.write(name := cache.prefix("kept") + "f", b"code")
    assert cache.read(name) == b"code"
    assert any((package / "home").rglob("*.kernel"))


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_folder_that_cannot_be_written_is_read(package, monkeypatch):
    start, user = cache.prefix("kept"), os.geteuid()
    with tempfile.TemporaryDirectory() as folder:  # Unlike tmp_path, others can be let in.
        monkeypatch.setenv("NUMBA_CACHE_DIR", folder)
        cache.write(start + "f", b"code")
        for each in (Path(folder), *Path(folder).glob("**/")):
            each.chmod(0o555)
        os.seteuid(user or 65534)  # Permissions do not bind root.
        try:
            cache.write(start + "g", b"more")
            assert (cache.read(start + "f"), cache.read(start + "g")) == (b"code", None)
        finally:
            os.seteuid(user)
