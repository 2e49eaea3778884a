"""All that decides an answer is in the bundle, and so in its version."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import FIXTURES, ROOT

import protoserve
from protoserve.bundle import find_bundle
from protoserve.bundle.opening import checksum, seal_of
from protoserve.errors import BundleError

SIGNAL = np.load(FIXTURES / "ecg" / "signal.npy")
FS = json.loads((FIXTURES / "ecg" / "scored.json").read_text())["fs"]


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(find_bundle("ecg"), tmp_path / "bundle")


def test_the_pipelines_numbers_come_from_the_manifest(copy, ecg):
    values = json.loads((copy / "manifest.json").read_text())
    values["ecg"]["detection"]["beat_logit"] = 1000
    (copy / "manifest.json").write_text(json.dumps({**values, "seal": seal_of(values)}))
    assert protoserve.load(copy).version != ecg.version
    with pytest.warns(protoserve.InputWarning, match="no beats"):
        protoserve.ecg.score(SIGNAL, FS, model=copy)


def test_the_detector_is_checked_like_any_other_file(copy):
    (copy / "detector.onnx").write_bytes((copy / "detector.onnx").read_bytes()[:-9])
    with pytest.raises(BundleError, match=r"detector\.onnx"):
        protoserve.load(copy)


def test_onnx_runtime_alone_explains_a_cut_beat(tmp_path):
    beat = protoserve.ecg.score(SIGNAL, FS).abnormal().to_dicts(inputs=True)[0]
    (tmp_path / "beat.json").write_text(json.dumps(beat["input"]))
    command = [ROOT / "examples/onnx_alone.py", find_bundle("ecg"), tmp_path / "beat.json"]
    lines = subprocess.check_output([sys.executable, *command], text=True).splitlines()
    assert lines[0] == beat["label"]
    assert lines[1].startswith(f"{beat['evidence'][0]['support']:+.2f}")


def test_no_source_file_compares_a_kinds_name():
    asking = re.compile(
        r"""kind\)? (===?|!==?|in|not in) [("'{]*(beat|series|text|pair|symbols)\b"""
    )
    sources = [
        path
        for folder in ("protoserve", "training", "export")
        for pattern in ("*.py", "*.js")
        for path in (ROOT / folder).rglob(pattern)
    ]
    assert len(sources) > 100
    assert [path.name for path in sources if asking.search(path.read_text())] == []


def test_the_calipers_come_from_the_bundle(copy):
    with np.load(copy / "calipers.npz") as file:
        layers = [file[name] for name in file.files]
    layers[-1][-1, 0] += np.log(1.5)  # the bias of the width's logarithm
    np.savez(copy / "calipers.npz", *layers)
    values = json.loads((copy / "manifest.json").read_text())
    values["checksums"]["calipers.npz"] = checksum((copy / "calipers.npz").read_bytes())
    (copy / "manifest.json").write_text(json.dumps({**values, "seal": seal_of(values)}))

    def widths_ms(model):
        rows = protoserve.ecg.score(SIGNAL, FS, model=model).to_dicts()
        return np.array(
            [
                one["qrs"]["usual_width_ms"]
                for row in rows
                for one in row["evidence"]
                if "qrs" in one
            ]
        )

    assert widths_ms(copy) == pytest.approx(1.5 * widths_ms("ecg"), abs=2)
