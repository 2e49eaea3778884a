"""Names for results that must not outlive their recipe."""

import hashlib
from pathlib import Path

from protoserve_training.recipe import Recipe


def kept_at(work: Path, name: str, recipe: Recipe) -> Path:
    settings = recipe.model_dump_json(exclude_defaults=True)
    return work / f"{name}-{hashlib.sha256(settings.encode()).hexdigest()[:8]}"
