"""The manual's examples that need frameworks, and the workflow that it gives to paste."""

import os
import subprocess
import venv

import pytest
import yaml

import manual
from sample_targets import RIGHT, WRONG


@pytest.mark.parametrize(("language", "code"), manual.examples("run-frameworks"))
def test_examples_run(language, code, tmp_path):
    manual.paste(language, code, tmp_path)


(WORKFLOW,) = (f.content for f in manual.fences(manual.ROOT / "docs/ci.md") if f.info == "yaml")


def test_actionlint_accepts_the_workflow_and_not_a_misspelt_one():
    def status(workflow):
        return subprocess.run(["actionlint", "-"], input=workflow, text=True).returncode

    assert status(WORKFLOW) == 0
    assert status(WORKFLOW.replace("runs-on", "run-on")) == 1


def test_the_workflows_commands_gate_a_project(tmp_path):
    """In a new virtual environment, as on a runner."""
    steps = yaml.safe_load(WORKFLOW)["jobs"]["rmsproof"]["steps"]
    install, check = (step["run"] for step in steps if "run" in step)
    venv.create(tmp_path / "venv", with_pip=True)
    project, summary = tmp_path / "project", tmp_path / "summary.md"
    project.mkdir()
    (project / "pyproject.toml").write_text('[tool.rmsproof]\ntarget = "optim.py"\n')
    variables = {
        "PATH": f"{tmp_path / 'venv/bin'}{os.pathsep}{os.defpath}",
        "RMSPROOF_SOURCE": str(manual.ROOT),
        "GITHUB_STEP_SUMMARY": str(summary),
    }
    done = manual.run("sh", install, project, **os.environ | variables)  # with pip's settings
    assert done.returncode == 0, done.stdout
    for source, status, word in ((RIGHT, 0, "PASS"), (WRONG, 1, "eps-inside-root")):
        (project / "optim.py").write_text(source)
        done = manual.run("sh", check, project, **variables)
        assert done.returncode == status, done.stdout
        assert word in summary.read_text("utf-8")
        for name in ("junit.xml", "report.html"):
            assert word in (project / steps[-1]["with"]["path"] / name).read_text("utf-8")
