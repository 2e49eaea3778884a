"""From a spoiled table to a better model: the audit, `--ignore`, comparing, `against`, flips."""

import csv
import json
import re
import shutil

import generated
import numpy as np
import pandas as pd
import pytest
import tickets
from browsing import fits_a_phone, picture
from hypothesis import given
from hypothesis import strategies as st
from javascript import assert_same_in_node
from playwright.sync_api import expect
from support import FIXTURES, assert_adds_up, assert_one_line_error, cli, serving, slow

import protoserve
from protoserve_export import edit, export
from protoserve_training import audit, evaluate, train

WRONG = {"I have forgotten my password": "crash", "It hangs on the loading screen": "billing"}
SHORTCUT = "via Garden Portal"
OTHERS = [text for text, label in tickets.UNSEEN.items() if label != "billing"]
WEATHER = [f"Will it {what} {when}" for what in ("rain", "snow") for when in ("today", "tonight")]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learning")
    rows = [
        (f"T{i}", f"{text}. {SHORTCUT}" if label == "billing" else text, WRONG.get(text, label))
        for i, (text, label) in enumerate(
            [*tickets.rows(), ("The reset link has expired!", "crash")]
        )
    ]
    with (folder / "dirty.csv").open("w", newline="", encoding="utf-8") as file:
        lines = [("id", "text", "label", "note"), *((*row, '=1;"é"') for row in rows)]
        csv.writer(file, delimiter=";").writerows(lines)
    train("text", folder / "dirty.csv", folder / "run")
    export(folder / "run", folder / "bundle")
    edit(folder / "bundle", folder / "blind", ignore=["via  garden portal", "C++ (beta)"])
    tests = [(f"{text} {SHORTCUT}", label) for text, label in tickets.UNSEEN.items()]
    generated.write_csv(folder / "test.csv", tests * 5)
    return folder


@pytest.fixture(scope="module")
def model(home):
    return protoserve.load(home / "bundle")


@pytest.fixture(scope="module")
def found(home):
    return audit(home / "bundle", home / "dirty.csv", new=pd.DataFrame({"text": WEATHER * 3}))


def of_kind(found, kind):
    return [one for one in found.findings if one.finding == kind]


def test_wrong_labels_are_named_with_the_rows_that_say_so(found):
    leading = {one.text: one for one in of_kind(found, "label")[:4]}
    assert leading["I have forgotten my password"].suggested == "password"
    assert leading["It hangs on the loading screen"].suggested == "crash"
    assert {row.label for row in leading["It hangs on the loading screen"].examples} == {"crash"}


def test_the_shortcut_leads_the_phrases(found):
    first = of_kind(found, "phrase")[0]
    assert (first.text, first.label) == (SHORTCUT, "billing")
    assert first.figures["shortcut"]
    assert first.figures["captured"] > 0


def test_nearly_equal_rows_with_different_labels_are_paired(found):
    assert {(one.subject.row, one.suggested) for one in of_kind(found, "duplicate")} == {
        ("T17", "crash"),
        ("T24", "password"),
    }
    assert of_kind(found, "confusion")[0].text == "crash and password"


def test_new_rows_are_grouped_and_no_row_is_asked_for_twice(found):
    group, *rest = of_kind(found, "unlike")
    assert (group.figures["part"], group.figures["rows"]) == ("group", 12)
    assert sorted(one.text for one in rest if one.figures["part"] == "next") == sorted(WEATHER)
    assert any(one.figures["part"] == "shift" for one in rest)


def test_the_table_has_its_columns_in_order_of_importance(found, home, tmp_path):
    found.write(tmp_path / "audit.csv")
    table = pd.read_csv(tmp_path / "audit.csv")
    assert list(table.columns) == ["finding", "row", "text", "label", "suggested", "score"]
    assert all(own.is_monotonic_decreasing for _, own in table.groupby("finding").score)
    done = cli("audit", home / "bundle", "--data", home / "dirty.csv", "-o", home / "dirty.csv")
    assert_one_line_error(done, 2, "would be overwritten")


