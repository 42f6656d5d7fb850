"""The examples, the docs' code and the docstrings' code all run."""

import doctest
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from numpy.testing import assert_allclose

import skbayes_latent

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example"])
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("name", "printed", "draws"),
    [
        ("main", "BayesianMissingRegressor", False),
        ("airquality", "Month[9]", True),
        ("worked_regression", "x2 row 24", True),
        ("pooled_logistic", "fraction_missing_info", False),
        ("clinical_odds_ratios", "Skinfold", True),
        ("abo_worked_example", "0.2923", True),
        ("donors_to_table", "North", True),
    ],
)
def test_example(name, printed, draws, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
    assert any(Path().glob("figures/*.png")) == draws


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_page(page, capsys):
    exec("\n".join(BLOCK.findall(page.read_text("utf-8"))), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("name", skbayes_latent.__all__)
def test_docstring(name):
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(getattr(skbayes_latent, name), name):
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_a_dask_cluster_gives_the_local_results():
    import dask_cluster

    for local, distributed in dask_cluster.compare().values():
        assert_allclose(distributed, local, rtol=1e-9)
