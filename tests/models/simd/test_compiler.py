"""A kernel's cache must go stale when any file that is compiled into it changes."""

import ast
from pathlib import Path

import pytest

import skbayes_latent
from skbayes_latent.models.simd import compiler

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
    compiler._fingerprint.cache_clear()
    yield
    compiler._fingerprint.cache_clear()


@pytest.mark.parametrize("changed", SOURCES)
def test_the_fingerprint_follows_imports_and_nothing_else(changed, tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "_PACKAGE", tmp_path)
    (tmp_path / "parts").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / name).write_text(source)
    before = compiler._fingerprint(tmp_path / "top.py")
    (tmp_path / changed).write_text(SOURCES[changed] + "LIMIT = 2\n")
    compiler._fingerprint.cache_clear()
    assert (compiler._fingerprint(tmp_path / "top.py") == before) == ("unused" in changed)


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
        found = {f"skbayes_latent.{module}" for module, _ in compiler._IMPORT.findall(source)}
        assert found == {each for each in modules if each.startswith("skbayes_latent")}, path
