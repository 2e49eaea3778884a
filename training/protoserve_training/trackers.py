"""Figures of a run to TensorBoard, MLflow or any other tracker of Accelerate."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from accelerate import Accelerator
from accelerate.tracking import get_available_trackers

from protoserve.errors import UsageError
from protoserve_training.recipe import Recipe


def known_trackers(names: Sequence[str]) -> list[str]:
    """Accelerate would pass over one that is not installed, and say nothing."""
    if missing := set(names) - set(map(str, get_available_trackers())):
        raise UsageError(
            f"cannot log to {min(missing)!r}. Name a tracker such as tensorboard or mlflow, and "
            "install its package."
        )
    return list(names)


@contextmanager
def tracking(accelerator: Accelerator, recipe: Recipe) -> Iterator[None]:
    sections = recipe.model_dump(include={"model", "training"}).items()
    settings = {f"{part}.{key}": str(value) for part, own in sections for key, value in own.items()}
    accelerator.init_trackers(recipe.name, settings)
    try:
        yield
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()


def log(accelerator: Accelerator, stage: str, figures: Mapping[str, Any], epoch: int) -> None:
    named = {f"{stage}/{k}": float(v) for k, v in figures.items() if isinstance(v, int | float)}
    accelerator.log(named, step=epoch)
