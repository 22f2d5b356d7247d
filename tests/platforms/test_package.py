"""Installed outside the checkout, `costsens demo` runs. Run by `make test-package`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*line, cwd):
    # Nothing of the test environment may stand in for what the package fails to bring.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK", "SPARK_HOME"))}
    result = subprocess.run(line, cwd=cwd, env=environment, text=True, capture_output=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def from_wheel(folder):
    run(UV, "build", "--wheel", "--out-dir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


def from_git(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [pytest.param(from_wheel, marks=pytest.mark.short), from_git])
def test_the_demo_runs_without_a_warning(tmp_path, source):
    python = tmp_path / "env" / "bin" / "python"
    run(UV, "venv", "--python", sys.executable, tmp_path / "env", cwd=tmp_path)
    run(UV, "pip", "install", "--python", python, source(tmp_path), cwd=tmp_path)
    package = next(tmp_path.glob("env/lib/*/site-packages/spark_costsens"))
    assert (package / "report" / "page.html").exists()
    demo = run("env", "-u", "PYTHONDONTWRITEBYTECODE", python.with_name("costsens"), "demo", cwd=tmp_path)
    assert "Elkan" in demo.stdout
    assert "warn" not in (demo.stdout + demo.stderr).lower()
