import numpy as np
import pytest
from hearts import scored
from support import FIXTURES, assert_adds_up, cli

import protoserve
from protoserve.errors import InputError, UsageError
from protoserve_export import export
from protoserve_training import train


def test_tuning_learns_a_correction_and_keeps_the_rest(record, ecg, tmp_path):
    signal = record("119")
    np.savetxt(tmp_path / "a.csv", signal[: 900 * 360], "%.3f", header="fs=360")
    lines = [f"{at},F" for at in scored(tmp_path / "a.csv", None).abnormal().samples]
    (tmp_path / "a.corrections.csv").write_text("\n".join(["sample,label", *lines]))
    done = cli(
        *("train", "ecg", "--from", "ecg", "--data", tmp_path, "--out", tmp_path / "run"),
        *("--set", "data.scenes=150"),
    )
    assert done.returncode == 0, done.stderr
    export(tmp_path / "run", tmp_path / "bundle")
    tuned = protoserve.load(tmp_path / "bundle")
    before, after = (scored(signal[900 * 360 :], model=model) for model in (ecg, tuned))
    assert np.mean(after.labels[before.labels == "V"] == "F") > 0.9
    assert_adds_up(after.abnormal()[0].to_dict())
    before, after = (scored(record("209"), model=model) for model in (ecg, tuned))
    assert np.mean(after.labels == before.labels) > 0.95
    assert tuned.prototypes == ecg.prototypes
    assert all(words in tuned.bundle.card for words in ("Moody and Mark", "tuned on other"))


def test_what_cannot_be_tuned_is_named(tmp_path):
    for start in ("sesm", "ecg"):
        with pytest.raises(UsageError, match=r"format 1.*cannot be tuned"):
            train("ecg", tmp_path, tmp_path / "run", start=FIXTURES / start / "bundle")
    with pytest.raises(InputError, match=r"NAME\.corrections\.csv"):
        train("ecg", tmp_path, tmp_path / "run", start="ecg")
