"""The recipe `series` on the UCR sets, beside MiniRocket.

    python benchmarks/series.py --data DATA --peer PYTHON_WITH_AEON [--seeds 0 1 2] [SET...]

`--development` holds a third of each training file out, and never opens a test file.
Rates are rows for each second of one core's time.
"""

import argparse
import json
import subprocess
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from published import kept_at, of_recipe, publish
from sklearn.model_selection import train_test_split

import protoserve
from protoserve_training import Classifier
from protoserve_training.evaluation import faithfulness
from protoserve_training.loop import console
from protoserve_training.recipe import load_recipe, parse_override

_TIMED_ROWS, _MOST_DELETED, _MADE_UP = 2000, 300, 100


def _faithfulness(model: protoserve.Model, series: np.ndarray) -> dict[str, float]:
    results, rng = model.explain(series[:_MOST_DELETED]), np.random.default_rng(0)
    chosen, lengths = faithfulness.selected(results), results.elements.lengths
    elsewhere = [faithfulness.random_spans(chosen, lengths, rng) for _ in range(5)]
    supports = results.outputs.ranked()[2].clip(min=0)  # the remainder's is among them
    top = np.sort(supports * (results.weights > 0), axis=1)[:, -5:].sum(axis=1)
    return {
        "deleted": faithfulness.fall(model, results, chosen).mean(),
        "at random": np.mean([faithfulness.fall(model, results, one) for one in elsewhere]),
        "covered": chosen.mean(),
        "top five": np.mean(top / supports.sum(axis=1).clip(min=1e-9)),
    }


def _unfamiliar(model: protoserve.Model, seen: np.ndarray, unseen: np.ndarray) -> dict[str, float]:
    """The noise and the levels have the training data's mean and spread."""
    noise = np.random.default_rng(0).normal(seen.mean(), seen.std(), (_MADE_UP, seen.shape[1]))
    flat = np.broadcast_to(noise[:, :1], noise.shape)
    kinds = {"noise": noise, "flat": flat, "false alarms": unseen}
    return {name: model.explain(series).unfamiliar.mean() for name, series in kinds.items()}


def _measure(train: np.ndarray, test: np.ndarray, options: argparse.Namespace, stem: Path) -> dict:
    figures: dict[str, Any] = {"accuracy": []}
    for seed in options.seeds:
        began = time.perf_counter()
        fitted = Classifier("series", options.overrides | {"training.seed": seed})
        fitted.fit(train[:, 1:], train[:, 0])
        figures["accuracy"].append(fitted.score(test[:, 1:], test[:, 0]))
        if seed == options.seeds[0]:
            fitted.export(stem.with_suffix(".bundle"))
            figures["seconds"] = time.perf_counter() - began
    model = protoserve.load(stem.with_suffix(".bundle"), threads=1)
    many = np.resize(test[:, 1:], (_TIMED_ROWS, test.shape[1] - 1))
    began = time.process_time()
    model.explain(many).to_arrow()
    figures["rate"] = _TIMED_ROWS / (time.process_time() - began)
    figures |= _faithfulness(model, test[:, 1:]) | _unfamiliar(model, train[:, 1:], test[:, 1:])
    return figures


def _row(name: str, options: argparse.Namespace) -> dict[str, float]:
    files = [options.data / "ucr" / f"{name}_{part}.tsv" for part in ("TRAIN", "TEST")]
    title = "-".join([name, *map(str, options.seeds), *["development"] * options.development])
    stem = kept_at(options.work, title, load_recipe("series", options.overrides))
    if not stem.with_suffix(".json").exists():
        train = np.loadtxt(files[0])
        if options.development:
            train, test = train_test_split(
                train, test_size=1 / 3, stratify=train[:, 0], random_state=0
            )
        else:
            test = np.loadtxt(files[1])
        figures = _measure(train, test, options, stem)
        if options.peer and not options.development:
            script = Path(__file__).with_name("minirocket.py")
            command = [options.peer, script, *files, *map(str, options.seeds)]
            peer = json.loads(subprocess.check_output(command))
            figures |= {f"MiniRocket {key}": value for key, value in peer.items()}
        stem.with_suffix(".json").write_text(json.dumps(figures, default=float))
    figures = json.loads(stem.with_suffix(".json").read_text())
    return {key: float(np.median(value)) for key, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs/series"))
    parser.add_argument("--peer", help="a Python that has aeon")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--set", action="append", default=[], type=parse_override)
    options = parser.parse_args()
    options.overrides, console.quiet = dict(options.set), True
    warnings.simplefilter("ignore", protoserve.InputWarning)
    every = sorted(path.name.partition("_")[0] for path in options.data.glob("ucr/*_TRAIN.tsv"))
    table = pd.DataFrame({name: _row(name, options) for name in options.sets or every}).T
    if not (options.sets or options.development or options.overrides):
        publish("series", [of_recipe("series")], table.to_dict(orient="index"))
    twice = (table["deleted"] >= 2 * table["at random"]).sum()
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())
    print(
        f"Deleting the top three costs twice what chance does on {twice} of {len(table) - 1} sets."
    )


if __name__ == "__main__":
    main()
