"""A worse ECG model cannot ship unnoticed."""

import os
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scorecard.card import RELEASED, SHIPPED, Card
from scorecard.comparing import compare, unnamed_regressions
from scorecard.errors_page import errors_page
from scorecard.figures import Row, f1, hourly
from scorecard.rows import ROWS
from scorecard.trials import trials
from support import ROOT

CHANGELOG = (ROOT / "CHANGELOG.md").read_text()
FALSE_VT, V_F1 = Row("false VT", ("set",), hourly("false VT")), Row("V", ("set",), f1("V"))


def card_of(**counts):
    """From each count's values, by record. Every record lasts half an hour."""
    records = {
        str(record): {"seconds": 1800}
        | {name.replace("_", " "): int(values[record]) for name, values in counts.items()}
        for record in range(20)
    }
    return Card(command="", protoserve="", bundle="", part="", sets={"set": records})


def verdict(row, before, after):
    return compare([row], before, after)[0].verdict


def test_the_kept_card_is_the_shipped_bundles_and_has_every_row(ecg):
    card = Card.read(SHIPPED)
    assert card.bundle == ecg.version, "run `make scorecard ARGS=--publish`"
    assert [row.name for row in ROWS if not np.isfinite(row.value(card))] == []
    assert len({row.name for row in ROWS}) == len(ROWS)


def test_no_row_is_worse_than_the_last_releases_unless_the_changelog_names_it():
    released = Card.read(RELEASED)
    assert released.protoserve == re.search(r"^## (\d\S+)", CHANGELOG, re.M)[1]
    comparisons = compare(ROWS, released, Card.read(SHIPPED))
    assert len(comparisons) > 100
    assert unnamed_regressions(comparisons, CHANGELOG) == []


@pytest.mark.parametrize(
    ("name", "most"),
    [("noise: false VT an hour", 1), ("cinc2017: healthy recordings with a V", 0.07)],
)
def test_the_false_findings_that_once_doubled_stay_down(name, most):
    (row,) = [row for row in ROWS if row.name == name]
    assert row.value(Card.read(SHIPPED)) < most


def test_only_the_changelogs_first_section_excuses_a_worse_row():
    worse = compare([FALSE_VT], card_of(false_VT=[1] * 20), card_of(false_VT=[2] * 20))
    assert unnamed_regressions(worse, "# Log\n\n## New\n\n## Old\n`false VT`") == ["false VT"]
    assert unnamed_regressions(worse, "# Log\n\n## New\n`false\nVT` rose.\n\n## Old\n") == []


def test_a_small_change_in_every_record_is_told_from_the_spread_between_records():
    right = np.random.default_rng(0).integers(10, 1000, 20)
    before, after = (card_of(right_V=right + gain, missed_V=[50 - gain] * 20) for gain in (0, 1))
    assert verdict(V_F1, before, after) == "better"
    assert verdict(V_F1, after, before) == "worse"
    assert verdict(V_F1, before, before) == "level"


def test_gains_and_losses_that_cancel_are_level():
    assert (
        verdict(FALSE_VT, card_of(false_VT=[1, 2] * 10), card_of(false_VT=[2, 1] * 10)) == "level"
    )


@pytest.mark.parametrize(
    ("before", "after", "expected"), [(2, 12, "worse"), (0, 1, "level"), (30, 40, "level")]
)
def test_one_record_with_several_times_the_false_findings_is_worse(before, after, expected):
    cards = (card_of(false_VT=[count] + [1] * 19) for count in (before, after))
    assert verdict(FALSE_VT, *cards) == expected


@pytest.mark.release
def test_a_record_of_each_set_still_gives_its_kept_counts_and_its_errors_are_drawn(data, ecg):
    """The bundle's version does not cover the engine. Rounding may tip a beat or two."""
    kept, sheets = Card.read(SHIPPED), {}
    for trial in trials(data, "reporting"):
        if trial.set not in sheets and trial.record != "100":
            sheets[trial.set] = {trial.record: (sheet := trial.run(ecg))}
            expected = Counter(kept.sets[trial.set][trial.record])
            for kind in expected | sheet.counts:
                assert sheet.counts[kind] == pytest.approx(expected[kind], abs=2, rel=0.02), trial[
                    :2
                ]
    assert sheets.keys() == kept.sets.keys()
    page = errors_page(ROWS, Card.of(sheets, ecg.version, "reporting", ""), sheets, [])
    sections = {re.search("<h2>(.*):", one)[1]: one for one in page.split("<section")[1:]}
    assert len(sections) == len(ROWS)
    assert "<path" in sections["noise: V +P"]
    patches = "".join(one for name, one in sections.items() if name.startswith("patch"))
    assert "may not be drawn" in patches
    assert "<path" not in patches


def scorecard(*arguments):
    command = [sys.executable, "-m", "scorecard", *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "benchmarks")}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.release
def test_the_whole_kept_card_is_true_of_todays_engine(data, tmp_path):
    done = scorecard("--data", data, "--out", tmp_path)
    assert f"0 better, {len(ROWS)} level, 0 worse" in done.stdout, done.stdout + done.stderr


@pytest.mark.release
def test_it_finds_a_known_regression(data, tmp_path):
    for commit in ("61fa820", "0138194"):
        packed = subprocess.check_output(
            ["git", "archive", f"{commit}:protoserve/models"], cwd=ROOT
        )
        (tmp_path / commit).mkdir()
        subprocess.run(["tar", "-x", "-C", tmp_path / commit], input=packed, check=True)
    options = ["--only", "noise", "--only", "cinc2017", "--data", data, "--out", tmp_path]
    done = scorecard(tmp_path / "0138194/ecg", "--against", tmp_path / "61fa820/ecg", *options)
    assert done.returncode == 1, done.stderr
    for row in ("noise: false VT an hour", "cinc2017: healthy recordings with a V"):
        assert re.search(rf"^{row} .* worse", done.stdout, re.M), done.stdout
