"""The service's page."""

import re

import numpy as np
import psutil
import pytest
from browsing import fits_a_phone, picture
from hearts import scored
from playwright.sync_api import expect
from support import serving


def opened(page, server):
    page.allowed.append(server.url + "/")
    page.goto(server.url + "/ui")
    return page.locator("#recording:visible [type=file]")


@pytest.fixture
def recording(record, tmp_path):
    signal = record("119", 60)
    signal[1500:2200] = np.nan
    np.savetxt(tmp_path / "a.csv", signal, "%.3f", header="fs=360")
    return tmp_path / "a.csv"


def call_ventricular_beats_normal(page, beats):
    """In the page, and in the summary that it should then show."""
    for card in page.locator(".card", has_text=re.compile(r"\d ventricular")).all():
        card.get_by_role("button", name="as normal").click()
    return beats.relabel(dict.fromkeys(beats.samples[beats.labels == "V"], "N")).summary


@pytest.mark.release
def test_variability_follows_a_correction(page, server, record, tmp_path):
    np.savetxt(path := tmp_path / "a.csv", record("109", 240), "%.3f", header="fs=360")
    opened(page, server).set_input_files(path)
    beats = scored(path, None)
    variability = page.get_by_role("group", name="Heart-rate variability")
    before = f"{beats.summary['hrv']['rmssd_ms']:.0f} ms"
    expect(variability).to_contain_text(before)
    after = f"{call_ventricular_beats_normal(page, beats)['hrv']['rmssd_ms']:.0f} ms"
    assert after != before
    expect(variability).to_contain_text(after)


def test_corrections_are_counted_at_once_and_come_back_with_their_file(page, server, recording):
    opened(page, server).set_input_files(recording)
    expect(page.locator(".findings")).to_contain_text("geminy")
    expected = call_ventricular_beats_normal(page, scored(recording, None))
    expect(page.locator(".tiles:visible")).to_contain_text(f"{expected['counts']['N']} normal")
    expect(page.locator(".findings")).not_to_contain_text("geminy")
    # Premature beats that are called normal make the intervals too uneven for variability.
    expect(page.get_by_text(expected["hrv_withheld"]).first).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save corrections").click()
    download.value.save_as(saved := recording.with_name(download.value.suggested_filename))
    page.evaluate("localStorage.clear()")
    opened(page, server).set_input_files([recording, saved])
    expect(page.locator(".tiles:visible")).to_contain_text(f"{expected['counts']['N']} normal")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".findings")).to_contain_text("geminy")


def test_a_typed_rate_that_the_file_contradicts_is_shown(page, server, recording):
    chooser = opened(page, server)
    page.get_by_label("Rate in Hz").fill("250")
    chooser.set_input_files(recording)
    expect(page.locator("main .warning:visible").first).to_contain_text(
        "the file says 360 Hz; using the 250 Hz in “Rate in Hz”"
    )


def test_a_wrong_file_clears_the_result_and_is_refused_in_the_pages_words(page, server, recording):
    page.expected.append("Failed to load resource")
    (chooser := opened(page, server)).set_input_files(recording)
    expect(picture(page)).to_be_visible()
    np.save(bare := recording.with_name("b.npy"), np.arange(3000) % 7)
    (words := recording.with_name("c.csv")).write_text("room 1 was bad\nroom 2 was good\n" * 9)
    for path, cure in ((bare, "Fill in “Rate in Hz”"), (words, "c.csv")):
        chooser.set_input_files(path)
        expect(page.get_by_role("alert")).to_contain_text(cure)
        expect(page.get_by_role("alert")).not_to_contain_text(re.compile("--|field|^file"))
        expect(page.locator("main")).to_be_empty()


def test_another_model_clears_the_result_and_explains_a_text(page, server, recording):
    opened(page, server).set_input_files(recording)
    expect(picture(page)).to_be_visible()
    page.get_by_role("combobox", name="Model").select_option("gaprotonet")
    expect(page.locator("main")).to_be_empty()
    page.get_by_label("Input").fill("the staff was rude")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(picture(page)).to_contain_text("Sum: bad")
    assert fits_a_phone(page)


@pytest.mark.release
def test_a_replay_calls_a_gap_missing_and_says_when_the_server_is_gone(page, recording):
    with serving() as server:
        opened(page, server).set_input_files(recording)
        page.get_by_role("button", name="Replay live").click()
        expect(page.locator(".strip")).to_contain_text("unreadable: missing")
        expect(page.locator("main")).to_contain_text("beats so far")
        expect(picture(page)).to_contain_text("rather than")
        for process in [psutil.Process(server.process.pid), *server.workers()]:
            process.kill()
        expect(page.get_by_role("alert")).to_contain_text("connection to the server is lost")
        expect(page.locator("main")).to_contain_text("Stopped at")


