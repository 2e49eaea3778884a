"""What the user opens wins, other unsaved work is offered, and two tabs merge."""

import numpy as np
import pandas as pd
import pytest
from hearts import scored
from playwright.sync_api import expect
from support import cli


@pytest.fixture
def source(tmp_path, record):
    np.savetxt(tmp_path / "a.csv", record("119", 40), "%.3f", header="fs=360")
    return tmp_path / "a.csv"


@pytest.fixture
def tabs(browser):
    """Pages that share their storage."""
    context, errors = browser.new_context(), []
    context.on("weberror", errors.append)
    yield context.new_page
    context.close()
    assert errors == []


def corrections(source, label):
    sample = scored(source, None).samples[-1]
    (path := source.with_name("a.corrections.csv")).write_text(f"sample,label\n{sample},{label}\n")
    return path


def relabel(page, beat, key):
    page.locator(".strip [data-beat]").nth(beat).click()
    page.keyboard.press(key)


def saved_labels(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save corrections").click()
    return pd.read_csv(download.value.path())["label"].dropna().tolist()


@pytest.mark.release
def test_two_tabs_merge(tabs, source):
    cli("score", source, "-o", report := source.with_suffix(".html"))
    first, second = tabs(), tabs()
    for page in (first, second):
        page.goto(report.as_uri())
    relabel(first, 1, "f")
    relabel(second, 2, "q")
    expect(first.locator(".bar")).to_contain_text("2 corrections, not yet saved")
    second.reload()
    assert saved_labels(second) == ["F", "Q"]
    expect(first.locator(".bar")).not_to_contain_text("not yet saved")


def test_a_report_scored_again_shows_its_own_labels_and_offers_the_rest(tabs, source):
    page, report = tabs(), source.with_suffix(".html")
    cli("score", source, "--corrections", corrections(source, "S"), "-o", report)
    page.goto(report.as_uri())
    relabel(page, 1, "f")
    expect(page.locator(".offer")).to_be_hidden()
    cli("score", source, "--corrections", corrections(source, "Q"), "-o", report)
    page.reload()
    expect(page.locator(".offer")).to_contain_text("1 unsaved correction")
    assert saved_labels(page) == ["Q"]
    page.get_by_role("button", name="Add them").click()
    expect(page.locator(".offer")).to_be_hidden()
    assert saved_labels(page) == ["Q", "F"]


@pytest.mark.release
def test_a_dropped_file_wins_over_later_work_which_is_offered(tabs, source, server):
    page, files = tabs(), [source, corrections(source, "S")]
    for again in (False, True):
        page.goto(server.url + "/ui")
        page.locator("#recording:visible [type=file]").set_input_files(files)
        if not again:
            relabel(page, 1, "f")
    expect(page.locator(".offer")).to_contain_text("1 unsaved correction")
    assert saved_labels(page) == ["S"]


def test_a_rate_and_a_start_do_not_carry_over_to_the_next_file(tabs, source, server, record):
    np.savetxt(other := source.with_name("b.csv"), record("101", 20), header="fs=360")
    page = tabs()
    page.goto(server.url + "/ui")
    page.get_by_label("Rate in Hz").fill("250")
    page.get_by_label("Start").fill("08:30")
    page.locator("#recording:visible [type=file]").set_input_files(source)
    expect(page.locator("main header")).to_contain_text("From 08:30:00 · Lead column 1 · 250 Hz")
    page.locator("#recording [type=file]").set_input_files(other)
    expect(page.locator("main header")).to_contain_text("360 Hz")
    expect(page.locator("main header")).not_to_contain_text("From")


def test_a_report_follows_the_files_clock_through_summer_time(page, tmp_path, record):
    start = pd.Timestamp("2025-03-30 01:59:58", tz="Europe/Berlin")
    times = start + pd.to_timedelta(np.arange(20 * 360) / 360, "s").round("us")
    pd.DataFrame({"time": times, "ecg": record("119", 20)}).to_csv(tmp_path / "a.csv", index=False)
    cli("score", tmp_path / "a.csv", "-o", tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    expect(page.locator("header")).to_contain_text("From 2025-03-30 01:59:58 UTC+01:00")
    expect(page.locator(".screen").first).to_contain_text("03:00:")
    expect(page.locator(".screen").first).not_to_contain_text("02:00:")
