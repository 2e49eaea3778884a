"""The JavaScript package against Python on real inputs, and its time in Chromium.

    python benchmarks/browser.py BUNDLE INPUTS [--rows 1000]

It is installed from `npm pack` into an empty folder. INPUTS is any file that the bundle can score.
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

import protoserve
from protoserve.tables.files import Columns

WEB = Path(__file__).parents[1] / "web"
EXAMPLE = "node_modules/protoserve/example/index.html"
_IN_NODE = """
import { readFileSync } from "node:fs";
import { load } from "protoserve/node";
const { bundle, inputs } = JSON.parse(readFileSync(0));
console.log(JSON.stringify(await (await load(bundle)).explain(inputs)));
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


def in_node(folder: Path, bundle: Path, inputs: list[Any]) -> list[dict[str, Any]]:
    request = json.dumps({"bundle": str(bundle.resolve()), "inputs": inputs})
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


def compare(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> None:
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
    print(f"{len(pairs)} inputs. Equal labels: {sum(a['label'] == b['label'] for a, b in pairs)};")
    print(
        f"spans: {len(same)}; sentences: {sum(a['sentence'] == b['sentence'] for a, b in pairs)}."
    )
    print(
        f"Of those with equal spans, {np.sum(np.less(apart, 1e-3))} have every contribution within"
    )
    print(
        f"1e-3. The median difference is {np.median(apart):.1e}, and the largest {max(apart):.1e}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("--rows", type=int, default=1000)
    options = parser.parse_args()
    model = protoserve.load(options.bundle)
    rows = model.manifest.read(options.inputs, Columns(), labelled=False).inputs[: options.rows]
    expected = model.explain(rows).to_dicts(inputs=True)
    inputs = [row["input"] for row in expected]
    size = sum(path.stat().st_size for path in options.bundle.iterdir())
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        install(folder := Path(scratch))
        compare(in_node(folder, options.bundle, inputs), expected)
        shutil.copytree(options.bundle, folder / "bundle")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with served(folder) as url:
            page.goto(url + EXAMPLE)
            page.get_by_text("Ready.").wait_for(timeout=120_000)
            times = page.evaluate(_TIMED, inputs[:100])
    middle, slow = np.quantile(times, [0.5, 0.95])
    print(f"{size / 1e6:.1f} MB. In Chromium, a median of {middle:.0f} ms; 95 % within {slow:.0f}.")


if __name__ == "__main__":
    main()
