"""The page, the paper and scoring again always agree, whatever a reader does."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hearts import FS, scored
from support import examples

from protoserve.ecg.rhythm.episodes import by_gravity
from protoserve.ecg.summary.landmarks import landmarks
from protoserve.ecg.summary.stretches import merged
from protoserve.report.page import report_page

READER = Path(__file__).with_name("readers.js").read_text()
SHOWN = "document.querySelector('.viewer') !== null"
VERDICTS = {
    "sinus": "Sinus rhythm",
    "AF": "Atrial fibrillation",
    "other": "Other rhythm",
    "unreadable": "Unreadable",
}


@pytest.fixture(scope="module")
def recordings(record):
    """Between them: VF, VT by network and by rule, AF, pauses, a flatline, pacing and gaps."""

    def part(name, start_s, end_s):
        return record(name, end_s)[start_s * FS :]

    quiet = np.random.default_rng(0).normal(0, 0.005, 9 * FS)
    gap, flat = np.full(3 * FS, np.nan), np.zeros(8 * FS)
    signals = [
        [part("207", 25, 75), part("223", 560, 620), gap, part("119", 0, 40), quiet],
        [part("101", 0, 50), part("201", 0, 80), part("232", 0, 60), gap, flat, part("100", 0, 15)],
        [part("100", 0, 200), quiet - 0.3, part("209", 440, 600)],
        [part("107", 0, 60), part("231", 90, 200)],
    ]
    return [scored(np.concatenate(parts)) for parts in signals]


def assert_tells_what_scoring_does(seen, fixed, diary):
    summary = fixed.summary
    assert sum(summary["counts"].values()) == (fixed.labels != "artefact").sum()
    ours = dict(seen["summary"])
    # NumPy adds in another order, so a sum that ends in a half may be rounded the other way.
    for name, figure in ours.pop("hrv").items():
        assert figure == pytest.approx(summary["hrv"][name], abs=0.011)
    assert ours == {name: summary[name] for name in ours}
    exported = pd.read_csv(io.StringIO(seen["episodes"])).to_dict("records")
    assert exported == summary["episodes"]
    assert seen["facts"] == [one.facts for one in by_gravity(fixed.episodes)]
    found = landmarks(merged(fixed.stretches), fixed.bundle.manifest.ecg.rules)
    assert seen["landmarks"] == [one._asdict() for one in found]

    assert seen["screen"] == seen["paper"]
    labels = list(dict.fromkeys(one.label for one in by_gravity(fixed.episodes)))
    grave = [label for label in labels if label in ("VF", "VT", "pause", "flatline")]
    verdict, _, *more = seen["paper"]["verdict"].split(" · ")
    assert verdict == VERDICTS[summary["verdict"]]
    assert more == [f"{', '.join(grave)} found"] * bool(grave)
    assert seen["paper"]["tiles"][2] == f"{summary['beats']:,}"
    assert seen["paper"]["tiles"][3].startswith(f"{summary['counts']['N']:,} normal")
    listed = [cell.split()[0] for cell in seen["printed"]]
    assert [name for name in listed if name not in ("Longest", "Highest", "Lowest")] == [
        *labels,
        *["unreadable"] * bool(summary["unreadable"]),
    ]
    rhythms = fixed.table("windows", events=diary)["rhythm"].tolist()
    assert seen["diary"] == [rhythms, rhythms]


def review_at_random(open_page, run, beats, folder, seed):
    """Each round corrects and undoes, saves, and goes on in the report that is scored again."""
    (diary := folder / "diary.csv").write_text("event,start,duration\na,20,0\nb,70,40\nc,150,5\n")
    fixed = beats
    for turn in range(3):
        (path := folder / f"{seed}-{turn}.html").write_text(report_page([fixed], "a", diary))
        open_page(path.as_uri())
        run(f"() => {{ localStorage.clear(); {READER} }}")
        for steps in (0, 3, 6):
            run(f"() => reader.act({100 * seed + 10 * turn + steps}, {steps})")
            seen = run("() => reader.seen()")
            (saved := folder / "saved.csv").write_text(seen["corrections"])
            fixed = beats.relabel(saved)
            assert_tells_what_scoring_does(seen, fixed, diary)
    return fixed


@pytest.mark.hypothesis
@pytest.mark.parametrize("seed", range(examples(12)))
def test_random_corrections_give_what_scoring_again_gives(page, recordings, tmp_path, seed):
    def open_page(address):
        page.goto(address)
        page.wait_for_selector(".viewer")

    beats = recordings[seed % len(recordings)]
    assert review_at_random(open_page, page.evaluate, beats, tmp_path, seed).corrections


def test_the_recordings_hold_every_kind_of_finding(recordings):
    episodes = [one for beats in recordings for one in beats.episodes]
    assert {one.label for one in episodes if not one.rule} == {"VF", "VT", "AF"}
    by_rule = {"pause", "flatline", "SVT", "bradycardia", "tachycardia", "paced"}
    assert {one.label for one in episodes} >= by_rule
    assert any(stretch.silences for beats in recordings for stretch in beats.stretches)


@pytest.mark.release
@pytest.mark.parametrize("seed", range(4))
def test_they_give_it_in_firefox_too(firefox, recordings, tmp_path, seed):
    def open_page(address):
        firefox.open(address)
        firefox.wait_for(SHOWN)

    assert review_at_random(open_page, firefox.run, recordings[seed], tmp_path, seed).corrections
