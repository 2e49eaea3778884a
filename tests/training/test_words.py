import json

import generated
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from cuda_operators import assert_cuda_implements
from hypothesis import given
from hypothesis import strategies as st
from support import assert_adds_up, assert_one_line_error, cli

import protoserve
from protoserve.errors import InputError
from protoserve.results.word_pieces import words_of
from protoserve_export import edit, export
from protoserve_training import evaluate, train
from protoserve_training.opening import open_start
from protoserve_training.words.tuning import spread

HOT = ["boiling", "scorching"]
TEXTS, LABELS = zip(*generated.reviews(60, seed=7), strict=True)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    generated.shallow_encoder(folder / "encoder")
    generated.write_csv(folder / "held.csv", generated.reviews(60, seed=5))
    trained(folder, folder, generated.write_csv(folder / "reviews.csv", generated.reviews()))
    return folder


def trained(home, folder, data, overrides=(), **options):
    settings = {"model.encoder": str(home / "encoder"), "model.head": "voting"} | dict(overrides)
    train("text", data, folder / "run", overrides=settings, **options)
    export(folder / "run", folder / "bundle")
    return protoserve.load(folder / "bundle")


@pytest.fixture(scope="module")
def model(home):
    return protoserve.load(home / "bundle")


def marked(text, span):
    return text[span["start"] : span["end"]]


def test_the_leading_piece_is_the_telling_word_and_is_like_a_real_one(model):
    results, named = model.explain(TEXTS), 0
    assert np.mean(results.labels == LABELS) > 0.95
    for text, row in zip(TEXTS, results.to_dicts(), strict=True):
        assert_adds_up(row)
        lead = row["evidence"][0]
        words = marked(text, lead["spans"][0]).split()
        assert len(words) <= 3
        named += bool(set(words) & {*generated.GOOD, *generated.BAD})
        example = model.prototypes[lead["prototypes"][0]["id"]]
        assert any(example.input.strip("…") in real for real, _ in generated.reviews())
        assert f", like “{marked(example.input, example.spans[0])}”" in row["sentence"]
    assert named >= 57


@given(st.text(st.characters(exclude_categories=["Cs"]), max_size=300), st.integers(0, 3))
def test_any_text_adds_up_whatever_it_is_batched_with(model, text, top):
    text = f"{text} rude {text}"
    row, _ = model.explain([text, TEXTS[0] * 9], top=top).to_dicts()
    assert_adds_up(row)
    assert row["logits"] == pytest.approx(model.explain([text])[0].logits, abs=1e-3)
    spans = sorted((one["start"], one["end"]) for p in row["evidence"] for one in p["spans"])
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    assert edges == sorted(edges)


def test_a_long_text_is_read_to_its_end(model):
    text = "we was here today. " * 2000 + "rude"
    answer = model.explain([text])[0]
    assert not answer.truncated
    assert any(piece.spans[0].end == len(text) for piece in answer.evidence)


def test_a_word_with_no_near_prototype_abstains(model):
    apart = model.network.cut([*TEXTS, "zebra quartz"]).apart()
    words = words_of(model.network.run(apart.each), apart)
    closest = words.similarities[:, 0]
    distant = closest < np.quantile(closest[words.weights > 1], 0.01) - 0.2
    assert distant.any()
    assert not words.contributions[distant].any()


def test_digits_and_gibberish_are_unfamiliar(model):
    assert model.explain(["12345 67890", "xqz wvk jjh"]).unfamiliar.all()
    assert model.explain(TEXTS).unfamiliar.mean() < 0.2


def test_edits_remove_erase_and_teach(model, home, tmp_path):
    mistake = "the room was great today"
    examples = generated.write_csv(tmp_path / "add.csv", [(mistake, "bad")])
    secret = next(
        text for text, _ in generated.reviews() if model.prototypes["p1"].input.strip("…") in text
    )
    report = edit(home / "bundle", tmp_path / "new", remove=["p0"], erase=[secret], add=examples)
    new = protoserve.load(tmp_path / "new")
    assert {"p0", "p1"} <= set(report["removed"])
    assert not {"p0", "p1"} & new.prototypes.keys()
    answer = new.explain([mistake])[0]
    assert (model.explain([mistake])[0].label, answer.label) == ("good", "bad")
    assert answer.evidence[0].prototypes[0].id in report["added"]
    assert_adds_up(answer.to_dict())


