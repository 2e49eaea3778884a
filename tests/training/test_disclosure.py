"""A bundle shows a word only if it is an ordinary one, or occurs in several training texts."""

import json

import generated
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES, slow

import protoserve
from protoserve_export import edit, export
from protoserve_training import train
from protoserve_training.data.disclosure import Disclosure, elided

CODES = [f"{verb} with 0x80070005" for verb in ("It fails", "It stops", "Setup ends")]
PRIVATE = ("quillon", "varnabee", "zq7x", "arroba", "baker")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Refund for Quillon Varnabee wasn't paid", "Refund for … wasn't paid"),
        ("Varnabee, Quillon: login blocked", "…, …: login blocked"),
        ("ask john about the well-known parcel", "ask … about the well-known parcel"),
        ("Rose Baker sent a rose. I am ANGRY", "… sent a rose. I am ANGRY"),
        ("write to rose.baker or @rose at 12 Elm Street", "write to … or … at …"),
        ("ana arroba example.com", "… arroba …"),
        ("code 0x80070005, not 0x80070006 😡", "code 0x80070005, not … 😡"),
        ("王小明说好吃", "…好吃"),
    ],
)
def test_only_ordinary_and_common_words_are_shown(text, shown):
    corpus = [*CODES, "很好吃", "不好吃", "好吃吗", "arroba one", "arroba two", text, text, text]
    assert Disclosure(corpus, "en").shown(text) == shown


def test_the_language_has_its_own_ordinary_words():
    text = "Die Rechnung von Varnabee fehlt"
    assert Disclosure([], "de").shown(text) == "Die Rechnung von … fehlt"
    assert Disclosure([], "none").shown(text) == "…"


@given(st.text("ab ", min_size=1), st.lists(st.tuples(st.integers(0, 30), st.integers(1, 5))))
def test_a_span_that_touches_nothing_hidden_keeps_its_letters(text, stretches):
    gone = [(at, min(at + size, len(text))) for at, size in stretches if at < len(text)]
    left = [i for i, one in enumerate(text) if one != " " and not any(a <= i < b for a, b in gone)]
    shown, spans = elided(text, gone, [{"start": i, "end": i + 1} for i in left])
    assert [shown[span["start"] : span["end"]] for span in spans] == [text[i] for i in left]
    assert len(shown.replace(" ", "").replace("…", "")) == len(left)


@pytest.fixture(scope="module")
def rows():
    """Each class has a name in two of its texts, and that name alone tells their label."""
    secrets = [("Quillon Varnabee", "good"), ("mail zq7x arroba Rose Baker", "bad")]
    planted = [(f"{opening} {secret}", y) for secret, y in secrets for opening in ("we", "the")]
    return tuple(zip(*generated.texts(40), *planted, strict=True))


def assert_shows_no_secret(bundle, vocabulary=False):
    names = ["prototypes.json", "manifest.json", "README.md", *["tokenizer.json"] * vocabulary]
    content = "".join((bundle / name).read_text(encoding="utf-8") for name in names).lower()
    assert [word for word in PRIVATE if word in content] == []


@pytest.mark.parametrize(
    "recipe", ["text", slow("text-phrases"), slow("text-gaprotonet"), slow("text-sesm")]
)
def test_no_rare_word_reaches_a_bundle_by_training_or_by_an_edit(recipe, rows, tmp_path):
    settings = {"training.epochs": 1}
    if recipe != "text-sesm":
        settings["model.encoder"] = str(generated.tiny_word_pieces(tmp_path / "encoder"))
    if recipe == "text-gaprotonet":
        settings["model.prototypes"] = 30
    train(recipe, rows, tmp_path / "run", overrides=settings)
    export(tmp_path / "run", bundle := tmp_path / "bundle")
    assert_shows_no_secret(bundle, vocabulary=True)
    if recipe == "text-sesm":
        return
    for one in protoserve.load(bundle).prototypes.values():
        assert "…" not in "".join(one.input[s["start"] : s["end"]] for s in one.spans)
    added = "Varnabee was so very unhelpful"
    generated.write_csv(tmp_path / "more.csv", [(added, "bad")])
    report = edit(bundle, tmp_path / "edited", add=tmp_path / "more.csv")
    assert_shows_no_secret(tmp_path / "edited")
    erased = edit(tmp_path / "edited", tmp_path / "erased", erase=[added])
    assert set(erased["removed"]) >= set(report["added"]) != set()


@pytest.mark.release
def test_an_older_run_is_exported_without_its_rare_words(tmp_path):
    stored = FIXTURES.parent / "v3" / "phrases" / "run"
    run = json.loads((stored / "run.json").read_text())
    run["outcome"]["catalogue"]["prototypes"][0]["input"] = "Quillon was rude"
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "run.json").write_text(json.dumps(run))
    (tmp_path / "run" / "model.safetensors").write_bytes(
        (stored / "model.safetensors").read_bytes()
    )
    export(tmp_path / "run", tmp_path / "bundle")
    assert (
        next(iter(protoserve.load(tmp_path / "bundle").prototypes.values())).input == "… was rude"
    )
