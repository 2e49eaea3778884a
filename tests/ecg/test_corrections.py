import numpy as np
import pandas as pd
import pytest
import wfdb
from hearts import FS, episodes, laid, scored
from support import assert_adds_up, assert_one_line_error, cli

import protoserve
from protoserve.ecg.review.corrections import Correction, Corrections
from protoserve.ecg.scored import corrected
from protoserve.errors import InputError, UsageError


@pytest.fixture(scope="module")
def beats(eventful):
    return scored(eventful)


@pytest.fixture(scope="module")
def steady(shapes):
    return scored(laid(shapes, [("N", 1.2)] * 70)[0])


def after(beats, *rows):
    fields = ("action", "sample", "end", "label")
    return corrected(
        beats, Corrections([Correction(**dict(zip(fields, r, strict=True))) for r in rows])
    )


def test_no_corrections_change_nothing(beats, record):
    silent = np.append(record("119", 60), np.random.default_rng(0).normal(-0.9, 0.004, 12 * FS))
    for one in (beats, scored(record("201", 600)), scored(silent), scored(np.zeros(900))):
        assert one.relabel({}).summary == one.summary


def test_a_corrected_beat_keeps_the_models_answer_and_says_which_is_which(beats):
    row = int(np.argmax(beats.labels == "V"))
    fixed = beats.relabel({beats.samples[row]: "s"})
    found, said = fixed[row].to_dict(), beats[row].to_dict()
    assert (found["label"], found["model_label"], found["labelled_by"]) == ("S", "V", "person")
    assert (found["evidence"], found["logits"]) == (said["evidence"], said["logits"])
    assert found["sentence"].endswith(f"supraventricular. The model said: {said['sentence']}")
    assert "support for V over" in fixed[row].to_svg()
    assert (fixed[0].labelled_by, fixed[0].sentence) == ("model", beats[0].sentence)
    assert fixed.summary["counts"]["S"] == beats.summary["counts"]["S"] + 1
    assert beats.labels[row] == "V"
    assert fixed.relabel({beats.samples[0]: "F"}).labels[[0, row]].tolist() == ["F", "S"]
    assert_adds_up(found)


def test_episodes_come_and_go_with_their_beats(beats, shapes):
    assert not episodes(beats.relabel(dict.fromkeys(beats.samples[beats.times < 50], "N")), "VT")[
        :-1
    ]
    fast = scored(laid(shapes, [("N", 0.55)] * 60)[0])
    (run,) = episodes(fast.relabel(dict.fromkeys(fast.samples[20:25], "V")), "VT")
    assert (run.time, run.beats) == (fast.times[20], 5)
    assert run.explanation.labelled_by == "person"


def test_one_corrected_beat_does_not_undo_a_long_vt(beats):
    fixed = beats.relabel({beats.samples[np.searchsorted(beats.times, 32)]: "N"})
    assert sum(one.duration_s for one in episodes(fixed, "VT") if one.time < 45) > 12


def test_an_artefact_makes_a_pause_and_an_added_beat_ends_it(steady):
    at = int(steady.samples[30])
    without = steady.relabel({at: "artefact"})
    assert [one["time"] for one in without.summary["pauses"]] == [steady.times[29]]
    assert (without.summary["beats"], len(without.abnormal())) == (len(steady) - 1, 0)
    mended = after(without, ("add", at + 60, None, "N"))
    assert (mended.summary["pauses"], mended.summary["beats"]) == ([], len(steady))
    added = mended[31]
    assert (added.sample, added.model_label, added.logits, added.evidence) == (
        at + 60,
        None,
        {},
        [],
    )
    assert "model says nothing" in added.to_svg()
    assert mended.to_arrow()["probabilities"].null_count == 1


def test_a_marked_stretch_is_unreadable_and_no_pause(steady):
    summary = after(steady, ("unreadable", 20 * FS, 30 * FS, "")).summary
    assert summary["analysable_s"] == pytest.approx(steady.summary["analysable_s"] - 10)
    assert summary["beats"] == (abs(steady.times - 25) > 5).sum()
    assert not summary["pauses"]


