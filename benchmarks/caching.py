"""Names for results that must not outlive their recipe."""

import hashlib
from pathlib import Path

from protoserve_training.recipe import Recipe


def kept_at(work: Path, name: str, recipe: Recipe) -> Path:
    return work / f"{name}-{hashlib.sha256(recipe.model_dump_json().encode()).hexdigest()[:8]}"
