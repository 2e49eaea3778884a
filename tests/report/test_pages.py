import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import generated
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from support import FIXTURES, ROOT, cli, serving

import protoserve

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp;"
SCRIPT = ROOT / "protoserve/report/static/protoserve.js"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A page that fails its test on any error, dialog or request to another origin."""
    page, trouble = browser.new_page(viewport={"width": 1100, "height": 800}), []
    page.allowed = ["file:", "data:", "blob:"]
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on(
        "request",
        lambda request: request.url.startswith(tuple(page.allowed)) or trouble.append(request.url),
    )
    yield page
    page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def report(tmp_path_factory, record):
    folder, signal = tmp_path_factory.mktemp("report"), record("223", 700)
    signal[20_000:24_000] = np.nan
    name, lead = "<img src=x onerror=alert(1)>'.csv", "</script><b>ECG"
    np.savetxt(folder / name, signal, "%.3f", header=f"fs=360\n{lead}")
    assert cli("score", folder / name, "-o", folder / "report.html").returncode == 0
    return (folder / "report.html").as_uri(), protoserve.ecg.score(folder / name), name, lead


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_timeout(400)
    return page.evaluate(
        """document.documentElement.scrollWidth <= 360
        && [...document.querySelectorAll("protoserve-explanation")]
        .flatMap(one => [...one.shadowRoot.querySelectorAll("text")])
        .every(text => text.getBoundingClientRect().right <= 360)"""
    )


def picture(page):
    return page.locator("protoserve-explanation svg")


def test_the_report_groups_beats_and_explains_the_one_that_is_clicked(page, report):
    url, beats, name, lead = report
    page.goto(url)
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator("header")).to_contain_text(lead)
    expect(page.locator(".timeline")).to_contain_text("unreadable")
    while (more := page.locator(".cards + .more:visible")).count():
        more.click()
    assert sum(
        int(title.split()[0]) for title in page.locator(".card h3").all_inner_texts()
    ) == len(beats.abnormal())
    page.locator(".card .chips button").first.click()
    target = page.locator(".strip [data-beat]").nth(1)
    index = int(target.get_attribute("data-beat"))
    target.click()
    expect(picture(page)).to_have_attribute("aria-label", beats[index].sentence)
    page.keyboard.press("ArrowRight")
    expect(picture(page)).to_have_attribute("aria-label", beats[index + 1].sentence)
    page.keyboard.press("Shift+ArrowRight")
    following = index + 2 + int(np.argmax(beats.labels[index + 2 :] != "N"))
    expect(picture(page)).to_have_attribute("aria-label", beats[following].sentence)
    page.get_by_role("slider").fill("57")
    expect(page.locator(".strip")).to_contain_text("unreadable: missing")
    assert fits_a_phone(page)


def test_the_report_follows_dark_mode_but_prints_light(page, report):
    page.goto(report[0])
    for media, colour in (("screen", "rgb(20, 24, 30)"), ("print", "rgb(255, 255, 255)")):
        page.emulate_media(color_scheme="dark", media=media)
        expect(picture(page).locator("rect").first).to_have_css("fill", colour)
    expect(page.get_by_role("slider")).to_be_hidden()


def test_a_days_report_is_small_and_says_what_it_leaves_out(page, data, record, tmp_path):
    np.save(
        tmp_path / "day.npy",
        np.concatenate(
            [
                record(path.stem, 1800).astype(np.float32)
                for path in sorted(data.glob("mitdb/*.hea"))
            ]
        ),
    )
    assert (
        cli("score", tmp_path / "day.npy", "--fs", 360, "-o", tmp_path / "day.html").returncode == 0
    )
    assert (tmp_path / "day.html").stat().st_size < 15_000_000
    page.goto((tmp_path / "day.html").as_uri())
    expect(page.locator(".warning")).to_contain_text("leaves out")
    expect(picture(page)).to_be_visible()


def test_a_report_of_no_beats_says_why(page, tmp_path):
    np.save(tmp_path / "flat.npy", np.zeros(9000))
    cli("score", tmp_path / "flat.npy", "--fs", 360, "-o", tmp_path / "flat.html")
    page.goto((tmp_path / "flat.html").as_uri())
    expect(page.locator(".warning")).to_contain_text("flat line")


@pytest.mark.parametrize("family", ["sesm", "gaprotonet"])
def test_markup_in_a_text_stays_text(page, tmp_path, family):
    rows = generated.write_csv(
        tmp_path / "a.csv", [("great", 1), (f"awful {HOSTILE}", HOSTILE)], ("text", "id")
    )
    cli("score", rows, "--model", FIXTURES / family / "bundle", "-o", tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    page.locator(".lines button").nth(1).press("Enter")
    expect(picture(page)).to_contain_text("</script><img")
    assert page.locator("img").count() == 0
    assert fits_a_phone(page)


def test_the_model_page_shows_every_head_and_prototype(page, tmp_path, ecg):
    cli("inspect", "ecg", "-o", tmp_path / "model.html")
    page.goto((tmp_path / "model.html").as_uri())
    expect(page.locator(".model svg")).to_contain_text(f"Head {ecg.manifest.slots[-1].head}")
    shown = page.locator(".model svg").text_content()
    assert all(name in shown for name in ecg.prototypes)
    assert fits_a_phone(page)


def test_the_component_draws_a_raw_signal_takes_a_theme_and_escapes_labels(
    page, tmp_path, record, ecg
):
    signal = record("119", 20)
    beat = protoserve.ecg.score(signal, 360).abnormal()[0].to_dict()
    (tmp_path / "app.html").write_text(
        '<protoserve-explanation style="--protoserve-background: rgb(1, 2, 3)">'
    )
    page.goto((tmp_path / "app.html").as_uri())
    content = {
        "explanation": json.loads(json.dumps(beat).replace('"V"', json.dumps(HOSTILE))),
        "input": {"signal": signal.tolist(), "fs": 360},
        "prototypes": [prototype.model_dump() for prototype in ecg.prototypes.values()],
    }
    page.evaluate(
        "content => { Object.assign(document.querySelector('protoserve-explanation'), content) }",
        content,
    )
    page.add_script_tag(path=SCRIPT)
    expect(picture(page)).to_contain_text("</script><img")
    expect(picture(page)).to_contain_text(beat["evidence"][0]["prototypes"][0]["id"])
    expect(picture(page).locator("rect").first).to_have_css("fill", "rgb(1, 2, 3)")
    assert "NaN" not in picture(page).inner_html()


def test_the_services_page_explains_an_upload_replays_it_and_explains_a_text(
    page, server, record, tmp_path
):
    np.savetxt(tmp_path / "a.csv", record("119", 40), "%.3f", header="fs=360")
    page.allowed.append(server.url + "/")
    page.goto(server.url + "/ui")
    page.locator("#recording:visible [type=file]").set_input_files(tmp_path / "a.csv")
    expect(page.locator(".card").first).to_contain_text("ventricular")
    page.get_by_role("button", name="Replay live").click()
    expect(page.locator("main")).to_contain_text("beats so far")
    expect(picture(page)).to_contain_text("rather than")
    page.get_by_role("combobox").select_option("gaprotonet")
    page.get_by_label("Input").fill("the staff was rude")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(picture(page)).to_contain_text("Sum: bad")
    assert fits_a_phone(page)


def test_the_example_app_embeds_the_component(page):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=ROOT / "examples/embed")
    ) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{site.server_port}"
        with serving(
            PROTOSERVE_MODEL=FIXTURES / "sesm" / "bundle", PROTOSERVE_CORS_ORIGINS=origin
        ) as server:
            page.allowed += [origin + "/", server.url + "/"]
            page.goto(f"{origin}/?port={server.port}")
            expect(picture(page)).to_contain_text("breakfast")
        site.shutdown()


@pytest.mark.parametrize("family", ["sesm", "gaprotonet"])
@pytest.mark.parametrize("top", [None, 1])
def test_a_static_svg_is_valid_and_its_bars_add_up(request, family, top):
    explanation = request.getfixturevalue(family).explain(
        [f"great \x00 but stale 東京 {HOSTILE}"], top=top
    )[0]
    svg = explanation._repr_svg_()
    words = [
        node.text for node in ElementTree.fromstring(svg).iter() if node.get("text-anchor") == "end"
    ]
    *parts, total = (float(word.replace("−", "-")) for word in words)
    assert sum(parts) == pytest.approx(total, abs=0.006 * len(words))
    assert total == pytest.approx(np.ptp(list(explanation.logits.values())), abs=0.006)
    assert "var(" not in svg


def test_results_show_themselves_in_a_notebook(sesm):
    assert "<img" not in sesm.explain([HOSTILE])._repr_html_()
    assert "awful" in sesm.explain(["awful"])._repr_html_()
    assert "Head 0" in sesm._repr_svg_()
