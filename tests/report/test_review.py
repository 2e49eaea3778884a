"""Reading and correcting a recording in its offline report."""

import re

import numpy as np
import pytest
from browsing import fits_a_phone, picture
from hearts import scored
from playwright.sync_api import expect
from support import cli

NAME, LEAD = "<img src=x onerror=alert(1)>'.csv", "</script><b>ECG (mV)"


@pytest.fixture(scope="module")
def source(tmp_path_factory, record):
    path, signal = tmp_path_factory.mktemp("report") / NAME, record("223", 700)
    signal[20_000:24_000] = np.nan
    np.savetxt(path, signal, "%.3f", header=f"fs=360\n{LEAD}")
    done = cli("score", path, "--start", "2025-03-01 23:55", "-o", path.with_name("report.html"))
    assert done.returncode == 0, done.stderr
    return path


@pytest.fixture(scope="module")
def beats(source):
    return scored(source, None)


@pytest.fixture
def report(page, source):
    page.goto(source.with_name("report.html").as_uri())
    expect(picture(page)).to_be_visible()
    return page


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def status(page):
    return page.locator(".viewer > [role=status]")


def chosen(page):
    return int(re.search(r"sample ([\d,]+)", status(page).inner_text())[1].replace(",", ""))


def in_view(page):
    rows = page.locator(".viewer [data-from]").evaluate_all(
        "rows => rows.map(r => ({...r.dataset}))"
    )
    return float(rows[0]["from"]), float(rows[-1]["from"]) + float(rows[-1]["seconds"])


def measure(page, start_s, end_s):
    page.get_by_label("To, in seconds").fill("")
    for name, seconds in (("From", start_s), ("To", end_s)):
        page.get_by_label(f"{name}, in seconds").fill(str(seconds))
        page.keyboard.press("Enter")


def test_it_opens_with_the_findings_and_shows_a_long_one_whole(report, beats):
    expect(report.locator("h1")).to_have_text(NAME)
    expect(report.locator("header")).to_contain_text("From 2025-03-01 23:55:00 · Lead </script>")
    expect(report.locator(".verdict:visible")).to_contain_text("AF burden 0.0% · VT found")
    longest = max((e for e in beats.episodes if e.label == "VT"), key=lambda e: e.duration_s)
    first = report.locator(".findings tbody tr").first
    expect(first).to_contain_text(re.compile(r"VT.*2.Mar.00:04:3\d"))
    first.get_by_role("button", name="Show").click()
    start_s, end_s = in_view(report)
    assert start_s < longest.time < longest.time + longest.duration_s < end_s < start_s + 100
    expect(status(report)).to_contain_text(longest.facts)
    for name in ("Longest run of V", "Highest rate", "Lowest rate"):
        press(report, f"Show {name}")
        start_s, end_s = in_view(report)
        assert (
            start_s
            < report.locator("protoserve-explanation").evaluate("e => e.explanation.time")
            < end_s
        )
    press(report, "Show unreadable")
    expect(report.locator(".strip")).to_contain_text("unreadable: missing")


def test_stepping_goes_on_from_what_is_in_view(report, beats):
    target = report.locator(".strip [data-beat]").nth(1)
    index = int(target.get_attribute("data-beat"))
    target.click()
    expect(picture(report)).to_have_attribute("aria-label", beats[index].sentence)
    report.keyboard.press("ArrowRight")
    expect(picture(report)).to_have_attribute("aria-label", beats[index + 1].sentence)
    report.get_by_role("slider").fill("200")
    press(report, "Abnormal →")
    abnormal = beats.abnormal().samples
    assert chosen(report) == abnormal[abnormal > 195 * 360][0]
    report.locator(".strip").press("Shift+ArrowRight")
    assert chosen(report) == abnormal[abnormal > 195 * 360][1]


def test_every_beat_is_in_a_group_that_starts_with_its_least_sure(report, beats):
    titles = report.locator(".card h3").all_inner_texts()
    assert sum(int(title.split()[0].replace(",", "")) for title in titles) == len(beats)
    press(report, "Step through")
    sure = dict(zip(beats.samples.tolist(), beats.probabilities.max(axis=1), strict=True))
    seen = []
    for _ in range(18):
        seen.append(chosen(report))
        report.keyboard.press("j")
    assert len(set(seen)) == 18
    assert (np.diff([int(sure[sample] * 100) for sample in seen]) >= 0).all()
    expect(report.locator(".opened .more")).to_contain_text(re.compile("Show (16 more|the last)"))


def test_the_plots_lead_to_their_beats(report, beats):
    report.locator(".poincare").press("ArrowRight")
    intervals = beats.table("intervals")
    assert chosen(report) == intervals["sample"][intervals.interval_ms.diff(-1).abs().idxmax()]
    before = chosen(report)
    report.locator(".tachogram").click(position={"x": 200, "y": 130})
    assert 0 < abs(chosen(report) - before) < 300 * 360


