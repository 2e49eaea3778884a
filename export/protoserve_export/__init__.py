"""Export: `export(run, out)` turns a training run into a bundle."""

from protoserve_export.exporting import export

__all__ = ["export"]
