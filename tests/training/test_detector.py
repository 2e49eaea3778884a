import numpy as np
import pytest
from support import shared_beats, slow

from protoserve.bundle.opening import DETECTOR
from protoserve.ecg.annotations import read_annotations
from protoserve.ecg.recordings import cut_signal
from protoserve_export.detector import write_detector
from protoserve_training.ecg.detector import train_detector
from protoserve_training.ecg.records import SETS
from protoserve_training.ecg.stage_files import StageFiles


@pytest.mark.parametrize("patients", [3, slow(22)])
def test_a_briefly_trained_detector_finds_another_patients_beats(
    data, record, ecg, tmp_path, monkeypatch, patients
):
    monkeypatch.setitem(SETS, "DS1", SETS["DS1"][:patients])
    write_detector(train_detector(data / "mitdb", steps=10), tmp_path / DETECTOR)
    stages = StageFiles(ecg.manifest.ecg, tmp_path)
    found = cut_signal(record("116", 120), 360, stages.running()).samples
    true = read_annotations(data / "mitdb" / "116.atr").samples
    assert np.mean(shared_beats(found, true, 54)[0]) > 0.97
    assert len(found) == pytest.approx((true < 120 * 360).sum(), rel=0.1)