def test_examples_may_replace_every_prototype(model, home, tmp_path):
    whole = {one.input: one for one in model.prototypes.values() if "…" not in one.input}
    by_label = ([one for one in whole.values() if one.label == label] for label in model.labels)
    last = [one for own in by_label for one in own[:3]]
    texts, others = [one.input for one in last], set(model.prototypes) - {one.id for one in last}
    examples = generated.write_csv(tmp_path / "add.csv", [(one.input, one.label) for one in last])
    edit(home / "bundle", tmp_path / "few", remove=sorted(others))
    report = edit(tmp_path / "few", tmp_path / "new", add=examples)
    new = protoserve.load(tmp_path / "new")
    assert set(new.prototypes) == set(report["added"])
    assert np.isfinite(new.explain(texts).logits).all()


def test_a_new_class_is_added_after_a_threshold_was_set(model, home, tmp_path):
    edit(home / "bundle", tmp_path / "strict", recall={"bad": 0.9}, data=home / "held.csv")
    rows = [(f"the {word} was {how}", "hot") for word in ("room", "food") for how in HOT]
    more = generated.write_csv(tmp_path / "hot.csv", rows)
    assert edit(tmp_path / "strict", tmp_path / "new", add=more)["new_classes"] == ["hot"]
    new, before = protoserve.load(tmp_path / "new"), protoserve.load(tmp_path / "strict")
    answer = new.explain(["it was boiling today"])[0]
    assert answer.label == "hot"
    assert_adds_up(answer.to_dict())
    assert np.mean(new.explain(TEXTS).labels == before.explain(TEXTS).labels) > 0.95
    assert open_start(tmp_path / "new").run.labels == ["bad", "good", "hot"]


def test_a_threshold_gives_the_wanted_recall(home, tmp_path):
    options = ["--recall", "bad=0.5", "--data", home / "held.csv", "--out", tmp_path / "strict"]
    assert "bad: recall 50.0%" in cli("edit", home / "bundle", *options).stderr
    assert evaluate(tmp_path / "strict", home / "held.csv")["classes"]["bad"]["recall"] == 0.5
    assert_adds_up(protoserve.load(tmp_path / "strict").explain(TEXTS)[0].to_dict())


@pytest.mark.release
def test_training_goes_on_from_an_edited_bundle(home, tmp_path):
    edit(home / "bundle", tmp_path / "strict", recall={"bad": 0.5}, data=home / "held.csv")
    rows = [
        *generated.reviews(40),
        *[(f"café café {word}", "thirsty") for word in generated.FILLER],
    ]
    new = trained(home, tmp_path, tuple(zip(*rows, strict=True)), start=tmp_path / "strict")
    assert new.explain(["café café café", "the staff was rude"]).labels.tolist() == [
        "thirsty",
        "bad",
    ]
    short = new.explain(["rude"], top_classes=2)[0]
    assert len(short.logits) == len(short.evidence[0].contribution) == 2
    assert_adds_up(short.to_dict())


def test_only_words_with_weight_have_links_and_a_text_may_have_none(model):
    windows = model.network.cut([*TEXTS, "the"]).apart().each
    outputs = model.network.call(windows.feed())
    weighty = outputs.weights > 0
    assert 0 < weighty.sum() < weighty.size
    assert (outputs.similarities[weighty][:, 0] > 0).all()
    assert not outputs.similarities[~weighty].any()
    wordless = windows.take(np.array([0])).feed()
    wordless["words"][:] = -1
    assert model.network.call(wordless).logits[0] == pytest.approx(model.explain(["a"]).bias)


def test_cuda_has_a_kernel_for_all_in_the_graph(model):
    assert_cuda_implements(model.bundle.path / "model.onnx")


