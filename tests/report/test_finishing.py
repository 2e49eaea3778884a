"""Finishing a review in the offline report."""

import numpy as np
import pytest
from browsing import picture
from hearts import FS, scored
from playwright.sync_api import expect
from reviewing import button, printed, saved, type_times
from support import cli

from protoserve.report import coverage
from protoserve.report.page import report_page


@pytest.fixture(scope="module")
def signal(record):
    return np.concatenate([record("119", 60), record("201", 130), record("101", 60)])


@pytest.fixture(scope="module")
def path(signal, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finishing")
    np.save(folder / "a.npy", signal)
    assert cli("score", folder / "a.npy", "--fs", FS, "-o", folder / "a.html").returncode == 0
    return folder / "a.html"


@pytest.fixture
def report(page, path):
    page.goto(path.as_uri())
    expect(picture(page)).to_be_visible()
    return page


def test_a_long_af_shows_onset_end_and_reason_together(report):
    button(report, "Show AF").click()
    expect(report.locator(".viewer > [role=status]")).to_contain_text("irregular intervals")
    for part in (".viewer > [role=status]", ".strip", ".ending"):
        expect(report.locator(part)).to_be_in_viewport(ratio=0.99)


def test_a_double_click_rejects_one_episode_and_the_printed_verdict_follows(report, signal):
    row = report.locator(".findings tbody tr").last
    button(report, "Reject AF").scroll_into_view_if_needed()
    before = row.bounding_box()
    button(report, "Reject AF").dblclick()
    expect(report.locator(".bar")).to_contain_text("1 correction,")
    assert row.bounding_box() == pytest.approx(before, abs=1)
    expect(printed(report).locator(".verdict")).to_contain_text("Other rhythm · AF burden 0.0%")
    assert saved(report, signal).summary["verdict"] == "other"


def test_an_episode_is_changed_and_any_step_is_taken_back_and_redone(report, signal):
    button(report, "Change AF").click()
    type_times(report, "0:01:10", "0:01:30")
    expect(report.get_by_role("group", name="Calipers")).to_contain_text("20,000 ms")
    report.get_by_label("Episode's label").select_option("VT")
    button(report, "Change it to").click()
    button(report, "Mark group 1 as checked").click()
    expect(report.locator(".verdict:visible")).to_contain_text("Other rhythm · AF burden 0.0% · VT")
    report.get_by_text("Every correction").click()
    button(report, "Take back changing AF").click()
    expect(report.locator(".verdict:visible")).to_contain_text("Atrial fibrillation")
    expect(report.locator(".card").first).to_contain_text("Checked.")
    button(report, "Redo").click()
    fixed = saved(report, signal)
    assert [(e.label, e.time, e.duration_s) for e in fixed.episodes if e.label in ("AF", "VT")] == [
        ("VT", 70, 20)
    ]


def test_keys_touch_no_beat_that_is_out_of_sight_or_gone(report, signal):
    strip = report.locator(".strip")
    strip.press("PageDown")
    strip.press("x")
    expect(report.locator(".bar")).to_be_hidden()
    time = f"{scored(signal).times[-9] + 0.4:.2f}"
    type_times(report, time, time)
    button(report, "Add a beat here").click()
    strip.press("s")
    report.get_by_text("Every correction").click()
    button(report, "Take back adding").click()
    strip.press("v")
    button(report, "Mark group 1 as checked").click()
    assert [one.action for one in saved(report, signal).corrections] == ["checked"]


def test_relabelling_a_group_keeps_decisions_on_single_beats(report):
    button(report, "Step through").click()
    report.keyboard.press("x")
    button(report, "Label all of group 1 as fusion").click()
    button(report, "Label all of group 1 as paced").click()
    expect(report.locator(".card").first).to_contain_text("1 artefact")
    expect(report.locator(".card").first).not_to_contain_text("fusion")


def test_the_name_and_conclusion_go_on_paper_only(report):
    report.get_by_label("Patient's name").fill("<b>Nomen")
    report.get_by_label("Conclusion").fill("Paroxysmal AF.")
    button(report, "Print this strip").click()
    for words in ("Patient: <b>Nomen", "Paroxysmal AF.", "Strips that the reader chose", "ST, QT"):
        expect(printed(report)).to_contain_text(words)
    assert "Nomen" not in report.evaluate("JSON.stringify(localStorage)")


def test_the_heads_are_one_click_away(report):
    expect(picture(report)).to_contain_text("Other evidence")
    assert "h0-p" not in picture(report).text_content()
    button(report, "Show the model's heads").click()
    expect(picture(report)).to_contain_text("-p")


def test_findings_are_in_reach_on_a_phone(report):
    report.set_viewport_size({"width": 360, "height": 700})
    box = button(report, "Reject AF").bounding_box()
    assert box["x"] + box["width"] <= 360


def test_a_long_report_holds_the_signal_of_its_findings_and_says_where_it_has_none(
    page, record, tmp_path, monkeypatch
):
    monkeypatch.setattr(coverage, "MOST_HOURS", 0)
    monkeypatch.setattr("protoserve.report.recording.MOST_BEATS", 5)
    monkeypatch.setattr("protoserve.report.recording._DRAWN", 1)
    beats = scored(np.concatenate([record("122", 900), record("119", 60)]))
    (tmp_path / "a.html").write_text(report_page([beats], "a"))
    page.goto((tmp_path / "a.html").as_uri())
    button(page, "Show trigeminy").click()
    expect(page.locator(".strip")).not_to_contain_text("holds no signal")
    notices = 0
    for second in range(100, 900, 100):
        page.get_by_role("slider").fill(str(second))
        notices += "holds no signal" in page.locator(".strip").text_content()
    assert notices >= 3
    expect(page.locator("main")).to_contain_text("--between")
