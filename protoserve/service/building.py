"""Making a Bento from the installed package, with no checkout."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib.metadata import requires
from pathlib import Path
from typing import Any

import yaml

from protoserve.bundle.opening import read_manifest
from protoserve.errors import ProtoserveError, UsageError, first_line
from protoserve.model import INT8_IS_FOR_CPUS
from protoserve.service.store import import_bundle, is_tag, locate

_PACKAGE = Path(__file__).parents[1]


def _requirements() -> list[str]:
    """Those of the runtime, and of every format that can be uploaded."""
    every = requires("protoserve") or []
    formats = [line.partition(";")[0] for line in every if 'extra == "formats"' in line]
    return [line for line in every if "extra ==" not in line] + formats


def _onnx_runtime(cuda: bool) -> str:
    starts = ("onnxruntime-gpu[",) if cuda else ("onnxruntime<", "onnxruntime>")
    line = next(line for line in requires("protoserve") or [] if line.startswith(starts))
    return line.partition(";")[0]


def _packed(name: str, source: str) -> str:
    """Only stored models go into a Bento. The shipped one lies in the package."""
    if source == "ecg":
        return source
    return import_bundle(str(locate(source)), source.partition(":")[0] if is_tag(source) else name)


def build_bento(sources: Mapping[str, str], name: str, cuda: bool) -> str:
    """`sources` are bundles by the names that they are served under. Returns the Bento's tag."""
    for source in sources.values() if cuda else ():
        if read_manifest(locate(source)).precision == "int8":
            raise UsageError(f"{source}: {INT8_IS_FOR_CPUS} Or leave --cuda out.")
    models = ",".join(f"{served}={_packed(served, source)}" for served, source in sources.items())
    description: dict[str, Any] = {
        "service": "protoserve.service.app:Protoserve",
        "name": name,
        "include": ["/protoserve/"],
        "python": {"lock_packages": False, "packages": [_onnx_runtime(cuda)]},
        "envs": [{"name": "PROTOSERVE_DEVICE", "value": "cuda"}] * cuda,
    }
    with tempfile.TemporaryDirectory(prefix="protoserve-bento-") as scratch:
        folder = Path(scratch)
        shutil.copytree(
            _PACKAGE, folder / "protoserve", ignore=shutil.ignore_patterns("__pycache__")
        )
        (folder / "bentofile.yaml").write_text(yaml.safe_dump(description))
        dependencies = json.dumps(_requirements())
        (folder / "pyproject.toml").write_text(f"[project]\ndependencies = {dependencies}\n")
        done = subprocess.run(
            [sys.executable, "-B", "-m", "bentoml", "build", "--output", "tag"],
            cwd=folder,
            env=os.environ | {"PROTOSERVE_MODEL": models, "PROTOSERVE_DEVICE": "cpu"},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        cause = first_line(Exception((done.stderr.strip() or done.stdout).splitlines()[-1]))
        raise ProtoserveError(f"BentoML could not build the Bento ({cause}).")
    return done.stdout.rpartition("__tag__:")[2].strip()
