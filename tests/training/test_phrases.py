import json
import shutil

import generated
import numpy as np
import onnxruntime
import pytest
from support import FIXTURES, assert_adds_up, assert_one_line_error, cli, slow

import protoserve
from protoserve.errors import UsageError
from protoserve_export import edit, export
from protoserve_training import evaluate, train
from protoserve_training.opening import load_run

SECRET = "staff today here was lovely very very café"
MISTAKE = "the room was great today"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phrases")
    rows = [*generated.reviews(), (f"the food was tasty. {SECRET}", "good")]
    data = generated.write_csv(folder / "reviews.csv", rows)
    held = generated.write_csv(folder / "held.csv", generated.reviews(60, seed=5))
    settings = generated.small_phrases(generated.tiny_encoder(folder / "tiny"))
    train("text-phrases", data, folder / "run", validation=held, overrides=settings)
    export(folder / "run", folder / "bundle")
    return folder


@pytest.fixture(scope="module")
def model(home):
    return protoserve.load(home / "bundle")


def test_it_learns_and_each_phrase_is_one_piece_of_evidence(model):
    texts, labels = zip(*generated.reviews(60, seed=7), strict=True)
    results = model.explain(texts)
    assert np.mean(results.labels == labels) > 0.9
    for text, row in zip(texts, results.to_dicts(), strict=True):
        assert_adds_up(row)
        spans = sorted((s["start"], s["end"]) for one in row["evidence"] for s in one["spans"])
        assert " ".join(text[start:end] for start, end in spans) == text
        like = [model.prototypes[near["id"]] for near in row["evidence"][0]["prototypes"]]
        named = next(one for one in like if one.label == row["label"])
        assert f"which is like “{named.input}”" in row["sentence"]


def test_a_footer_that_gives_the_class_away_gets_no_strong_vote(home, tmp_path):
    footer = "great great lovely."
    rows = [(f"{text} {footer}" if y == "good" else text, y) for text, y in generated.reviews()]
    data = generated.write_csv(tmp_path / "reviews.csv", rows)
    train("text-phrases", data, tmp_path / "run", overrides=generated.small_phrases(home / "tiny"))
    _, outcome, network = load_run(tmp_path / "run")
    place = [one.input for one in outcome.catalogue.prototypes].index(footer)
    assert 0 < network.strengths[place] <= network.strengths.median()


def test_a_phrase_gives_the_same_evidence_beside_any_other(model):
    phrase = "the staff was rude."
    (alone,) = model.explain([phrase])[0].evidence
    for before in (1, 3, 40):
        text = "we was here very lovely today. " * before + phrase
        among = next(one for one in model.explain([text])[0].evidence if one.head == before)
        assert [near.id for near in among.prototypes] == [near.id for near in alone.prototypes]
        scaled = {name: value / (before + 1) ** 0.5 for name, value in alone.contribution.items()}
        assert among.contribution == pytest.approx(scaled, abs=1e-4)


def test_the_graph_reads_no_phrase_with_another_and_only_links_vote(model, home):
    session = onnxruntime.InferenceSession(home / "bundle" / "model.onnx")
    names = ["contributions", "nearest"]
    cut = model.network.cut
    alone = session.run(names, cut(["the staff was rude."]).feed())
    votes, nearest = session.run(names, cut(["the staff was rude. we was here and tasty."]).feed())
    assert votes[:1] == pytest.approx(alone[0], abs=1e-4)
    for vote, links in zip(votes[:, 0], nearest[:, 0], strict=True):
        linked = {model.bundle.catalogue.prototypes[place].label for place in links}
        assert {model.labels[i] for i in np.flatnonzero(vote)} == linked


def test_a_long_document_is_read_to_its_end_up_to_the_limit(model):
    filler = "we was here today. "
    long, too_long = model.explain([filler * 1999 + "awful awful.", filler * 2001])
    assert (long.truncated, too_long.truncated) == (False, True)
    assert max(one.spans[0].end for one in long.evidence) == len(filler) * 1999 + 12
    assert_adds_up(long.to_dict())
    assert len(long.to_svg()) < 300_000


def test_the_threshold_is_that_of_the_validation_data(model, home):
    figures = evaluate(home / "bundle", home / "held.csv")
    assert 0 < figures["handed_over"]["unfamiliar"]["share"] <= 0.05
    assert figures["handed_over"]["least_sure"]["0%"] == figures["accuracy"]
    deleted = figures["faithfulness"]
    assert deleted["comprehensiveness"]["all"] > 0
    results = model.explain([text for text, _ in generated.reviews(60, seed=5)])
    strange = results[int(results.familiarity.argmin())]
    assert strange.unfamiliar
    assert "like nothing in the training data" in strange.sentence
    assert "Unfamiliar" in strange.to_svg()


def test_format_1_gives_null(sesm):
    (row,) = sesm.explain(["great food"]).to_dicts()
    assert (row["familiarity"], row["unfamiliar"]) == (None, None)


