"""The training half of the GPU check: `python benchmarks/gpu_training.py [--cpu] [RECIPE...]`.

Every recipe trains on made-up data in mixed precision, and the result must answer as it does on
the CPU. It runs from the source tree, with no network, no data and no ONNX Runtime, and
needs the packages in `NEEDED`.
"""

import argparse
import os
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

NEEDED = ["torch", "accelerate", "transformers", "tokenizers", "safetensors", "huggingface_hub"]
NEEDED += ["numpy", "scipy", "sklearn", "rich", "pydantic", "chardet", "puremagic", "orjson"]
if missing := [name for name in NEEDED if not find_spec(name)]:
    sys.exit(f"this check needs {', '.join(missing)}. Install those beside torch.")
ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / folder) for folder in (".", "training", "export", "tests")]
os.environ["HF_HUB_OFFLINE"] = "1"

import generated  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402
from accelerate import Accelerator  # noqa: E402

from protoserve.bundle import open_bundle  # noqa: E402
from protoserve.kinds import Cutter  # noqa: E402
from protoserve_training.data.examples import Dataset, Examples  # noqa: E402
from protoserve_training.inference import answers  # noqa: E402
from protoserve_training.kinds import kind_of  # noqa: E402
from protoserve_training.loop import console, new_accelerator  # noqa: E402
from protoserve_training.opening import load_run  # noqa: E402
from protoserve_training.recipe import Recipe, load_recipe  # noqa: E402
from protoserve_training.training import train_on  # noqa: E402

EPOCHS = 3
_SHIPPED = {"ecg": "", "ecg-window": "window", "ecg-passage": "passage"}


def _from_prototypes(folder: str, rows: int) -> Dataset:
    bundle = open_bundle("ecg")[0]
    bundle = bundle.inner.get(folder, bundle)
    labels, cut = bundle.manifest.labels, Cutter(bundle.manifest.input)
    known = [one for one in bundle.catalogue.prototypes if one.input is not None]
    picked = (known * rows)[: max(rows, len(known))]
    names = np.arange(len(picked)).astype(str)
    classes = np.array([labels.index(one.label) for one in picked])
    examples = Examples(cut([one.input for one in picked]), classes, names, names)
    return Dataset(examples, examples.take(np.arange(len(known))), labels, cut, "made up")


def _made_up(recipe: Recipe, rows: int) -> Dataset:
    if recipe.name in _SHIPPED:
        return _from_prototypes(_SHIPPED[recipe.name], rows)
    make = {"symbols": generated.proteins, "series": generated.series}
    make["stretches"] = generated.series
    inputs, labels = zip(*make.get(recipe.data.kind, generated.reviews)(rows), strict=True)
    inputs = [[text, text] for text in inputs] if recipe.data.kind == "pair" else list(inputs)
    return kind_of(recipe.data.kind).load(recipe, (inputs, labels), None)


def check(name: str, rows: int, device: torch.device, folder: Path) -> bool:
    settings = {"training.epochs": EPOCHS, "training.teachers": 0, "data.language": "none"}
    if hasattr(model := load_recipe(name).model, "encoder"):
        settings |= {"model.encoder": str(generated.tiny_encoder(folder / "encoder"))}
        settings |= {"model.frozen_embeddings": False, "training.encoder_learning_rate": 0.003}
    elif getattr(model, "embeddings", None):
        settings |= {"model.embeddings": None}
    recipe = load_recipe(name, settings)
    dataset, began = _made_up(recipe, rows), time.perf_counter()
    train_on(recipe, dataset, folder / "run")
    rate = len(dataset.train) / (time.perf_counter() - began)
    _, outcome, network = load_run(folder / "run")
    losses = [epoch["loss"] for epoch in outcome.history]
    learned = losses[-1] < losses[0] if losses else outcome.validation["accuracy"] > 0.9
    progress = f"loss {losses[0]:.3f} to {losses[-1]:.3f}, " if losses else ""
    cpu, ours = (
        answers(network.to(d), dataset.validation.elements).logits for d in ("cpu", device)
    )
    same, apart = np.mean(cpu.argmax(axis=1) == ours.argmax(axis=1)), np.median(np.abs(cpu - ours))
    print(
        f"{name}: {rate * max(len(losses), 1):,.0f} examples a second, {progress}"
        f"{same:.1%} of labels as on the CPU, logits {apart:.0e} apart",
        flush=True,
    )
    return bool(learned and same >= 0.99 and apart < 1e-2)


def _train_in_float16(device: torch.device) -> None:
    """Accelerate offers no float16 on a CPU, and would choose bfloat16 on a newer card."""
    if device.type == "cuda":
        torch.cuda.is_bf16_supported = lambda **_: False
        return
    prepare = Accelerator.prepare

    def autocasting(accelerator: Accelerator, objective: torch.nn.Module, optimizer: Any) -> Any:
        wrapper = torch.nn.ModuleList([objective])
        wrapper.forward = torch.autocast("cpu", torch.float16)(objective.forward)
        return wrapper, prepare(accelerator, optimizer)

    Accelerator.prepare = autocasting


def main() -> None:
    recipes = sorted(p.stem for p in (ROOT / "training/protoserve_training/recipes").glob("*.toml"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=recipes)
    parser.add_argument("--cpu", action="store_true", help="try the check itself, without a GPU")
    parser.add_argument("--float16", action="store_true", help="as a T4 or V100 trains")
    parser.add_argument("--rows", type=int, default=3000)
    options, accelerator = parser.parse_args(), new_accelerator()
    if not options.cpu and accelerator.mixed_precision == "no":
        sys.exit("torch finds no GPU here.")
    device, console.quiet = accelerator.device, True
    card = torch.cuda.get_device_name() if device.type == "cuda" else "CPU"
    print(f"{card}, torch {torch.__version__}, mixed precision: {accelerator.mixed_precision}")
    if options.float16:
        _train_in_float16(device)
    failed = []
    for name in options.recipes:
        with tempfile.TemporaryDirectory() as folder:
            failed += [name] * (not check(name, options.rows, device, Path(folder)))
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