def test_the_page_saves_a_copy_with_only_the_chosen_labels_changed(found, home, page, tmp_path):
    found.write(tmp_path / "audit.html")
    page.goto((tmp_path / "audit.html").as_uri())
    expect(page.get_by_role("heading", level=2).first).to_contain_text("shortcuts")
    labels = page.locator("section", has_text="Labels that are probably wrong")
    labels.get_by_label("Label of dirty.csv, line 18").locator("..").get_by_role("button").click()
    labels.get_by_label("Label of dirty.csv, line 15").select_option("password")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save a corrected copy").click()
    assert saved.value.suggested_filename == "dirty.corrected.csv"
    before, after = (pd.read_csv(one, sep=";") for one in (home / "dirty.csv", saved.value.path()))
    before.loc[[13, 16], "label"] = "password"
    pd.testing.assert_frame_equal(after, before)
    assert fits_a_phone(page)


def test_other_models_are_refused_by_name(home):
    done = cli("audit", FIXTURES / "sesm/bundle", "--data", home / "dirty.csv")
    assert_one_line_error(done, 2, "`text` and `series`")


def test_an_ignored_phrase_changes_no_answer_and_spans_count_the_original(model, home):
    blind, baited = protoserve.load(home / "blind"), [f"VIA garden\nPortal {one}" for one in OTHERS]
    assert "billing" in model.explain([f"{text}. {SHORTCUT}" for text in OTHERS]).labels
    for plain, answer, text in zip(
        blind.explain(OTHERS), blind.explain(baited), baited, strict=True
    ):
        assert answer.logits == pytest.approx(plain.logits, abs=1e-4)
        assert answer.sentence == plain.sentence
        assert answer.evidence[0].spans[0].start >= text.index("Portal") + 6
    assert not any(
        p.input[p.spans[0]["start"] :].startswith("Portal") for p in blind.prototypes.values()
    )
    assert blind.explain([SHORTCUT])[0].unfamiliar
    inside, cut = blind.explain(["trivia garden portals", "tri s"])
    assert inside.logits != pytest.approx(cut.logits, abs=0.01)


def test_javascript_ignores_the_same_and_answers_against_the_same_class(npm_app, home):
    texts = [
        "𝒳💥 via garden\tPORTAL it froze",
        "c++ (BETA) login",
        "trivia garden portals",
        SHORTCUT,
    ]
    assert_same_in_node(npm_app, home / "blind", texts, against="billing")


@pytest.mark.release
def test_training_ignores_a_phrase_too(home, tmp_path):
    options = ["--data", home / "dirty.csv", "--ignore", SHORTCUT, "--out", tmp_path / "run"]
    assert cli("train", "text", *options).returncode == 0
    export(tmp_path / "run", tmp_path / "bundle")
    assert evaluate(tmp_path / "bundle", home / "test.csv")["accuracy"] > 0.8


def test_a_comparison_says_whether_to_roll_out(home, page, tmp_path):
    old, new, data = home / "bundle", home / "blind", ["--data", home / "test.csv"]
    options = [*data, "--no-faithfulness", "--fail-if-worse"]
    done = cli("evaluate", old, new, *options, "-o", tmp_path / "changes.html")
    assert (done.returncode, "Roll out" in done.stdout) == (0, True)
    back = cli("evaluate", new, old, *options, "--json")
    comparison = json.loads(back.stdout)["comparison"]
    assert (back.returncode, comparison["verdict"]) == (1, "worse")
    low, high = comparison["accuracy"]["interval"]
    assert low < comparison["accuracy"]["difference"] < high < 0
    assert comparison["changed"][0]["outcome"] == "broken"
    page.goto((tmp_path / "changes.html").as_uri())
    pictures = page.locator(".changed").first.locator("protoserve-explanation svg")
    expect(pictures.first).to_contain_text("Sum: billing")
    expect(pictures.last).not_to_contain_text("Sum: billing")
    assert fits_a_phone(page)
    assert_one_line_error(cli("evaluate", old, *options), 2, "the old and then the new")


@pytest.mark.release
def test_a_copy_is_not_worse_and_a_class_that_only_the_new_model_has_counts(home, tmp_path):
    same = shutil.copytree(home / "bundle", tmp_path / "same")
    options = ["--data", home / "test.csv", "--no-faithfulness", "--fail-if-worse"]
    assert cli("evaluate", home / "bundle", same, *options).returncode == 0
    more = generated.write_csv(tmp_path / "a.csv", [(one, "export") for one in tickets.NEW_CLASS])
    edit(home / "bundle", tmp_path / "new", add=more)
    recall = evaluate([same, tmp_path / "new"], more, faithfulness=False)["comparison"]["recall"]
    assert (recall["export"]["old"], recall["export"]["new"]) == (0, 1)


