import generated
import numpy as np
import pytest
from support import FIXTURES, cli

from protoserve_training import evaluate
from protoserve_training.ecg.records import SETS
from protoserve_training.evaluation.ec57 import match
from protoserve_training.evaluation.faithfulness import aopc, fall, random_spans
from protoserve_training.evaluation.scores import calibration, classification


def test_beats_match_one_to_one_within_the_window():
    assert match(np.array([100, 500, 900]), np.array([60, 110, 555, 954]), 54).tolist() == [
        -1,
        0,
        -1,
        2,
    ]
    assert match(np.array([], int), np.array([5]), 54).tolist() == [-1]


def test_macro_figures_agree_with_scikit_learn():
    from sklearn.metrics import precision_recall_fscore_support

    truth, called = np.random.default_rng(0).integers(3, size=(2, 200))
    figures = classification(truth, called, list("abc"))
    theirs = precision_recall_fscore_support(truth, called, average="macro")[:3]
    assert [figures[f"macro_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(
        theirs
    )


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    assert calibration(np.tile([0.9, 0.1], (10, 1)), np.array([0] * 6 + [1] * 4))[
        "error"
    ] == pytest.approx(0.3)


def test_aopc_follows_the_papers_equation(sesm):
    results = sesm.explain(["the food was awful"])
    logits, parts = results.logits[0], results.contributions[0]

    def sure(values):
        return np.exp(values[logits.argmax()]) / np.exp(values).sum()

    by_hand = sure(logits) - (sure(logits - parts[2]) + sure(logits - parts[2] - parts[0])) / 2
    assert aopc(results, np.array([[2, 0, 1]]))[0] == pytest.approx(by_hand, abs=1e-6)


def test_deleting_the_input_runs_the_whole_model_again(sesm):
    results = sesm.explain(["the food was awful", "the food was unheardof"])
    before, after = results.probabilities[:, results.logits[0].argmax()]
    assert fall(sesm, results[:1], np.array([[False, False, False, True]]))[0] == pytest.approx(
        before - after, abs=1e-5
    )


def test_random_spans_keep_their_size_and_stay_inside():
    chosen, lengths = np.array([[1, 1, 0, 0, 0, 0]] * 50, bool), np.full(50, 4)
    moved = random_spans(chosen, lengths, np.random.default_rng(0))
    assert (moved[:, :4].sum(axis=1) == 2).all()
    assert not moved[:, 4:].any()
    assert len(np.unique(moved, axis=0)) == 4


@pytest.mark.parametrize(
    ("name", "kind"), [("sesm", "text"), ("gaprotonet", "text"), ("series", "series")]
)
def test_evaluate_prints_accuracy_and_faithfulness_for_any_bundle(tmp_path, name, kind):
    done = cli(
        "evaluate", FIXTURES / name / "bundle", "--data", generated.write_data(kind, tmp_path)[0]
    )
    for words in ("macro precision", "aopc in random order", "Distinct prototypes", "Same label"):
        assert words in done.stdout, done.stderr


@pytest.mark.release
def test_the_shipped_model_gives_the_figures_on_its_card(data, ecg):
    figures, card = evaluate("ecg", data / "mitdb"), ecg.manifest.metrics["test"]
    assert figures["records"] == SETS["DS2"]
    for label in "NSV":
        assert figures["classes"][label]["f1"] == pytest.approx(
            card["classes"][label]["f1"], abs=0.003
        )
    assert figures["classes"]["V"]["f1"] >= 0.965
    assert figures["classes"]["S"]["f1"] >= 0.785
    assert min(figures["detection"].values()) >= 0.998
    assert min(figures["faithfulness"]["head_use"]) > 0


def test_the_shipped_bundle_is_small_and_holds_averages_of_several_training_patients(ecg):
    assert sum(path.stat().st_size for path in ecg.bundle.path.rglob("*.*")) < 5_000_000
    for slot in ecg.manifest.slots:
        prototypes = [ecg.prototypes[name] for name in slot.prototypes]
        assert len(prototypes) == 10
        assert all(prototype.averaged for prototype in prototypes)
        assert len({prototype.references[0][:3] for prototype in prototypes}) >= 3
        assert {name[:3] for p in prototypes for name in p.references} <= {
            *SETS["DS1"],
            *SETS["paced-train"],
            *SETS["svdb-train"],
        }
