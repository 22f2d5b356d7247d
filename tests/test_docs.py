"""The examples in the manual and in the docstrings run."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import spark_costsens

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
WITH_EXAMPLES = [name for name in spark_costsens.__all__ if ">>>" in (getattr(spark_costsens, name).__doc__ or "")]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if PYTHON.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_examples_run(spark, page, tmp_path, monkeypatch):
    """The JVM keeps its own working directory, so what a page saves through Spark goes under a temporary folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    names = {"spark": spark}
    for block in PYTHON.findall(page.read_text()):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_a_docstrings_example_gives_what_it_shows(spark, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    documented = getattr(spark_costsens, name)
    names = vars(inspect.getmodule(documented)) | {"spark": spark}
    example = doctest.DocTestParser().get_doctest(documented.__doc__, names, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in spark_costsens.__all__ if f"`{name.removesuffix('Model')}" not in reference] == []
