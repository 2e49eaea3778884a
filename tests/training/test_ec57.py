"""Comparison with reference annotations."""

import numpy as np
import pytest
import wfdb
from hearts import laid, scored
from support import cli

from protoserve.ecg.annotations import LABELS, read_annotations
from protoserve_training.evaluation import ec57
from protoserve_training.evaluation.episodes import episode_figures, tally


def annotated(folder, samples, symbols, notes=None, fs=360):
    wfdb.wrann(
        "x", "atr", np.array(samples), list(symbols), aux_note=notes, fs=fs, write_dir=folder
    )
    return read_annotations(folder / "x.atr", 360)


def test_rare_beat_types_are_kept_and_times_are_at_the_signals_rate(tmp_path):
    reference = annotated(tmp_path, [1000, 2000, 3000, 4000, 5000], "Brn?|", fs=1000)
    assert reference.samples.tolist() == [360, 720, 1080, 1440]
    assert [LABELS[label] for label in reference.labels] == list("NVNQ")


def test_bxb_counts_escapes_as_s_and_forgives_fusion_called_v(shapes, tmp_path):
    plan = [("N", 0.8), ("N", 0.8), ("V", 0.5), ("N", 1.1)] * 100
    signal, times = laid(shapes, plan)
    symbols = [label for label, _ in plan]
    symbols[2] = symbols[-2] = "F"
    symbols[0] = symbols[-4] = "j"
    reference = annotated(tmp_path, (times * 360).astype(int), symbols)
    report = ec57.report(["x"], [ec57.compared(scored(signal), reference)])
    assert (report["classes"]["V"]["precision"], report["classes"]["S"]["count"]) == (0.98, 0)
    late = report["bxb"]["classes"]
    assert (late["V"]["precision"], late["S"]["count"], late["S"]["recall"]) == (1, 1, 0)


def test_episode_and_duration_figures(tmp_path):
    notes = ["(N", "(VT", "(VFL\0", "(N", "(VT", "(N"]
    reference = annotated(tmp_path, np.array([0, 10, 20, 30, 50, 60]) * 360, "++++++", notes)
    episodes = [{"label": "VT", "time": time, "duration_s": 15} for time in (15, 80)]
    unreadable = [{"start": 50 * 360, "end": 53 * 360}]
    summary = {"fs": 360, "duration_s": 100, "episodes": episodes, "unreadable": unreadable}
    figures = episode_figures([tally(summary, reference)])
    assert figures["VT or VF"] == {
        "count": 2,
        "seconds": 30,
        "episode_recall": 0.5,
        "episode_precision": 0.5,
        "duration_recall": 0.5,
        "duration_precision": 0.5,
        "only_unreadable": pytest.approx(0.1),
        "false": 1,
        "not_judged": 0,
    }
    assert figures["VF"]["duration_recall"] == 0


def test_a_record_with_rhythms_alone_is_evaluated_by_its_episodes(data):
    done = cli("evaluate", "ecg", "--data", data / "vfdb", "--records", "422")
    assert "VT or VF" in done.stdout, done.stderr
    assert "of the time was read" in done.stdout
    assert "Detection" not in done.stdout
