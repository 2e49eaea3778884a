"""Export: `export(run, out)` turns a training run into a bundle, and `edit` makes another of it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import protoserve  # noqa: F401  It turns telemetry off, before any library can read its settings.

if TYPE_CHECKING:
    from protoserve_export.editing import edit
    from protoserve_export.exporting import export

__all__ = ["edit", "export"]
_HOMES = {"edit": "editing", "export": "exporting"}  # only export needs torch


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
