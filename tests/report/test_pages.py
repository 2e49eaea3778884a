import json
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import generated
import numpy as np
import pytest
from browsing import fits_a_phone, picture
from playwright.sync_api import expect
from support import FIXTURES, ROOT, cli, serving

import protoserve
from protoserve_export import edit

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp;"
SCRIPT = ROOT / "protoserve/report/static/protoserve.js"


@pytest.mark.release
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
    expect(page.locator(".warning").last).to_contain_text("leaves out")
    page.get_by_role("button", name="Show Highest rate").click()
    page.get_by_text("The model's evidence").click()
    expect(picture(page)).to_be_visible()


def test_a_report_of_no_beats_says_why(page, tmp_path):
    np.save(tmp_path / "flat.npy", np.zeros(9000))
    cli("score", tmp_path / "flat.npy", "--fs", 360, "-o", tmp_path / "flat.html")
    page.goto((tmp_path / "flat.html").as_uri())
    expect(page.locator(".warning:visible")).to_contain_text("flat line")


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
    assert all(prototype.id in shown for prototype in ecg.bundle.catalogue.prototypes)
    page.get_by_text("Data, figures and limits").click()
    expect(page.locator(".model-card").get_by_role("heading", name="Limits")).to_be_visible()
    assert not re.search(r"##|\*\*|\| ---|\]\(", page.locator(".model-card").inner_text())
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
    expect(picture(page)).to_contain_text(re.compile(r"this beat.*≈"))
    expect(picture(page).locator("rect").first).to_have_css("fill", "rgb(1, 2, 3)")
    assert "NaN" not in picture(page).inner_html()
    page.get_by_role("button", name="Show the model's heads").click()
    expect(picture(page)).to_contain_text(beat["evidence"][0]["prototypes"][0]["id"])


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


@pytest.mark.parametrize("static", [False, True])
def test_arabic_reads_from_the_right_with_english_in_it_from_the_left(page, sesm, tmp_path, static):
    words = ["الطعام", "سيء", "very", "awful", "جدا"]
    if static:
        (tmp_path / "a.html").write_text(
            "<meta charset=utf-8>" + sesm.explain([" ".join(words)])[0].to_svg()
        )
    else:
        rows = generated.write_csv(tmp_path / "a.csv", [[" ".join(words)]], ["text"])
        cli("score", rows, "--model", sesm.bundle.path, "-o", tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    boxes = page.locator("svg text[direction], svg .ps-input").first.evaluate(
        """(line, words) => words.map((word) => {
            const walker = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
            const range = new Range();
            while (!walker.nextNode().data.includes(word));
            const start = walker.currentNode.data.indexOf(word);
            range.setStart(walker.currentNode, start);
            range.setEnd(walker.currentNode, start + word.length);
            const { left, right } = range.getBoundingClientRect();
            return [left, right, word];
        })""",
        words,
    )
    lefts, rights, order = zip(*sorted(boxes), strict=True)
    assert order == ("جدا", "very", "awful", "سيء", "الطعام")
    assert lefts[-1] > 600  # the text starts at the right edge
    assert all(right <= left + 1 for right, left in zip(rights, lefts[1:], strict=False))


def test_the_model_page_searches_every_prototype_and_shows_it_whole_on_a_phone(page, tmp_path):
    texts = [(f"{text} number{i}", label) for i, (text, label) in enumerate(generated.texts(300))]
    texts[299] = (texts[299][0].replace("number299", "zebra"), texts[299][1])
    examples = generated.write_csv(tmp_path / "a.csv", texts)
    edit(FIXTURES.parent / "v2/phrases/bundle", tmp_path / "large", add=examples)
    cli("inspect", tmp_path / "large", "-o", tmp_path / "model.html")
    page.goto((tmp_path / "model.html").as_uri())
    assert fits_a_phone(page)
    expect(page.locator(".model svg")).not_to_contain_text("zebra")
    page.get_by_role("searchbox").fill("zebra")
    expect(page.locator(".model svg")).to_contain_text(texts[299][0])
    expect(page.locator(".model svg")).to_contain_text(re.compile(r"1 of \d+ match.*votes \+\d"))


def test_a_scans_page_has_times_and_a_timeline(page, tmp_path):
    bundle = FIXTURES.parent / "v3/series-windows/bundle"
    signal = np.random.default_rng(0).normal(size=2500).cumsum()
    np.save(tmp_path / "a.npy", signal)
    cli("score", tmp_path / "a.npy", "--fs", 125, "--model", bundle, "-o", tmp_path / "a.html")
    last = protoserve.scan(signal, 125, model=bundle).to_dicts()[-1]
    page.goto((tmp_path / "a.html").as_uri())
    page.locator("[data-row]").last.click()
    expect(page.locator(".lines [aria-current]")).to_contain_text(f"0:00:{int(last['time']):02}")
    expect(page.locator(".lines")).not_to_contain_text("undefined")
