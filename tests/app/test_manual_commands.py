"""The commands in the manual run as they stand, on the demo's payments."""

import json
import re
import shlex
import shutil

from spark_costsens.app.cli import main
from tests.app.deployment import ROOT


def commands(page):
    """Each job of the page's shell blocks, as arguments. test_spark_submit.py starts real processes."""
    text = "".join(re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE))
    for name, value in re.findall(r'^(\w+)="(.*)"$', text, re.MULTILINE):
        text = text.replace(f"${name}", value)
    jobs = re.findall(r"^(?:costsens |spark-submit jobs/)(\w+)(?:\.py)?(.*)", text, re.MULTILINE)
    return [[job, *shlex.split(flags, comments=True)] for job, flags in jobs]


def test_the_readme_and_the_nightly_page(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "conf", "conf")
    main(["demo", "--output", "build/demo"])
    for page, versions in {"README.md": ["1"], "docs/jobs.md": ["1", "2"]}.items():
        for arguments in commands(page):
            main(arguments)
        models = tmp_path / "build/models/fraud"
        assert sorted(path.parent.name for path in models.glob("*/manifest.json")) == versions
        assert json.loads((models / "current.json").read_text())["version"] == 1
        assert json.loads((tmp_path / "build/reports/metrics.json").read_text())["savings"] > 0
        for folder in ("models", "scores", "reports"):
            shutil.rmtree(tmp_path / "build" / folder)