def test_the_page_asks_for_the_rest_of_a_record_and_offers_a_choice(
    page, server, data, tmp_path, record
):
    page.expected.append("Failed to load resource")
    chooser, alert = opened(page, server), page.get_by_role("alert")
    (fixes := tmp_path / "041s.corrections.csv").write_text("sample,label\n")
    for path, words in (
        (fixes, "Now choose the recording"),
        (data / "ecg-formats" / "a103l.hea", "Now choose its signal, a103l.mat"),
    ):
        chooser.set_input_files(path)
        expect(alert).to_contain_text(words)
    chooser.set_input_files(data / "ecg-formats" / "a103l.mat")
    expect(page.locator("main h1")).to_have_text("a103l.hea")
    np.savez(tmp_path / "many.npz", ecg=record("101", 400).reshape(20, -1), fs=360)
    chooser.set_input_files(tmp_path / "many.npz")
    expect(alert).to_contain_text("holds 20 recordings")
    page.locator("#parts select").select_option("2")
    expect(picture(page)).to_be_visible()


def test_a_file_that_was_mended_is_asked_for_again(page, server, recording):
    opened(page, server).set_input_files(recording)
    expect(picture(page)).to_be_visible()
    recording.write_text(recording.read_text() + "0.1\n")
    page.get_by_role("button", name="Explain").first.click()
    expect(page.get_by_role("alert")).to_contain_text("has changed since it was chosen")


@pytest.mark.release
def test_a_replay_says_when_the_server_hangs(page, server, recording):
    opened(page, server).set_input_files(recording)
    page.get_by_role("button", name="Replay live").click()
    expect(page.locator("main")).to_contain_text("beats so far")
    workers = server.workers()
    try:
        for worker in workers:
            worker.suspend()
        expect(page.get_by_role("alert")).to_contain_text("stopped answering")
    finally:
        for worker in workers:
            worker.resume()


@pytest.mark.release
def test_a_saved_file_wins_over_unsaved_work_even_if_it_is_empty_and_renamed(
    page, server, recording
):
    opened(page, server).set_input_files(recording)
    page.get_by_role("button", name="Reject").first.click()
    expect(page.locator(".bar")).to_contain_text("1 correction, not yet saved")
    (empty := recording.with_name("notes.csv")).write_text("sep=;\naction;sample;end;label;why\n")
    opened(page, server).set_input_files([recording, empty])
    expect(page.locator("main h1")).to_have_text("a.csv")
    expect(page.locator("main")).not_to_contain_text("1 correction, not yet saved")


@pytest.mark.release
def test_a_double_click_replays_once_and_the_conclusion_is_kept(page, server, recording):
    sockets = []
    page.on("websocket", sockets.append)
    opened(page, server).set_input_files(recording)
    page.get_by_label("Conclusion").fill("Bigeminy.")
    page.get_by_role("button", name="Replay live").dblclick()
    expect(page.locator("main")).to_contain_text("beats so far")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_label("Conclusion")).to_have_value("Bigeminy.")
    assert len(sockets) == 1


@pytest.mark.release
def test_a_rate_that_was_typed_for_the_next_file_is_kept(page, server, recording, record):
    (chooser := opened(page, server)).set_input_files(recording)
    expect(picture(page)).to_be_visible()
    np.save(bare := recording.with_name("b.npy"), record("101", 20))
    page.get_by_label("Rate in Hz").fill("360")
    chooser.set_input_files(bare)
    expect(page.locator("main h1")).to_have_text("b.npy")


@pytest.mark.release
def test_a_pasted_series_keeps_its_gaps_and_its_decimal_commas(page, server):
    opened(page, server)
    for text, channels, expected in (
        ("1,5;;2,5", 1, [[1.5, None, 2.5]]),
        ("1,5\n\n2,5\n", 1, [[1.5, None, 2.5]]),
        ("1.5,,2.5", 1, [[1.5, None, 2.5]]),
        ("1, 2, 3", 1, [[1, 2, 3]]),
        ("1,5 2,5 −3", 1, [[1.5, 2.5, -3]]),
        ("1,5\t4\n\t5\n3\t6", 2, [[1.5, None, 3], [4, 5, 6]]),
        ("1 2 3\n4 5 6", 2, [[1, 2, 3], [4, 5, 6]]),
    ):
        read = page.evaluate("given => protoserveReport.seriesIn(...given)", [text, channels])
        assert read == expected
    page.get_by_role("combobox", name="Model").select_option("series")
    page.get_by_label("Input").fill("\n".join(f"{step % 7},5" for step in range(40)))
    page.locator("#typed button").click()
    expect(picture(page).locator(".level")).to_have_text(["0.5", "6.5"])
