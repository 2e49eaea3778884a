"""Training: `train(recipe, data, out)` writes a run that `protoserve_export.export` takes."""

from protoserve_training.training import train

__all__ = ["train"]