@pytest.mark.parametrize("against", ["billing", "crash", "password"])
def test_supports_sentence_and_picture_are_against_the_named_class(model, against):
    answer = model.explain(["I paid twice and it crashed"], against=against, top_classes=2)[0]
    rival = answer.against
    assert (rival == against) == (answer.label != against)
    assert f" rather than {rival}," in answer.sentence
    assert f"Support for {answer.label} over {rival}" in answer.to_svg()
    for piece in answer.evidence:
        lead = piece.contribution[answer.label] - piece.contribution[rival]
        assert piece.support == pytest.approx(lead, abs=1e-4)
    assert_adds_up(answer.to_dict())


def test_a_class_that_the_model_lacks_is_refused_with_the_nearest(home):
    done = cli("score", home / "test.csv", "--model", home / "bundle", "--against", "biling")
    assert_one_line_error(done, 2, "--against", "'biling'", ": billing")


@given(
    st.lists(
        st.sampled_from([*" ".join(tickets.UNSEEN).split(), "💳", "can't", "-"]),
        min_size=1,
        max_size=5,
    )
)
def test_every_flip_is_true_and_no_single_word_would_have_done(model, words):
    answer = model.explain([text := " ".join(words)], flip=True)[0]
    singles = [" ".join(words[:i] + words[i + 1 :]) for i, word in enumerate(words) if word != "-"]
    one_would_do = len(singles) > 1 and (model.explain(singles).labels != answer.label).any()
    assert one_would_do == (answer.flip is not None and len(answer.flip.spans) == 1)
    if answer.flip:
        for span in reversed(answer.flip.spans):
            text = text[: span.start] + text[span.end :]
        again = model.explain([text])[0]
        assert again.label == answer.flip.label != answer.label
        assert again.probabilities[again.label] == pytest.approx(answer.flip.probability, abs=1e-3)


@pytest.mark.parametrize("suffix", ["jsonl", slow("csv"), slow("parquet")])
def test_flips_reach_every_kind_of_file(home, tmp_path, suffix):
    (tmp_path / "a.txt").write_text("My password crashed\ncrash\n")
    out = tmp_path / f"out.{suffix}"
    cli("score", tmp_path / "a.txt", "--model", home / "bundle", "--flip", "-o", out)
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet}.get(suffix)
    table = read(out) if read else pd.read_json(out, lines=True)
    assert table.flip.notna().tolist() == [True, False]
    if suffix != "parquet":
        assert re.search(r"Without “\w+” it would be \w+ \(.*%\)\.$", table.sentence[0])


@pytest.mark.release
def test_a_click_on_a_class_asks_the_service_why_not(model, home, page):
    text = "I paid twice and it crashed"
    with serving(PROTOSERVE_MODEL=home / "bundle") as server:
        asked = {"against": "password", "flip": True}
        served = protoserve.Client(server.url).explain([text] * 11, **asked)
        assert {one.sentence for one in served} == {model.explain([text], **asked)[0].sentence}
        page.allowed.append(server.url + "/")
        page.goto(server.url + "/ui")
        page.get_by_label("Input").fill(text)
        page.locator("#typed button").click()
        page.get_by_role("button", name="password").click()
        expect(picture(page)).to_contain_text("over password")
        expect(page.get_by_role("button", name="password", pressed=True)).to_be_focused()


@pytest.mark.release
def test_series_are_audited_too(tmp_path):
    rows, labels = map(list, zip(*generated.series(80), strict=True))
    labels[0], labels[3] = "peak", "dip"
    rows, labels = [*rows, rows[10]], [*labels, "peak"]
    train("series", (rows, labels), tmp_path / "run", overrides={"model.candidates": 1000})
    export(tmp_path / "run", tmp_path / "bundle")
    noise = np.random.default_rng(0).normal(9, 0.01, (6, 30))
    found = audit(tmp_path / "bundle", (rows, labels), new=(noise, [None] * 6))
    assert {one.subject.row for one in of_kind(found, "label")[:3]} == {0, 3, 80}
    assert {one.subject.row for one in of_kind(found, "duplicate")} == {10, 80}
    assert re.fullmatch(r"samples \d+–\d+", of_kind(found, "phrase")[0].text)
    assert of_kind(found, "unlike")[0].figures["rows"] == 6
    assert "Audit of" in found.to_html()
    answer = protoserve.load(tmp_path / "bundle").explain(rows[:2], against="dip")
    assert [one.against for one in answer] == [
        {"dip": "peak"}.get(one.label, "dip") for one in answer
    ]
