"""The tutorial's plugin, built and installed as its author and a site would."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from wardgate.cli import run
from wardgate.testing import plugin_hash, write_sample

ROOT = Path(__file__).resolve().parents[3]
EXAMPLE = ROOT / "examples" / "linear_regression"
PAGE = (ROOT / "docs" / "writing-a-method.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder, EXAMPLE], check=True)
    return folder


@pytest.fixture
def installed(folder, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


def test_the_page_shows_the_examples_code_and_nothing_else():
    code, test = (EXAMPLE / name for name in ("wardgate_linear_regression.py", "test_linear_regression.py"))
    shown, real = "".join(blocks("python")), code.read_text("utf-8") + test.read_text("utf-8")
    assert list(filter(None, shown.splitlines())) == list(filter(None, real.splitlines()))
    for shown, name in zip(blocks("toml"), ("pyproject.toml", "study.toml"), strict=True):
        assert shown in (EXAMPLE / name).read_text("utf-8")


def test_the_examples_own_test_passes(installed, tmp_path):
    runpy.run_path(EXAMPLE / "test_linear_regression.py")["test_it_keeps_the_contract_and_equals_the_pooled_fit"](
        tmp_path
    )


def test_it_runs_only_once_approved_and_equals_the_pooled_fit(installed, capsys):
    sample = write_sample(Path("wardgate-demo/sample"))
    Path("study.toml").write_bytes((EXAMPLE / "study.toml").read_bytes())
    command = re.search(r"^wardgate (rehearse .*) --plugin linear_regression HASH$", PAGE, re.MULTILINE)[1].split()
    assert run(command) == 1
    assert "not approved" in capsys.readouterr().err
    assert run([*command, "--plugin", "linear_regression", plugin_hash("linear_regression")]) == 0

    result = json.loads(Path("out/results.json").read_text("utf-8"))["analyses"]["referral"]
    pooled = smf.ols("egfr ~ age + male", _rows(sample)).fit()
    assert (result["exchanges"], len(result["contributors"]), result["patients"]) == (
        2,
        len(sample.extracts),
        pooled.nobs,
    )
    terms = pd.DataFrame(result["terms"])
    np.testing.assert_allclose(terms[["estimate", "se"]].T, [pooled.params, pooled.bse], rtol=1e-3)
    assert "Linear regression of egfr" in Path("out/report.html").read_text("utf-8")


def _rows(sample):
    first = pd.read_csv(sample.data).query("time == 0")
    return first.assign(male=1.0 * (first.sex == "male"))
