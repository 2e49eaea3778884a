"""What a reader sees and prints, after the edits that a real review has."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from browsing import picture
from hearts import FS, laid, scored
from playwright.sync_api import expect
from reviewing import button, printed, saved, type_times

from protoserve.report.page import report_page

SINUS = [("N", 0.8)]
pytestmark = pytest.mark.release


@pytest.fixture(scope="module")
def signal(shapes, record):
    """A VT of nine beats at 33 s, a pause at 61 s, and AF from 100 s."""
    plan = SINUS * 40 + [("V", 0.45)] * 9 + [("N", 1.2)] + SINUS * 29 + [("N", 3.5)] + SINUS * 45
    return np.append(laid(shapes, plan)[0][: 100 * FS], record("201", 130))


@pytest.fixture(scope="module")
def beats(signal):
    return scored(signal)


@pytest.fixture
def show(page, tmp_path):
    def show(beats, diary=None):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        path.write_text(report_page([beats], "a", diary))
        page.goto(path.as_uri())
        page.wait_for_selector(".viewer")
        return page

    return show


def verdicts(page):
    return page.locator(".verdict:visible"), printed(page).locator(".verdict")


def calipers_s(page):
    typed = [page.get_by_label(name).input_value() for name in ("From, in", "To, in")]
    return [float(np.dot([3600, 60, 1], np.array(one.split(":"), float))) for one in typed]


def test_undo_in_a_report_that_was_scored_again_restores_a_rejected_episode(show, beats, signal):
    button(page := show(beats), "Reject AF").click()
    show(saved(page, signal))
    expect(verdicts(page)[0]).to_contain_text("AF burden 0.0%")
    button(page, "Undo").click()
    for verdict in verdicts(page):
        expect(verdict).to_contain_text("Atrial fibrillation")


def test_relabelled_beats_and_marked_noise_take_their_findings_with_them(show, beats):
    expect(verdicts(page := show(beats))[1]).to_contain_text("VT, pause found")
    type_times(page, "31", "38")
    button(page, "Label as normal").click()
    type_times(page, "59", "66")
    button(page, "Mark unreadable").click()
    for verdict in verdicts(page):
        expect(verdict).not_to_contain_text("found")


def test_a_group_keeps_the_labels_of_most_of_its_beats_if_they_were_given_singly(show, shapes):
    signal = laid(shapes, (SINUS * 6 + [("V", 0.5), ("N", 1.1)]) * 30 + SINUS * 4)[0]
    page = show(scored(signal))
    size = int(page.locator(".card h3").first.inner_text().split()[0])
    most = size // 2 + 1
    button(page, "Step through").click()
    for _ in range(most):
        page.keyboard.press("f")
        page.keyboard.press("j")
    button(page, "Label all of group 1 as paced").click()
    counts = saved(page, signal).summary["counts"]
    assert (counts["F"], counts["Q"]) == (most, size - most)
    assert size > most


def test_an_end_in_minutes_and_seconds_is_taken_so(show, beats, signal):
    button(page := show(beats), "Change AF").click()
    type_times(page, "1:50", "2:30")
    button(page, "Change it to").click()
    (episode,) = (one for one in saved(page, signal).episodes if one.label == "AF")
    assert (episode.time, episode.duration_s) == (110, 40)


@pytest.mark.parametrize("end", [0, 1])
def test_either_end_of_an_episode_is_dragged_and_the_edit_is_cancelled(show, beats, end):
    button(page := show(beats), "Change VT").click()
    before, row = calipers_s(page), page.locator(".strip [data-from]").first
    box = page.locator(".strip svg").bounding_box()
    a_second = box["width"] / float(row.get_attribute("data-seconds"))
    x = box["x"] + (before[end] - float(row.get_attribute("data-from"))) * a_second
    page.mouse.move(x, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(x + a_second, box["y"] + 60, steps=3)
    page.mouse.up()
    assert np.subtract(calipers_s(page), before) == pytest.approx([1 - end, end], abs=0.03)
    button(page, "Cancel").click()
    expect(button(page, "Mark the calipers")).to_be_disabled()
    expect(page.locator(".bar")).to_be_hidden()


def test_u_undoes_from_anywhere_and_the_focus_is_never_dropped(show, beats):
    button(page := show(beats), "Reject pause").press("Enter")
    expect(page.locator(".findings")).to_contain_text("rejected")
    assert page.evaluate("document.activeElement !== document.body")
    page.locator("h1").click()
    page.keyboard.press("u")
    expect(button(page, "Reject pause")).to_be_visible()


def test_the_reason_goes_when_its_finding_is_out_of_view(show, beats):
    button(page := show(beats), "Show VT").click()
    expect(reason := page.locator(".viewer > [role=status]")).to_contain_text("VT")
    page.get_by_role("slider").fill("85")
    expect(reason).to_be_empty()
    expect(picture(page)).to_be_hidden()


def test_the_calipers_show_where_qt_was_measured(show, beats):
    (page := show(beats)).get_by_role("slider").fill("15")
    button(page, "Show where QT was measured").click()
    start_s, end_s = calipers_s(page)
    row = beats.table("windows", window_s=10).iloc[int(start_s // 10)]
    assert 1000 * (end_s - start_s) == pytest.approx(row.qt_ms, abs=1.5)
    assert 0.01 < beats.times[np.searchsorted(beats.times, start_s)] - start_s < 0.08


def test_a_diary_has_a_strip_for_each_entry(show, beats, tmp_path):
    (diary := tmp_path / "diary.csv").write_text("event,start,duration\n<b>dizzy,34,0\nrun,10,5\n")
    button(page := show(beats, diary), "Show <b>dizzy").click()
    expect(page.locator(".viewer > [role=status]")).to_contain_text("<b>dizzy. Rhythm: VT")
    expect(printed(page).locator("figure", has_text="Diary, ")).to_have_count(2)


def test_all_rows_on_screen_are_printed(show, beats):
    page = show(beats)
    button(page, "Change AF").click()
    type_times(page, "110", "155")
    button(page, "Change it to").click()
    button(page, "Show AF").click()
    button(page, "Print this strip").click()
    lengths = "rows => rows.reduce((sum, row) => sum + +row.dataset.seconds, 0)"
    on_screen_s = page.locator(".strip [data-from]").evaluate_all(lengths)
    chosen = printed(page).locator("section", has_text="Strips that the reader chose")
    assert chosen.locator("[data-from]").evaluate_all(lengths) >= on_screen_s >= 45


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext, of poppler-utils")
def test_the_name_is_on_every_sheet(show, beats):
    (page := show(beats)).get_by_label("Patient's name").fill("Ada Nomen")
    text = subprocess.run(["pdftotext", "-", "-"], input=page.pdf(), capture_output=True).stdout
    sheets = text.decode().split("\f")[:-1]
    assert len(sheets) > 2
    assert all("Ada Nomen" in sheet for sheet in sheets)


@pytest.mark.parametrize("label", ["VT", "AF"])
def test_an_episodes_picture_shows_its_beats_at_25_mm_a_second(page, beats, label):
    episode = next(one for one in beats.episodes if one.label == label)
    page.set_content(episode.explanation.to_svg())
    rows = page.locator("[data-seconds]")
    letters = "".join(rows.all_text_contents())
    assert re.fullmatch("N+V{9}N+" if label == "VT" else "[NSV]{30,}", letters)
    if label == "VT":
        bars = page.locator(".episode").evaluate_all("all => all.map(a => a.width.baseVal.value)")
        assert sum(bars) * 25.4 / 96 == pytest.approx(25 * episode.duration_s, abs=0.5)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_thumbnail_points_as_its_beat_does(page, record, sign):
    page.set_content(scored(sign * record("101", 20))[10].to_svg())
    heights = page.locator("text", has_text="this beat").first.evaluate(
        """(caption) => {
            const line = caption.parentNode.querySelector("path:not([stroke-dasharray])");
            const step = line.getTotalLength() / 200;
            return Array.from({ length: 200 }, (_, i) => -line.getPointAtLength(i * step).y);
        }"""
    )
    ends = np.mean([heights[0], heights[-1]])
    assert np.sign(max(heights) + min(heights) - 2 * ends) == sign
