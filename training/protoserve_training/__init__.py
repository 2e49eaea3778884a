"""Training: `train` writes a run for `protoserve_export.export`; `evaluate` measures a bundle."""

from typing import TYPE_CHECKING, Any

from protoserve_training.evaluation.evaluating import evaluate

if TYPE_CHECKING:
    from protoserve_training.training import train

__all__ = ["evaluate", "train"]


def __getattr__(name: str) -> Any:
    if name == "train":  # only training needs torch
        from protoserve_training.training import train

        return train
    raise AttributeError(f"module 'protoserve_training' has no attribute {name!r}")