def test_a_rejected_episode_goes_and_the_rest_stay(beats):
    (vf,) = episodes(beats, "VF")
    fixed = after(beats, ("reject", int(vf.time * FS), int((vf.time + vf.duration_s) * FS), "VF"))
    assert fixed.episodes == [one for one in beats.episodes if one is not vf]


def test_a_beats_own_label_outranks_its_groups_whichever_comes_first(beats):
    first, second, third = beats.samples[:3].tolist()
    of_group = [("group", at, None, "F") for at in (first, second, third)]
    fixed = after(beats, ("relabel", first, None, "S"), *of_group, ("relabel", third, None, "V"))
    assert fixed.labels[:3].tolist() == ["S", "F", "V"]


@pytest.mark.parametrize(
    ("wrong", "words"),
    [({5: "N"}, "no beat at sample 5"), ({10**9: "N"}, "past the"), ({5: "X"}, "must be one of N")],
)
def test_a_wrong_correction_is_named(steady, wrong, words):
    with pytest.raises(InputError, match=words):
        steady.relabel(wrong)
    with pytest.raises(UsageError, match="Pick rows afterwards"):
        steady[:5].relabel({})


@pytest.mark.parametrize(
    "text",
    [
        "sample,label\n{0},V\n",
        "\ufeffLabel ; Sample;note\r\n v ;{0};looks wide\r\n;;\r\n",
        'action\tsample\tend\tlabel\nRelabel\t{0}.0\t\t"V"',
    ],
)
def test_a_typed_file_reads_like_a_saved_one(steady, tmp_path, text):
    (tmp_path / "fixes.csv").write_text(text.format(steady.samples[3] + 4), newline="")
    assert np.flatnonzero(steady.relabel(tmp_path / "fixes.csv").labels == "V").tolist() == [3]


def test_a_file_reaches_every_output_and_no_other_recording(record, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("119", "106"):
        np.savetxt(tmp_path / "in" / f"{name}.csv", record(name, 30), "%.3f", header="fs=360")
    source, fixes = tmp_path / "in" / "119.csv", tmp_path / "in" / "119.corrections.csv"
    beats = protoserve.ecg.score(source)
    at, mark = beats.abnormal().samples[0], beats.stretches[-1].about.fingerprint
    fixes.write_text(f"action,sample,label,recording\n,,,{mark}\nrelabel,{at},F,\nadd,9,N,\n")
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet}
    for suffix, read in (readers | {"jsonl": lambda path: pd.read_json(path, lines=True)}).items():
        cli("score", source, "--corrections", fixes, "-o", out := tmp_path / f"a.{suffix}")
        theirs = read(out).query("labelled_by == 'person'").fillna({"model_label": ""})
        assert theirs[["sample", "label", "model_label"]].values.tolist() == [
            [9, "N", ""],
            [at, "F", "V"],
        ]
    folder = tmp_path / "in", "--corrections", tmp_path / "in", "-o", f"{tmp_path}/out/"
    assert "2 scored" in cli("score", *folder, "--format", "ann").stderr
    marks = wfdb.rdann(str(tmp_path / "out" / "119"), "ann")
    assert marks.aux_note[marks.symbol.index("F")] == "by a person; model: V"
    assert pd.read_csv(tmp_path / "out" / "summary.csv").corrections.tolist() == [0, 2]
    fixes.write_text(fixes.read_text().replace(",F,", ",Q,"))
    assert "1 scored, 1 already done" in cli("score", *folder, "--format", "ann").stderr
    other = cli("score", tmp_path / "in" / "106.csv", "--corrections", fixes)
    assert_one_line_error(other, 1, "another recording")
    assert not other.stdout
    assert_one_line_error(cli("score", source, "--corrections", fixes, "-o", fixes), 2, "an input")