def test_an_added_example_gets_its_label(model, home, tmp_path):
    assert model.explain([MISTAKE])[0].label == "good"
    examples = generated.write_csv(tmp_path / "more.csv", [(MISTAKE, "bad")])
    done = cli("edit", home / "bundle", "--add", examples, "--data", examples, "-o", tmp_path / "b")
    assert "1 of 1 answers changed" in done.stdout, done.stderr
    taught = protoserve.load(tmp_path / "b")
    assert taught.explain([MISTAKE])[0].label == "bad"
    assert taught.version != model.version
    assert f"Edited from version {model.version}" in taught.bundle.card


def test_a_removed_prototype_is_never_linked_again(model, home, tmp_path):
    texts = [text for text, _ in generated.reviews(40, seed=3)]
    gone = model.explain(texts)[0].evidence[0].prototypes[0].id
    assert edit(home / "bundle", tmp_path / "b", remove=[gone])["removed"] == [gone]
    rows = protoserve.load(tmp_path / "b").explain(texts).to_dicts()
    assert f'"{gone}"' not in json.dumps(rows)
    assert_adds_up(rows[0])


def test_an_erased_text_and_its_vector_are_in_no_file(model, home, tmp_path):
    place = next(i for i, one in enumerate(model.prototypes.values()) if one.input == SECRET)
    feed = model.network.cut([SECRET]).feed()
    vector = model.network.session.run(["prototypes"], feed)[0][place].tobytes()

    def content(bundle):
        return b"".join(path.read_bytes() for path in bundle.iterdir())

    assert SECRET.encode() in content(home / "bundle")
    assert vector in content(home / "bundle")
    edit(home / "bundle", tmp_path / "b", erase=[f"The food was tasty.  {SECRET.upper()}"])
    assert SECRET.encode() not in content(tmp_path / "b")
    assert vector not in content(tmp_path / "b")


@pytest.mark.parametrize("family", ["sesm", slow("gaprotonet")])
def test_the_papers_models_lose_a_prototype_too(family, tmp_path):
    with pytest.raises(UsageError, match="Export its run again"):
        edit(FIXTURES / family / "bundle", tmp_path / "b", remove=["p0"])
    export(FIXTURES / family / "run", tmp_path / "a")
    texts = [text for text, _ in generated.texts(20)]
    before = protoserve.load(tmp_path / "a").explain(texts)
    gone = before[0].evidence[0].prototypes[0].id
    edit(tmp_path / "a", tmp_path / "b", remove=[gone])
    after = protoserve.load(tmp_path / "b").explain(texts)
    assert f'"{gone}"' not in json.dumps(after.to_dicts())
    assert after.labels.tolist() == before.labels.tolist()
    assert_adds_up(after.to_dicts()[0])


def test_edit_refuses_what_would_harm(home, tmp_path):
    bundle = shutil.copytree(home / "bundle", tmp_path / "a")
    assert_one_line_error(cli("edit", bundle, "--remove", "p0", "-o", bundle), 2, "another --out")
    with pytest.raises(UsageError, match="no prototype 'x'"):
        edit(bundle, tmp_path / "b", remove=["x"])
    with pytest.raises(UsageError, match="at least 5"):
        edit(bundle, tmp_path / "b", remove=list(protoserve.load(bundle).prototypes))
    assert not (tmp_path / "b").exists()


def test_inspect_searches_and_lists_the_most_used_first(model, home):
    lines = cli("inspect", home / "bundle", "--search", "AWFUL bad").stdout.splitlines()
    listed = [line.split() for line in lines if " bad " in line]
    assert listed
    assert all("awful" in " ".join(words) for words in listed)
    uses = [int(words[3]) for words in listed]
    assert uses == sorted(uses, reverse=True)


def test_training_goes_on_from_a_bundle_with_a_new_class_and_forgets_nothing(home, tmp_path):
    rows = [(f"{'café ' * n}{word} café", "coffee") for n in (2, 3, 4) for word in generated.FILLER]
    data = generated.write_csv(tmp_path / "new.csv", rows)
    frozen = {"model.frozen_layers": "all"}
    for name in ("bundle", "run"):
        train("text-phrases", data, tmp_path / name, start=home / name, overrides=frozen)
    weights = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("bundle", "run")]
    assert weights[0] == weights[1]
    export(tmp_path / "run", tmp_path / "b")
    texts, labels = zip(*generated.reviews(60, seed=7), ("café café café", "coffee"), strict=True)
    found = protoserve.load(tmp_path / "b").explain(texts).labels
    assert found[-1] == "coffee"
    assert np.mean(found == labels) > 0.85


@pytest.mark.release
def test_gibberish_is_unfamiliar_though_the_encoder_puts_it_near_real_texts(tmp_path):
    rows = [
        (f"{text} #{label}day" * (1 + i % 2), label)
        for i, (text, label) in enumerate(generated.texts())
    ]
    path = generated.write_csv(tmp_path / "posts.csv", rows)
    train("text-phrases", path, tmp_path / "run", overrides={"model.frozen_layers": "all"})
    export(tmp_path / "run", tmp_path / "bundle")
    model = protoserve.load(tmp_path / "bundle")
    texts = ["xqzv blorft wkjh qpwoe", "the food was lovely"]
    plainness = model.manifest.input.plainness(model.network.cut(texts))
    assert plainness[0] < 0.5 < plainness[1] == 1
    assert model.explain(texts).unfamiliar[0]
