"""The docs' `sh` and `python` examples run, and their links lead somewhere."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import generated
import numpy as np
import pytest
from support import BIN, FIXTURES, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = re.compile(r"```(sh|python)\n(.*?)```", re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLES.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, data, record, request):
    (tmp_path / "mitdb").symlink_to(data / "mitdb")
    (tmp_path / "recordings").mkdir()
    for path in (tmp_path / "holter.csv", tmp_path / "recordings" / "night.csv"):
        np.savetxt(path, record("119", 30), "%.3f")
    generated.write_csv(tmp_path / "reviews.csv", generated.texts())
    tickets = [
        (text, f"{label};food" if "food" in text else label) for text, label in generated.texts()
    ]
    generated.write_csv(tmp_path / "tickets.csv", tickets, ("text", "tags"))
    shutil.copytree(FIXTURES / "sesm" / "bundle", tmp_path / "bundle")
    environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    environment["BENTOML_HOME"] = str(tmp_path / "bentoml")
    for language, code in EXAMPLES.findall(page.read_text()):
        if ":3000" in code:
            code = code.replace(":3000", f":{request.getfixturevalue('server').port}")
        command = ["bash", "-e"] if language == "sh" else [sys.executable]
        done = subprocess.run(
            [*command, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_that_of_the_docstrings():
    made = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["reference"]()
    assert (ROOT / "docs" / "api.md").read_text() == made, "run docs/make_api.py"
