"""The recipe `text` on a few rows, with the real encoder."""

import generated
import numpy as np
import pytest
import tickets
from cuda_operators import assert_cuda_implements
from hypothesis import given
from hypothesis import strategies as st
from javascript import assert_same_in_node
from sklearn.linear_model import LogisticRegression
from support import assert_adds_up, assert_one_line_error, cli

import protoserve
from protoserve_export import edit, export
from protoserve_training import train
from protoserve_training.run import read_run
from protoserve_training.words.logistic import Problem

FILLER = {"and", "the", "is", "my", "i", "it", "a", "to", "on", "for", "that", "me", "you", "am"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    train("text", generated.write_csv(folder / "tickets.csv", tickets.rows()), folder / "run")
    export(folder / "run", folder / "bundle")
    return folder


@pytest.fixture(scope="module")
def model(home):
    return protoserve.load(home / "bundle")


def marked(text, span):
    return text[span["start"] : span["end"]]


def test_every_row_is_learned_and_is_cross_validated_beside_a_logistic_head(model, home):
    figures = model.manifest.metrics["validation"]
    assert read_run(home / "run").linear
    assert sum(one["count"] for one in figures["classes"].values()) == 24
    assert len({one.references[0] for one in model.prototypes.values()}) == 24
    assert figures["baseline"]["name"] == "logistic regression on the untuned encoder"
    assert figures["accuracy"] >= figures["baseline"]["accuracy"] - 0.05


def test_no_filler_is_a_reason_or_a_likeness(model):
    for text, row in zip(
        tickets.UNSEEN, model.explain(list(tickets.UNSEEN)).to_dicts(), strict=True
    ):
        assert row["label"] == tickets.UNSEEN[text]
        assert marked(text, row["evidence"][0]["spans"][0]).lower() not in FILLER
        assert not any(f"“{word}”" in row["sentence"].lower() for word in FILLER)
    assert not {marked(p.input, p.spans[0]).lower() for p in model.prototypes.values()} & FILLER


def test_other_topics_are_unfamiliar_and_its_own_are_not(model):
    assert model.explain(tickets.OFF_TOPIC).unfamiliar.all()
    assert not model.explain(list(tickets.UNSEEN)).unfamiliar.any()


@given(st.text(st.characters(exclude_categories=["Cs"]), max_size=200), st.sampled_from("😡🧾👍"))
def test_any_text_adds_up_and_its_spans_lie_in_it(model, text, emoji):
    text = f"{text}{emoji}crash {text}"
    row, _ = model.explain([text, "it froze " * 40]).to_dicts()
    assert_adds_up(row)
    assert row["logits"] == pytest.approx(model.explain([text])[0].logits, abs=1e-3)
    spans = sorted((one["start"], one["end"]) for p in row["evidence"] for one in p["spans"])
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    assert edges == sorted(edges)


def test_a_long_text_weighs_no_less_than_its_parts(model):
    text = "The program crashed and I lost my work. "
    short, long = model.explain([text * 8, text * 200])
    assert long.logits["crash"] >= 0.8 * short.logits["crash"] > 0


def test_an_emoji_is_read_by_its_name_and_marked_as_itself(model):
    named, drawn, toned = model.explain(["𝒳 credit card now", "𝒳💳now", "𝒳💳🏽now"])
    assert drawn.label == named.label == "billing"
    assert (drawn.evidence[0].spans[0].start, drawn.evidence[0].spans[0].end) == (1, 2)
    assert toned.logits == pytest.approx(drawn.logits, abs=1e-4)


def test_javascript_gives_the_same_explanations(npm_app, home):
    texts = [
        *tickets.UNSEEN,
        "𝒳💳🏽now 🤷‍♀️ 🇳🇴 ❤️ crash😡😡",
        "🔑",
        "It froze 💥. I paid twice. " * 40,
    ]
    assert_same_in_node(npm_app, home / "bundle", texts)


def test_cuda_has_a_kernel_for_all_in_the_graph(home):
    assert_cuda_implements(home / "bundle/model.onnx")


def test_a_class_is_added_from_a_few_rows_and_erasing_it_restores_the_model(model, home, tmp_path):
    more = generated.write_csv(tmp_path / "a.csv", [(one, "export") for one in tickets.NEW_CLASS])
    done = cli("edit", home / "bundle", "--add", more, "--out", tmp_path / "new")
    assert "New classes: export." in done.stderr
    new, texts = protoserve.load(tmp_path / "new"), list(tickets.UNSEEN)
    found = new.explain(["Export the chart as an image", "Download my list as a file", *texts])
    assert found.labels.tolist() == ["export", "export", *tickets.UNSEEN.values()]
    assert not found.unfamiliar[0]
    assert_adds_up(found[0].to_dict())
    added = sorted(new.prototypes.keys() - model.prototypes.keys())
    with pytest.warns(protoserve.InputWarning, match="no prototype of export"):
        edit(tmp_path / "new", tmp_path / "back", remove=added)
    again = protoserve.load(tmp_path / "back").explain(texts).probabilities
    assert again[:, :3] == pytest.approx(model.explain(texts).probabilities, abs=0.03)


def test_a_label_of_one_row_is_taken_for_a_typing_error(home, tmp_path):
    more = generated.write_csv(tmp_path / "a.csv", [("I paid too much", "biling")])
    done = cli("edit", home / "bundle", "--add", more, "--out", tmp_path / "new")
    assert_one_line_error(done, 1, "'biling'", "at least 3 rows")


@pytest.mark.release
def test_int8_takes_a_new_class_too(home, tmp_path):
    export(home / "run", tmp_path / "small", quantize="int8")
    more = generated.write_csv(tmp_path / "a.csv", [(one, "export") for one in tickets.NEW_CLASS])
    assert edit(tmp_path / "small", tmp_path / "new", add=more)["not_learned"] == []


@pytest.mark.release
@pytest.mark.parametrize("head", ["auto", "voting"])
def test_training_goes_on_from_it_with_either_head(home, tmp_path, head):
    rows, settings = (tickets.NEW_CLASS, ["export"] * 6), {"model.head": head}
    figures = train("text", rows, tmp_path, start=home / "bundle", overrides=settings)
    assert read_run(tmp_path).linear == (head == "auto")
    assert figures["classes"]["export"]["recall"] > 0.8


@pytest.mark.release
def test_with_more_rows_both_heads_are_tried_and_the_better_is_kept(tmp_path):
    rng = np.random.default_rng(0)
    rows = [(text, label if rng.random() < 0.9 else "odd") for text, label in generated.texts(400)]
    data = generated.write_csv(tmp_path / "a.csv", rows)
    encoder = f"model.encoder={generated.shallow_encoder(tmp_path / 'encoder')}"
    said = cli("train", "text", "--data", data, "--out", tmp_path / "run", "--set", encoder).stderr
    linear, voting = (float(said.split(f"{name} head ")[-1][:5]) for name in ("linear", "voting"))
    assert read_run(tmp_path / "run").linear == (linear >= voting)


@pytest.mark.release
def test_tags_are_learned_from_few_rows(tmp_path):
    billing, crash, other = tickets.TICKETS.values()
    both = [(f"{a}. {b}", ["billing", "crash"]) for a, b in zip(billing, crash, strict=True)]
    single = [(text, [tag]) for tag in ("billing", "crash") for text in tickets.TICKETS[tag]]
    rows = [*both, *single, *((text, []) for text in other)]
    train("text", tuple(zip(*rows, strict=True)), tmp_path / "run")
    export(tmp_path / "run", tmp_path / "bundle")
    texts = ["You charged me too much, and the app crashes", "I need a new password"]
    found = protoserve.load(tmp_path / "bundle").explain(texts)
    assert (found.tags, found.unfamiliar.any()) == ([["billing", "crash"], []], False)
    prototypes = protoserve.load(tmp_path / "bundle").prototypes
    untagged = next(name for name, one in prototypes.items() if not one.label)
    edit(tmp_path / "bundle", tmp_path / "fewer", remove=[untagged])
    assert protoserve.load(tmp_path / "fewer").prototypes.keys() == prototypes.keys() - {untagged}


def test_the_head_is_scikit_learns_and_is_a_sum_over_its_rows():
    rng = np.random.default_rng(0)
    vectors, labels = rng.normal(size=(60, 8)), np.arange(60) % 3
    head = Problem(vectors, np.eye(3)[labels], tagged=False, class_weight_power=0).fit(10)
    peer = LogisticRegression(C=10, fit_intercept=False, tol=1e-9)
    peer.fit(np.pad(vectors, ((0, 0), (0, 1)), constant_values=0.3), labels)
    assert head.weights == pytest.approx(peer.coef_.T[:-1], abs=1e-4)
    assert vectors.T @ head.by_row == pytest.approx(head.weights, abs=1e-3)
