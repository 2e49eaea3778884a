"""protoserve-slim. `test_install.py` installs it for real."""

import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import FIXTURES, ROOT


def requirements(folder):
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    return {one.name: one.specifier for one in map(Requirement, project["dependencies"])}


def test_it_has_few_requirements_and_they_are_the_full_packages_own():
    slim = requirements(ROOT / "slim")
    assert len(slim) <= 10
    assert slim.items() <= requirements(ROOT).items()


def test_it_does_its_work_without_the_other_packages_and_names_them(tmp_path):
    left_out = requirements(ROOT).keys() - requirements(ROOT / "slim").keys() - {"onnxruntime-gpu"}
    modules = [
        module
        for module, packages in packages_distributions().items()
        if set(map(canonicalize_name, packages)) <= {*left_out, "torch", "onnx"}
    ]
    assert {"pandas", "bentoml", "scipy"} <= set(modules)
    command = [sys.executable, ROOT / "tests/release/slim_app.py", FIXTURES.parent, *modules]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "All well.\n", done.stderr
