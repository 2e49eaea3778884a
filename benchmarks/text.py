"""The text recipes: accuracy, calibration, the unfamiliar, and how good their explanations are.

    python benchmarks/text.py --data DATA [--work runs/text] [--seeds 0 1 2] [ROW...]

Each row's figures are kept in the work folder, under a digest of its recipe.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from caching import kept_at
from paper_data import task_files
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import protoserve
from protoserve.tables.files import Columns
from protoserve_export import export
from protoserve_training import evaluate, train
from protoserve_training.evaluation import faithfulness
from protoserve_training.models.encoder import pretrained
from protoserve_training.recipe import load_recipe

MINILM, JUDGE = "sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"
_MOST_TESTED = 400  # rows, for deletion and for relevance
_PAPER = {"training.encoder_learning_rate": 1e-4}
TEACHER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_WORDS: dict[str, dict[str, Any]] = {
    **{task: {} for task in ("tweets", "anger", "sst2", "clinc", "hotel", "hotel-2000", "imdb")},
    "cebab": {"data.columns.tag_separator": ";", "data.columns.group": "review"},
}
ROWS: dict[str, tuple[str, str, dict[str, Any]]] = {
    **{task: (task, "text", own) for task, own in _WORDS.items()},
    **{f"{task}-twin": (task, "text", own | {"twin": True}) for task, own in _WORDS.items()},
    "teacher": ("sst2", "text", {"data.teacher": TEACHER}),
    **{f"{task}-phrases": (task, "text-phrases", {}) for task in _WORDS if task != "cebab"},
    **{f"{task}-gaprotonet": (task, "text-gaprotonet", _PAPER) for task in ("hotel", "tweets")},
    **{f"{task}-sesm": (task, "text-sesm", {}) for task in ("hotel", "tweets", "yelp")},
}


def _gibberish(count: int = 200) -> list[str]:
    rng, letters = np.random.default_rng(0), list("abcdefghijklmnopqrstuvwxyz")
    words = ["".join(rng.choice(letters, rng.integers(3, 9))) for _ in range(5 * count)]
    return [" ".join(words[i::count]) for i in range(count)]


def _strangers(model: protoserve.Model, known: np.ndarray, data: Path) -> dict[str, float]:
    path = data / "clinc150" / "out-of-scope-test.csv"
    results = model.explain(model.manifest.read(path, Columns(), labelled=False).inputs)
    truth = np.repeat([1, 0], [len(known), len(results)])
    return {
        "AUROC": roc_auc_score(truth, np.concatenate([known, results.familiarity])),
        "caught at 5 %": np.mean(results.familiarity < np.quantile(known, 0.05)),
        "caught as shipped": results.unfamiliar.mean(),
    }


def _tf_idf(model: protoserve.Model, files: dict[str, Path]) -> float:
    seen, unseen = (
        model.manifest.read(files[n], Columns(), labelled=True) for n in ("train", "test")
    )
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    peer = make_pipeline(words, LogisticRegressionCV(Cs=[1, 10, 100, 1000], cv=3))
    return float(peer.fit(seen.inputs, seen.labels).score(unseen.inputs, unseen.labels))


def _figures(row: str, bundle: Path, files: dict[str, Path], data: Path) -> dict[str, Any]:
    model, found = protoserve.load(bundle), evaluate(bundle, files["test"], faithfulness=False)
    figures = {"accuracy": found["accuracy"], "calibration error": found["calibration"]["error"]}
    if not model.prototypes:
        return figures
    texts = model.manifest.read(files["test"], Columns(), labelled=True).inputs
    results = model.explain(texts, top=1)
    faithful = faithfulness.measure(model, results[:_MOST_TESTED])
    figures["false alarms"] = results.unfamiliar.mean()
    figures["gibberish caught"] = model.explain(_gibberish()).unfamiliar.mean()
    figures["most led by one"] = max(faithful["prototypes"]["led_by_one"].values())
    if "comprehensiveness" in faithful:
        figures["top three deleted"] = faithful["comprehensiveness"]["all"]
        figures["random ones deleted"] = faithful["comprehensiveness_of_random_spans"]["all"]
    if row.startswith("clinc"):
        figures |= _strangers(model, results.familiarity, data)
    if row in ("hotel-2000", "hotel-20"):
        figures["TF-IDF"] = _tf_idf(model, files)
    if row in ("hotel", "hotel-frozen"):
        leads = [one["evidence"][0] for one in results.to_dicts()]
        figures["pairs"] = [
            [
                *model.manifest.input.excerpts(text, lead["spans"]),
                model.prototypes[lead["prototypes"][0]["id"]].input,
            ]
            for text, lead in zip(texts[:_MOST_TESTED], leads, strict=False)
        ]
    return figures


@torch.no_grad()
def relevance(pairs: list[list[str]]) -> float:
    """The mean cosine of each leading phrase and its nearest prototype, by another encoder."""
    tokenizer, judge = pretrained("AutoTokenizer", JUDGE), pretrained("AutoModel", JUDGE)
    cosines = []
    for pair in pairs:
        tokens = tokenizer(pair, padding=True, return_tensors="pt")
        vectors = (judge(**tokens)[0] * tokens["attention_mask"][..., None]).sum(dim=1)
        cosines.append(float(torch.cosine_similarity(*vectors, dim=0)))
    return float(np.mean(cosines))


def trained_on(
    row: str, seed: int, data: Path, work: Path, encoder: str
) -> tuple[Path, dict[str, Path]]:
    """The run, whose bundle lies beside it, and the task's files."""
    task, recipe, overrides = ROWS[row]
    overrides, files = overrides | {"training.seed": seed}, task_files(task, data, work)
    run = kept_at(work, f"{row}-{seed}", load_recipe(recipe, overrides))
    if not run.with_suffix(".bundle").exists():
        began = time.perf_counter()
        overrides |= {} if "sesm" in recipe else {"model.encoder": encoder}
        train(recipe, files["train"], run, validation=files.get("validation"), overrides=overrides)
        export(run, run.with_suffix(".bundle"))
        print(f"{row}: {time.perf_counter() - began:.0f} s to a bundle", flush=True)
    return run, files


def measure(row: str, seed: int, options: argparse.Namespace) -> dict[str, Any]:
    run, files = trained_on(row, seed, options.data, options.work, options.encoder)
    if not (result := run.with_suffix(".json")).exists():
        figures = _figures(row, run.with_suffix(".bundle"), files, options.data)
        result.write_text(json.dumps(figures))
    figures = json.loads(result.read_text())
    if "pairs" in figures and options.judge:
        figures["relevance"] = relevance(figures.pop("pairs"))
        result.write_text(json.dumps(figures))
    return {name: value for name, value in figures.items() if name != "pairs"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs/text"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--encoder", default=MINILM, help="a folder with MiniLM, to work offline")
    parser.add_argument("--judge", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    for row in options.rows:
        runs = [measure(row, seed, options) for seed in options.seeds]
        columns = {name: [run[name] for run in runs] for name in runs[0]}
        cells = (f"{k} {np.mean(v):.3f} ({min(v):.3f}–{max(v):.3f})" for k, v in columns.items())
        print(f"{row}, seeds {options.seeds}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
