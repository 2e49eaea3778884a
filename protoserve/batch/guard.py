"""No output replaces something that the command reads, or annotations that others made."""

import os
from collections.abc import Iterable
from pathlib import Path

from protoserve.ecg.annotations import is_ours
from protoserve.errors import UsageError

_STANDARD_INPUT = 0


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of a file: through links, and in any case of letters."""
    try:
        found = os.fstat(_STANDARD_INPUT) if str(path) == "-" else path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def protect_inputs(targets: Iterable[Path], read: Iterable[Path]) -> None:
    inputs = set(map(_identity, read)) - {None}
    for target in targets:
        if _identity(target) in inputs:
            raise UsageError(
                f"{target} is an input, and would be overwritten by a result. Choose another -o."
            )


def protect_annotations(targets: Iterable[Path], references: Iterable[Path]) -> None:
    """`references` are where `.atr` files that people made may lie."""
    guarded = set(map(_identity, references)) - {None}
    for target in targets:
        if _identity(target) in guarded and not is_ours(target.read_bytes()):
            raise UsageError(
                f"{target} holds annotations that protoserve did not write, and would be "
                "overwritten. Choose another -o, such as a name that ends in .ann."
            )
