"""The JavaScript package against Python on real inputs, and its time in Chromium.

    python benchmarks/browser.py {series,text} --data DATA [--int8]

It is installed from `npm pack` into an empty folder.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright
from published import kept_at, of_recipe, publish

import protoserve
from protoserve.tables.files import Columns
from protoserve_training.recipe import load_recipe

WEB = Path(__file__).parents[1] / "web"
_COMPARED, _TIMED_INPUTS, _SERIES = 1000, 100, "TwoLeadECG"
EXAMPLE = "node_modules/protoserve/example/index.html"
_IN_NODE = """
import { readFileSync } from "node:fs";
import { load } from "protoserve/node";
const { bundle, inputs, options } = JSON.parse(readFileSync(0));
console.log(JSON.stringify(await (await load(bundle)).explain(inputs, options)));
"""
_TIMED = """async (inputs) => {
  const model = await (await import("protoserve")).load("/bundle"), times = [];
  for (const input of inputs) {
    const began = performance.now();
    await model.explain([input]);
    times.push(performance.now() - began);
  }
  return times;
}"""


def install(folder: Path) -> None:
    packed = ["npm", "pack", "--silent", "--pack-destination", str(folder)]
    subprocess.run(packed, cwd=WEB, check=True, stdout=subprocess.DEVNULL)
    (folder / "package.json").write_text("{}")
    added = ["npm", "install", "--silent", "--no-audit", "--prefer-offline", *folder.glob("*.tgz")]
    subprocess.run(added, cwd=folder, check=True)


def in_node(folder: Path, bundle: Path, inputs: list[Any], **options: Any) -> list[dict[str, Any]]:
    request = json.dumps({"bundle": str(bundle.resolve()), "inputs": inputs, "options": options})
    command = ["node", "--input-type=module", "-e", _IN_NODE]
    done = subprocess.run(command, cwd=folder, input=request, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def served(folder: Path) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def compare(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> dict[str, float]:
    def by_span(row: dict[str, Any]) -> dict[str, list[float]]:
        return {
            json.dumps([span["start"], span["end"], span.get("channel")]): list(
                one["contribution"].values()
            )
            for one in row["evidence"]
            for span in one["spans"]
        }

    pairs = list(zip(ours, theirs, strict=True))
    same = [(by_span(a), by_span(b)) for a, b in pairs if by_span(a).keys() == by_span(b).keys()]
    apart = [max([0, *(np.abs(np.subtract(a[key], b[key])).max() for key in a)]) for a, b in same]
    return {
        "inputs": len(pairs),
        "equal labels": sum(a["label"] == b["label"] for a, b in pairs),
        "equal spans": len(same),
        "within 1e-3": int(np.sum(np.less(apart, 1e-3))),
        "largest difference": max(apart),
    }


def _bundle_and_inputs(recipe: str, data: Path, work: Path, int8: bool) -> tuple[Path, Path]:
    from text import MINILM, trained_on  # these import torch, which the tests of the package spare

    from protoserve_export import export
    from protoserve_training import train

    if recipe == "text":
        run, files = trained_on("tweets", 0, data, work / "text", MINILM)
        inputs = files["test"]
    else:
        run = kept_at(work, _SERIES, load_recipe(recipe))
        train(recipe, data / "ucr" / f"{_SERIES}_TRAIN.tsv", run)
        inputs = data / "ucr" / f"{_SERIES}_TEST.tsv"
    if not (bundle := run.with_suffix(".int8" if int8 else ".bundle")).exists():
        export(run, bundle, quantize="int8" if int8 else None)
    return bundle, inputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=["series", "text"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs"))
    parser.add_argument("--int8", action="store_true")
    options = parser.parse_args()
    bundle, path = _bundle_and_inputs(options.recipe, options.data, options.work, options.int8)
    model = protoserve.load(bundle)
    rows = model.manifest.read(path, Columns(), labelled=True).inputs[:_COMPARED]
    expected = model.explain(rows).to_dicts(inputs=True)
    inputs = [row["input"] for row in expected]
    size = sum(path.stat().st_size for path in bundle.iterdir())
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        install(folder := Path(scratch))
        figures = compare(in_node(folder, bundle, inputs), expected)
        shutil.copytree(bundle, folder / "bundle")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with served(folder) as url:
            page.goto(url + EXAMPLE)
            page.get_by_text("Ready.").wait_for(timeout=120_000)
            times = page.evaluate(_TIMED, inputs[:_TIMED_INPUTS])
    middle, slow = np.quantile(times, [0.5, 0.95])
    figures |= {"MB": size / 1e6, "median ms": middle, "95 % ms": slow}
    print(figures)
    name = options.recipe + "-int8" * options.int8
    publish(f"browser/{name}", [of_recipe(options.recipe)], figures)


if __name__ == "__main__":
    main()