def test_calipers_and_the_calibration_mark_are_true(report, source):
    report.get_by_role("slider").fill("205")
    report.locator(".strip").scroll_into_view_if_needed()
    box = report.locator(".strip svg").bounding_box()
    report.mouse.move(box["x"] + box["width"] * 0.2, box["y"] + 60)
    report.mouse.down()
    report.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + 60, steps=3)
    report.mouse.up()
    reading = report.get_by_role("group", name="Calipers").locator("output").inner_text()
    ms, rate, mv = map(float, re.findall(r"[\d.]+", reading.replace(",", "")))
    assert (ms, rate) == (pytest.approx(2000, abs=20), 30)
    assert mv == pytest.approx(np.ptp(np.loadtxt(source)[202 * 360 : 204 * 360]), rel=0.1)
    expect(report.locator(".strip")).to_contain_text("10 mm/mV, mark: 1 mV")
    mark = report.locator(".strip .calibration").evaluate("mark => mark.getBBox().height")
    assert mark == pytest.approx(box["width"] / 25, abs=0.3)


def test_corrections_survive_a_reload_and_are_counted_from_their_file(report, source, beats):
    size = int(report.locator(".card h3").first.inner_text().split()[0])
    press(report, "Reject VT")
    press(report, "Label all of group 2 as fusion")
    press(report, "Undo")
    press(report, "Label all of group 1 as paced")
    report.get_by_role("slider").fill("12")
    report.locator(".strip").press("ArrowRight")
    report.keyboard.press("x")
    expect(status(report)).to_contain_text("artefact, by a person; the model said normal")
    artefact = chosen(report)
    measure(report, 100, 110)
    press(report, "Mark unreadable")
    measure(report, 60, 60)
    press(report, "Add a beat here")
    report.reload()
    expect(report.locator(".bar")).to_contain_text(f"{size + 4} corrections, not yet saved")
    expect(report.locator(".card").first).to_contain_text("By a person: all paced")
    with report.expect_download() as download:
        press(report, "Save corrections")
    fixed = beats.relabel(download.value.path())
    assert fixed.summary["counts"]["Q"] - beats.summary["counts"]["Q"] in range(size - 3, size + 1)
    assert fixed.labels[np.isin(fixed.samples, [artefact, 60 * 360])].tolist() == ["artefact", "N"]
    assert (36_000, 39_600, "marked") in fixed.unreadable
    assert max((e.duration_s for e in fixed.episodes if e.label == "VT"), default=0) < 30
    again = source.with_name("again.html")
    cli("score", source, "--corrections", download.value.path(), "-o", again)
    report.goto(again.as_uri())
    expect(report.locator(".bar")).to_have_text(re.compile(rf"{size + 4} corrections\.$"))
    expect(report.locator(".tiles:visible")).to_contain_text(f"{fixed.summary['beats']:,}")


def test_the_tables_that_it_exports_are_pythons(report, beats):
    import pandas as pd

    for name, known in (("intervals", "interval_ms"), ("episodes", "rate")):
        with report.expect_download() as download:
            press(report, f"Export {name}")
        found, expected = pd.read_csv(download.value.path()), beats.table(name).dropna(subset=known)
        pd.testing.assert_frame_equal(
            found, expected[found.columns].reset_index(drop=True), check_dtype=False, atol=0.011
        )


def test_on_a_phone_the_explained_beat_is_in_view_and_targets_are_large(page, source):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(source.with_name("report.html").as_uri())
    expect(page.locator(".strip svg")).to_be_visible()
    start_s, end_s = in_view(page)
    assert start_s < chosen(page) / 360 < end_s == pytest.approx(start_s + 4)
    press(page, "Step through")
    targets = page.locator("button:visible, input:visible, .strip [data-beat]")
    sizes = targets.evaluate_all(
        "all => all.map(one => one.getBoundingClientRect()).flatMap(box => [box.width, box.height])"
    )
    assert min(sizes) >= 43.5
    assert fits_a_phone(page)


def test_it_follows_dark_mode_and_prints_a_light_summary_at_25_mm_a_second(report):
    report.emulate_media(color_scheme="dark")
    expect(picture(report).locator("rect").first).to_have_css("fill", "rgb(20, 24, 30)")
    report.emulate_media(media="print")
    expect(report.get_by_role("slider")).to_be_hidden()
    printed = report.locator("div.printed")
    for words in ("Findings", "Lowest rate", "00:00:00", "SDNN", "Groups of beats", "Signature"):
        expect(printed).to_contain_text(words)
    strip = printed.locator("figure svg").first
    expect(strip.locator("rect").first).to_have_css("fill", "rgb(255, 255, 255)")
    seconds = float(strip.locator("[data-seconds]").first.get_attribute("data-seconds"))
    assert strip.bounding_box()["width"] * 25.4 / 96 / seconds == pytest.approx(25, abs=0.05)


def test_a_file_with_no_units_says_so(page, record, tmp_path):
    np.save(tmp_path / "a.npy", record("119", 20))
    cli("score", tmp_path / "a.npy", "--fs", 360, "-o", tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    expect(page.locator(".screen").first).to_contain_text("are not millivolts")
    expect(page.locator(".calibration")).to_have_count(0)
