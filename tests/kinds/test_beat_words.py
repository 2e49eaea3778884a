import json
import re

import numpy as np
import pytest
from hearts import FS, laid, scored
from support import FIXTURES, assert_adds_up

from protoserve_training.ecg.calipers import marked_beats
from protoserve_training.ecg.patients import annotations_of
from protoserve_training.evaluation.audit import _truths, audit

REASONS = ("P wave", "QRS (", "ST-T", "usually")


def test_a_ventricular_beat_is_told_as_wide_with_the_evidence_that_covers_it(record):
    beats = scored(record("119", 120))
    rows = beats[beats.labels == "V"].to_dicts()
    told = [
        re.search(r"a wide QRS \((\d+) ms against the usual (\d+)", r["sentence"]) for r in rows
    ]
    assert np.mean([match is not None for match in told]) > 0.7
    assert all(int(match[1]) >= 120 > int(match[2]) for match in filter(None, told))
    for piece in (piece for row in rows for piece in row["evidence"]):
        names = {span["name"] for span in piece["spans"]}
        assert ("qrs" in piece, "p_wave" in piece) == ("QRS" in names, "before the QRS" in names)


@pytest.mark.parametrize("name", ["106", "201", "203", "207"])
def test_no_sentence_is_backward_and_few_state_what_is_false(data, name):
    header = data / "mitdb" / f"{name}.hea"
    counts = audit(scored(header, None), annotations_of(header))
    assert counts["backward"] == 0
    assert counts["false"] < 0.02 * counts["sentences"]


def test_the_audit_takes_no_stretch_of_flutter_for_an_interval(data):
    header = data / "mitdb" / "207.hea"
    truths = filter(None, _truths(scored(header, None), annotations_of(header)))
    assert max(truth.usual_s for truth in truths) < 1.5


def test_the_audit_catches_a_backward_and_a_false_sentence(data, monkeypatch):
    header = data / "mitdb" / "201.hea"
    beats = scored(header, None)
    words = ", because of a wide QRS [+1.0] and its P wave [+1.0]"
    monkeypatch.setattr("protoserve.kinds.beat.reasons_words", lambda *_: words)
    counts = audit(beats, annotations_of(header))
    assert counts["backward"] > 0.9 * len(beats)
    assert counts["false: P wave"] > 500


def test_the_reasons_add_up_to_the_answer_whatever_is_kept(record):
    for row in scored(record("208", 60)).top(1).to_dicts():
        label, rival = sorted(row["logits"], key=row["logits"].get, reverse=True)[:2]
        margin = (
            row["logits"][label] - row["logits"][rival] - row["bias"][label] + row["bias"][rival]
        )
        assert sum(row["reasons"].values()) == pytest.approx(margin, abs=1e-4)


def test_no_reason_is_both_for_and_against(data):
    sides = [
        row["sentence"].partition("despite")
        for row in scored(data / "mitdb" / "203", None).to_dicts()
    ]
    assert any(against for _, _, against in sides)
    assert not [
        pro for pro, _, against in sides for one in REASONS if one in pro and one in against
    ]


def test_an_interval_is_told_as_it_was_measured_or_not_at_all(shapes):
    signal, times = laid(shapes, [("N", 0.8)] * 20 + [("N", 5.9)] + [("N", 0.8)] * 20)
    signal[int(times[30] * FS) : int(times[33] * FS)] = np.nan
    beats = scored(signal)
    masks = np.ones((len(beats), 12), bool)
    readings = beats.bundle.manifest.input.readings(beats.elements, beats.bundle.calipers)
    measures = beats.elements.measures(masks, np.arange(len(beats)), readings)
    interval_s, _, _, known, next_known = measures["rhythm"].values.T
    assert interval_s[20] == pytest.approx(times[20] - times[19], abs=0.02)
    assert (known[20], next_known[19]) == (1, 0)
    assert np.flatnonzero(known == 0).tolist() == [0, np.searchsorted(beats.times, times[31])]
    assert "3.00 s" not in beats[20].sentence + beats[20].to_svg()


def test_widths_and_p_waves_agree_with_the_annotators_of_other_patients(data, ecg):
    waves, true_ms, marked, _ = marked_beats(data, "validation")
    width_ms, p_wave = ecg.bundle.calipers.measure(waves * -1000)
    assert np.abs(width_ms - true_ms).mean() < 11.5
    assert np.mean((p_wave > 0.5) == marked) > 0.94


def test_beats_that_format_1_cut_explain_with_the_shipped_model(ecg):
    stored = json.loads((FIXTURES / "ecg" / "expected.json").read_text())
    rows = ecg.explain([row["input"] for row in stored]).to_dicts()
    assert np.mean([a["label"] == b["label"] for a, b in zip(rows, stored, strict=True)]) > 0.85
    for row in rows:
        assert_adds_up(row)
