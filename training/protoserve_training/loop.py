"""The one training loop. It saves after every epoch, and resumes exactly."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from rich.console import Console
from rich.progress import track
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from protoserve._core.arrays import Array
from protoserve._core.atomic import whole
from protoserve.errors import BundleError, ProtoserveError, UsageError, first_line
from protoserve_training.recipe import Training
from protoserve_training.trackers import log

_LEAST_BATCHES, _LEAST_ROWS = 50, 16
Batch = dict[str, Array]
console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


def new_accelerator(trackers: Sequence[str] = (), logs: Path | None = None) -> Accelerator:
    precision = "no"
    # What is left in float32 must be just that: prototypes are fixed by it, and checked on a CPU.
    torch.backends.cudnn.allow_tf32 = False
    if torch.cuda.is_available():
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    unused = DistributedDataParallelKwargs(find_unused_parameters=True)
    return Accelerator(
        mixed_precision=precision,
        kwargs_handlers=[unused],
        log_with=list(trackers) or None,
        project_dir=logs and str(logs),
    )


def tensors(batch: Batch, device: torch.device) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array).to(device) for name, array in batch.items()}


def shuffled_batches(lengths: Array, size: int, rng: np.random.Generator) -> list[Array]:
    """Random batches of rows with similar lengths, so that little time goes to padding."""
    order = rng.permutation(len(lengths))
    batches = []
    for start in range(0, len(order), 20 * size):
        pool = order[start : start + 20 * size]
        pool = pool[np.argsort(lengths[pool], kind="stable")]
        batches += np.array_split(pool, math.ceil(len(pool) / size))
    return [batches[i] for i in rng.permutation(len(batches))]


def batches_of(lengths: Array, size: int) -> Callable[[np.random.Generator], list[Array]]:
    """A plan for `fit`. A small data set gets smaller batches, or it would have too few steps."""
    size = min(size, max(len(lengths) // _LEAST_BATCHES, _LEAST_ROWS))
    return partial(shuffled_batches, lengths, size)


def _optimizer(objective: nn.Module, settings: Training) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in objective.named_parameters():
        if parameter.requires_grad:
            tuned = ".transformer." in name
            peak = settings.encoder_learning_rate if tuned else settings.learning_rate
            decay = settings.weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((peak, decay), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": p, "peak": peak, "weight_decay": decay} for (peak, decay), p in groups.items()],
        fused=True,
    )


def _trainable(objective: nn.Module) -> dict[str, Tensor]:
    return {
        name: parameter.detach().to("cpu", copy=True)
        for name, parameter in objective.named_parameters()
        if parameter.requires_grad
    }


@contextmanager
def whole_tensors(path: Path) -> Iterator[Path]:
    """As `whole`. safetensors tells of a full disk with an error of its own."""
    try:
        with whole(path) as draft:
            yield draft
    except SafetensorError as error:
        raise ProtoserveError(
            f"{path}: cannot write it ({first_line(error)}). Free some space, and run the same "
            "command to resume."
        ) from None


def _save(
    path: Path, sections: dict[str, dict[str, Tensor]], history: list[dict[str, Any]]
) -> None:
    flat = {
        f"{section}/{name}": tensor.cpu().contiguous()
        for section, named in sections.items()
        for name, tensor in named.items()
    }
    with whole_tensors(path) as draft:
        save_file(flat, draft, {"history": json.dumps(history)})


def _restore(
    path: Path, objective: nn.Module, optimizer: torch.optim.Optimizer
) -> tuple[dict[str, Tensor], list[dict[str, Any]]]:
    sections: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as file:
            history = json.loads(file.metadata()["history"])
            for key in list(file.keys()):
                section, name = key.split("/", 1)
                sections.setdefault(section, {})[name] = file.get_tensor(key).clone()
    except SafetensorError:
        raise BundleError(f"{path} is damaged. Delete it to train from the start.") from None
    objective.load_state_dict(sections.pop("last"), strict=False)
    best = sections.pop("best")
    moments = {int(index): state for index, state in sections.items()}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
    return best, history


def fit(
    objective: nn.Module,
    plan: Callable[[np.random.Generator], Sequence[Array]],
    batch_of: Callable[[Array, np.random.Generator], Batch],
    validate: Callable[[], dict[str, Any]],
    settings: Training,
    accelerator: Accelerator,
    resume: Path | None = None,
) -> list[dict[str, Any]]:
    """Minimise `objective(**batch)`, and leave it with the weights of the epoch to keep.

    `plan` gives an epoch's batches as row numbers. `validate` returns figures, of which a higher
    `score` is better. Randomness restarts from (seed, epoch), so no generator needs saving.
    """
    objective.to(accelerator.device)
    optimizer = _optimizer(objective, settings)
    best: dict[str, Tensor] = {}
    history: list[dict[str, Any]] = []
    main, world = accelerator.is_main_process, accelerator.num_processes
    if main:
        processes = f", in {world} processes" * (world > 1)
        console.print(f"Training on {accelerator.device.type}{processes}.")
    if resume and resume.exists():
        best, history = _restore(resume, objective, optimizer)
        if main:
            console.print(f"Resuming after epoch {len(history)}.")
    wrapped, optimizer = accelerator.prepare(objective, optimizer)

    def epochs_without_gain() -> int:
        scores = [epoch["score"] for epoch in history]
        return len(scores) - 1 - int(np.argmax(scores)) if scores else 0

    while len(history) < settings.epochs and epochs_without_gain() < settings.patience:
        epoch = len(history)
        batches = list(plan(np.random.default_rng([settings.seed, epoch])))
        batches = (batches + batches[: -len(batches) % world])[accelerator.process_index :: world]
        rng = np.random.default_rng([settings.seed, epoch, accelerator.process_index + 1])
        torch.manual_seed(int(rng.integers(2**31)))
        wrapped.train()
        total = torch.zeros((), device=accelerator.device)
        title = f"Epoch {epoch + 1}/{settings.epochs}"
        quiet = not (main and console.is_terminal)
        for i, rows in enumerate(
            track(batches, title, console=console, transient=True, disable=quiet)
        ):
            steps = (i + 1) % settings.accumulate == 0 or i + 1 == len(batches)
            with nullcontext() if steps else accelerator.no_sync(wrapped):
                loss = wrapped(**tensors(batch_of(rows, rng), accelerator.device))
                accelerator.backward(loss / settings.accumulate)
            total += loss.detach()
            if steps:
                done = (epoch + (i + 0.5) / len(batches)) / settings.epochs
                for group in optimizer.param_groups:  # warm up, then fall to zero
                    group["lr"] = group["peak"] * min(done / 0.06, (1 - done) / 0.94)
                accelerator.clip_grad_norm_(wrapped.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        if not total.isfinite():
            cure = "Lower training.learning_rate"
            if accelerator.mixed_precision == "fp16":
                cure = "This card trains in float16, which may have overflowed: use "
                cure += "one with bfloat16, or lower training.learning_rate"
            raise UsageError(f"the loss is no longer finite. {cure}.")
        wrapped.eval()
        history.append({"loss": float(total) / len(batches), **validate()})
        teacher = resume and resume.name.startswith("teacher") and resume.name.partition(".")[0]
        log(accelerator, teacher or "epochs", history[-1], len(history))
        if all(history[-1]["score"] >= past["score"] for past in history):  # the last of equals
            best = _trainable(objective)
        if main:
            if resume:
                moments = {str(i): state for i, state in optimizer.state_dict()["state"].items()}
                _save(resume, {"last": _trainable(objective), "best": best, **moments}, history)
            figures = (f"{k} {v:.4g}" for k, v in history[-1].items() if isinstance(v, int | float))
            console.print(f"{title}: {', '.join(figures)}")
    if settings.keep == "best":
        objective.load_state_dict(best, strict=False)
    objective.eval()
    return history
