"""The whole ECG bundle, from a few records of each set."""

import shutil
import zipfile

import pytest
from hearts import scored

import protoserve
from protoserve.errors import InputError, UsageError
from protoserve_export.ecg import rebuild
from protoserve_training.ecg.corpus import Corpus
from protoserve_training.ecg.joint import network_recipe
from protoserve_training.ecg.records import SETS


def test_nothing_that_is_kept_for_reporting_is_trained_on_or_held_out(data):
    corpus = Corpus(data, network_recipe().data)
    used = corpus.used()
    assert not {*used["train"], *used["validation"]} & {
        *SETS["DS2"],
        *SETS["paced-test"],
        *SETS["svdb-test"],
    }
    assert not {*used["train"]} & {*used["validation"]}
    assert min(abs(int(one.name[1:]) % 8 - 1) for one in corpus.handheld("train")) == 1
    reported = {strip.name for strip in corpus.strips("reporting", "nsrdb", "afpdb")}
    assert {"nsrdb-16272", "afpdb-p10"} <= reported
    assert not reported & {strip.name for strip in corpus.strips("train", "nsrdb", "afpdb")}
    lengths = [corpus.noises(part)["em"].shape[1] for part in ("train", "validation", "reporting")]
    assert (sum(lengths), lengths[-1]) == (650_000, 600 * 360)


def test_a_missing_set_is_named_with_its_cure(data, tmp_path):
    with pytest.raises(InputError, match="protoserve data svdb"):
        rebuild(data / "mitdb", tmp_path / "work", tmp_path / "bundle")


@pytest.fixture
def few(data, tmp_path, monkeypatch):
    folder = tmp_path / "data"
    for name in ("cinc2017", "ludb"):
        (folder / name).mkdir(parents=True)
    for name, start in {
        "cudb": "cu0[15]",
        "cinc2015": "v1[01]*",
        "chapman": "JS0000?",
        "ptbxl": "HR0000?",
        "nsrdb": "16272",
        "afpdb": "p1[34]",
    }.items():
        (folder / name).mkdir()
        for path in (data / name).glob(f"{start}.*"):
            shutil.copy(path, folder / name)
    for name in ("mitdb", "svdb", "vfdb", "nstdb"):
        (folder / name).symlink_to(data / name)
    for name, records in {"svdb-train": ["801", "820"], "vfdb": ["422"], "DS2": ["119"]}.items():
        monkeypatch.setitem(SETS, name, records)
    shutil.copy(data / "cinc2017" / "REFERENCE-v3.csv", folder / "cinc2017")
    for name, starts in {
        "cinc2017": ("training2017/A000",),
        "ludb": ("data/1.", "data/2."),
    }.items():
        with zipfile.ZipFile(next((data / name).glob("*.zip"))) as packed:
            packed.extractall(
                folder / name, [one for one in packed.namelist() if one.startswith(starts)]
            )
    return folder


@pytest.mark.release
def test_one_command_trains_the_network_into_a_bundle(few, eventful, tmp_path):
    small = {
        "data.records": ["106", "119", "201"],
        "data.validation_records": ["119"],
        "data.folds": 2,
        "data.scenes": 800,
        "training.epochs": 4,
    }
    rebuild(few, tmp_path / "work", tmp_path / "bundle", small)
    model = protoserve.load(tmp_path / "bundle")
    assert model.manifest.metrics["validation"]["classes"]["V"]["f1"] > 0.9
    beats = scored(eventful, model=model)
    assert "".join(beats.labels[:24]) == "N" * 24
    assert "VT" in {episode.label for episode in beats.episodes}
    assert {name.partition("h0")[0] for name in model.prototypes if "h0" in name} == {
        "",
        "rhythm-",
        "vf-",
    }
    averages = model.bundle.catalogue.prototypes
    assert {name[:3] for p in averages for name in p.references} == {"106", "201", "801"}
    assert all(p.averaged and len(p.references) == 16 for p in averages)
    with pytest.raises(UsageError, match="another recipe"):
        rebuild(few, tmp_path / "work", tmp_path / "bundle", small | {"training.seed": 1})
