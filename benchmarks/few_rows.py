"""The recipe `text` on a few examples of each class, beside a logistic head on the same encoder.

    python benchmarks/few_rows.py --data DATA [--draws 5] [--development] [ROW...]

`--development` scores the validation files, and publishes nothing.
"""

import argparse
import json
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from paper_data import task_files
from published import kept_at, of_recipe, publish, this_command
from sklearn.linear_model import LogisticRegression
from text import MINILM
from word_deletion import deletion

import protoserve
from protoserve_export import edit, export
from protoserve_training import train
from protoserve_training.evaluation.sentence_vectors import SentenceEncoder
from protoserve_training.loop import console
from protoserve_training.recipe import load_recipe

_BANKING = """account_blocked balance bill_balance bill_due freeze_account interest_rate min_payment
order_checks pay_bill pin_change report_fraud routing spending_history transactions transfer"""
_OWN_FLAGGED = 0.07
Figures = dict[str, float]


class Draw:
    """One random choice of classes and examples."""

    def __init__(self, task: str, seed: int, options: argparse.Namespace, folder: Path) -> None:
        files = task_files(task, options.data, options.work)
        self.train = pd.read_csv(files["train"], dtype=str)
        self.test = pd.read_csv(files["validation" if options.development else "test"], dtype=str)
        self.seed, self.rng, self.folder = seed, np.random.default_rng(seed), folder

    def examples(self, classes: list[str], count: int) -> pd.DataFrame:
        own = self.train[self.train.label.isin(classes)]
        return own.groupby("label").sample(count, random_state=self.seed)

    def trained(self, rows: pd.DataFrame, **overrides: str) -> protoserve.Model:
        train("text", rows, self.folder / "run", overrides=overrides)
        export(self.folder / "run", self.folder / "bundle")
        return protoserve.load(self.folder / "bundle", threads=1)


def _head_answers(rows: pd.DataFrame, texts: pd.Series) -> np.ndarray:
    seen, unseen = map(SentenceEncoder(MINILM), (list(rows.text), list(texts)))
    return LogisticRegression(C=100, max_iter=1000).fit(seen, list(rows.label)).predict(unseen)


def _beside_the_head(draw: Draw, rows: pd.DataFrame, model: protoserve.Model) -> Figures:
    is_own = draw.test.label.isin(model.labels).to_numpy()
    own, results = draw.test[is_own], model.explain(draw.test.text)
    figures = {
        "accuracy": np.mean(results.labels[is_own] == own.label),
        "the head's accuracy": np.mean(_head_answers(rows, own.text) == own.label),
        "own texts unfamiliar": results.unfamiliar[is_own].mean(),
    }
    if not is_own.all():
        threshold = np.quantile(results.familiarity[is_own], _OWN_FLAGGED)
        figures["other intents unfamiliar"] = results.unfamiliar[~is_own].mean()
        figures["the same, at 7 % of its own"] = np.mean(results.familiarity[~is_own] < threshold)
    return figures


def _added(draw: Draw, rows: pd.DataFrame, classes: list[str]) -> Figures:
    """Each of the classes in turn, from eight examples."""
    found = []
    for label in classes:
        (more := draw.examples([label], 8)).to_csv(draw.folder / "more.csv", index=False)
        edit(draw.folder / "bundle", draw.folder / label, add=draw.folder / "more.csv")
        model = protoserve.load(draw.folder / label, threads=1)
        test = draw.test[draw.test.label.isin(model.labels)]
        ours = model.explain(test.text).labels == label
        theirs = _head_answers(pd.concat([rows, more]), test.text) == label
        is_new = (test.label == label).to_numpy()
        found.append([one[side].mean() for side in (is_new, ~is_new) for one in (ours, theirs)])
    names = ["recall of an added class", "the head's recall"]
    names += ["other texts that it takes", "those that the head's takes"]
    return dict(zip(names, np.mean(found, axis=0), strict=True))


def _intents(draw: Draw) -> Figures:
    rows = draw.examples(list(draw.rng.choice(draw.train.label.unique(), 50, replace=False)), 8)
    model = draw.trained(rows)
    figures = _beside_the_head(draw, rows, model)
    if draw.seed == 0:
        falls = deletion(model, list(draw.test.text[draw.test.label.isin(model.labels)]), False)
        figures |= {name: value for name, value in falls.items() if name.startswith("deleting")}
    return figures


def _banking(count: int, draw: Draw, **overrides: str) -> Figures:
    classes = draw.rng.permutation(_BANKING.split()).tolist()
    draw.test = draw.test[draw.test.label.isin(classes)]
    rows = draw.examples(classes[:10], count)
    model = draw.trained(rows, **overrides)
    return _beside_the_head(draw, rows, model) | _added(draw, rows, classes[10:])


def _sentiment(draw: Draw) -> Figures:
    rows = draw.examples(list(draw.train.label.unique()), 32)
    return _beside_the_head(draw, rows, draw.trained(rows))


ROWS: dict[str, tuple[str, Callable[[Draw], Figures]]] = {
    "intents": ("clinc", _intents),
    "banking": ("clinc", partial(_banking, 8)),
    "banking-tuned": ("clinc", partial(_banking, 100, **{"model.head": "voting"})),
    "tweets": ("tweets", _sentiment),
    "sst2": ("sst2", _sentiment),
}


def measure(row: str, seed: int, options: argparse.Namespace) -> Figures:
    title = f"few-{row}-{seed}{'-development' * options.development}"
    result = kept_at(options.work, title, load_recipe("text")).with_suffix(".json")
    if not result.exists():
        task, figures_of = ROWS[row]
        with tempfile.TemporaryDirectory() as folder:
            figures = figures_of(Draw(task, seed, options, Path(folder)))
        result.parent.mkdir(parents=True, exist_ok=True)
        result.write_text(json.dumps(figures, default=float))
    return json.loads(result.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs/text"))
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--development", action="store_true")
    options, console.quiet = parser.parse_args(), True
    warnings.simplefilter("ignore", protoserve.InputWarning)
    for row in options.rows:
        runs = [measure(row, seed, options) for seed in range(options.draws)]
        columns = {name: [run[name] for run in runs if name in run] for name in runs[0]}
        print(
            f"{row}: {', '.join(f'{k} {np.mean(v):.3f}' for k, v in columns.items())}", flush=True
        )
        if not options.development:
            command = this_command(without=[other for other in options.rows if other != row])
            publish(f"few-rows/{row}", [of_recipe("text")], columns, command)


if __name__ == "__main__":
    main()