def test_onnx_runtime_fuses_the_encoders_gelus(model, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    path = model.bundle.path / "model.onnx"
    onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    stored, fused = (
        {node.op_type for node in onnx.load(one).graph.node}
        for one in (path, tmp_path / "fused.onnx")
    )
    assert "Erf" in stored - fused


def test_int8_gives_the_same_labels_and_can_be_edited(model, home, tmp_path):
    export(home / "run", tmp_path / "small", quantize="int8")
    assert np.mean(protoserve.load(tmp_path / "small").explain(TEXTS).labels == LABELS) > 0.95
    more = generated.write_csv(tmp_path / "more.csv", [("the lift was broken", "bad")])
    report = edit(tmp_path / "small", tmp_path / "edited", erase=["rude"], add=more)
    edited = protoserve.load(tmp_path / "edited")
    assert (bool(report["removed"]), report["not_learned"]) == (True, [])
    assert not any("rude" in one.input for one in edited.prototypes.values())
    done = cli("build", tmp_path / "small", "--cuda")
    assert_one_line_error(done, 2, "int8", "--precision fp16")


def tagged(count, seed):
    for text, label in generated.texts(count, seed):
        yield text, [*[label] * (label == "bad"), *["drink"] * ("café" in text)]


def test_tags_have_their_own_probability_and_evidence(home, tmp_path):
    lines = (json.dumps({"text": text, "tags": tags}) + "\n" for text, tags in tagged(300, 0))
    (tmp_path / "lists.jsonl").write_text("".join(lines))
    model = trained(home, tmp_path, tmp_path / "lists.jsonl")
    text = "the café here was very rude"
    both, none = model.explain([text, "the food was great"])
    assert (both.tags, none.tags) == (["bad", "drink"], [])
    assert none.sentence.startswith("No tag.")
    assert_adds_up(both.to_dict())
    for tag, word in (("bad", "rude"), ("drink", "café")):
        piece = next(one for one in both.evidence if one.tag == tag)
        assert word in marked(text, piece.spans[0].model_dump())
        assert f"Sum: {tag}" in both.to_svg()
    joined = [(text, ";".join(tags)) for text, tags in tagged(80, 1)]
    held = generated.write_csv(tmp_path / "joined.csv", joined)
    scored = cli("score", held, "--model", tmp_path / "bundle", "-o", tmp_path / "out.csv")
    assert "bad;drink" in (tmp_path / "out.csv").read_text(), scored.stderr
    figures = evaluate(tmp_path / "bundle", tuple(zip(*tagged(80, 1), strict=True)))
    assert figures["micro_f1"] > 0.95
    wish = {"recall": {"drink": 0.5}, "data": tmp_path / "lists.jsonl"}
    found = edit(tmp_path / "bundle", tmp_path / "strict", **wish)["recall"]["drink"]
    assert 0.5 <= found["recall"] < 0.6


@pytest.mark.release
def test_joined_labels_need_their_separator(home, tmp_path):
    rows = [(text, ";".join(tags) or "none") for text, tags in tagged(80, 0)]
    data = generated.write_csv(tmp_path / "a.csv", rows)
    with pytest.raises(InputError, match="--tag-separator ';'"):
        train("text", data, tmp_path / "run")
    model = trained(home, tmp_path, data, {"data.columns.tag_separator": ";"})
    assert model.labels == ["bad", "drink", "none"]
    options = ["--data", data, "--tag-separator", ";", "--out", tmp_path / "other"]
    assert_one_line_error(cli("train", "text-sesm", *options), 2, "`text`")


@pytest.mark.release
def test_a_teacher_labels_the_texts_and_the_card_says_so(home, tmp_path):
    generated.tiny_classifier(generated.tiny_encoder(tmp_path / "tiny"), tmp_path / "teacher")
    (tmp_path / "a.txt").write_text("\n".join(text for text, _ in generated.reviews()))
    model = trained(home, tmp_path, tmp_path / "a.txt", {"data.teacher": str(tmp_path / "teacher")})
    assert np.mean(model.explain(TEXTS).labels == np.char.upper(LABELS)) > 0.9
    assert "model-labelled, by teacher. So these figures say how often" in model.bundle.card
    assert str(tmp_path) not in (tmp_path / "bundle/manifest.json").read_text()


def test_silencing_every_word_does_not_pay_and_long_texts_may_spread_their_weight():
    def cost(weights):
        return float(spread(torch.tensor(weights), torch.zeros(len(weights), dtype=torch.long)))

    assert cost([1.0] + [0.0] * 19) < 0.01
    assert cost([0.0] * 20) == pytest.approx(cost([1.0] * 20)) == pytest.approx(np.log(20))
    assert cost([1.0] * 400) < cost([1.0] * 20) / 3
