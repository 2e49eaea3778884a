"""Train, export and evaluate the papers' tasks, each beside its black-box twin.

    python benchmarks/papers.py --data DATA [--work runs/papers] [--seeds 0 1 2] [ROW...]

Finished runs are reused, and killed ones resume.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from paper_data import task_files
from published import kept_at, of_recipe, publish, this_command

from protoserve_training import train
from protoserve_training.recipe import load_recipe

_HOTEL = {
    "model.encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "training.epochs": 2,
    "training.encoder_learning_rate": 1e-4,
}
_MODELS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "tweets": ("tweets", "text-gaprotonet", {}),
    "hotel": ("hotel", "text-gaprotonet", _HOTEL),
    "heartbeats": ("heartbeats", "series-sesm", {}),
    "yelp": ("yelp", "text-sesm", {}),
    "sick": ("sick", "pairs-sesm", {}),
    "proteins": ("proteins", "protein-sesm", {}),
}
ROWS = {
    **_MODELS,
    **{f"{row}-twin": (t, r, {**o, "twin": True}) for row, (t, r, o) in _MODELS.items()},
    "tweets-one-head": ("tweets", "text-gaprotonet", {"model.heads": 1}),
}


def run_folder(row: str, seed: int, work: Path) -> Path:
    _, recipe, overrides = ROWS[row]
    return kept_at(work, f"{row}-{seed}", load_recipe(recipe, {**overrides, "training.seed": seed}))


def measure(row: str, seed: int, data: Path, work: Path, train_only: bool) -> dict[str, Any]:
    task, recipe, overrides = ROWS[row]
    files, settings = task_files(task, data, work), {**overrides, "training.seed": seed}
    run = run_folder(row, seed, work)
    result, bundle = run.with_suffix(".json"), run.with_suffix(".bundle")
    if not result.exists():
        figures = train(
            recipe, files["train"], run, validation=files.get("validation"), overrides=settings
        )
        if train_only:
            return figures
        from protoserve_export import export
        from protoserve_training import evaluate

        export(run, bundle)
        result.write_text(json.dumps(evaluate(bundle, files["test"], faithfulness=False)))
    return dict(json.loads(result.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs/papers"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--validation", action="store_true", help="leave the test sets alone")
    options = parser.parse_args()
    for row in options.rows:
        runs = [
            measure(row, seed, options.data, options.work, options.validation)
            for seed in options.seeds
        ]
        cells, columns = [], {}
        for name in ("accuracy", "macro_precision", "macro_recall", "macro_f1"):
            columns[name] = values = [run[name] for run in runs]
            cells.append(f"{name} {np.mean(values):.4f} ({min(values):.4f}–{max(values):.4f})")
        print(f"{row}, seeds {options.seeds}: {', '.join(cells)}", flush=True)
        if not options.validation:
            command = this_command(without=[other for other in options.rows if other != row])
            publish(f"papers/{row}", [of_recipe(*ROWS[row][1:])], columns, command)


if __name__ == "__main__":
    main()
