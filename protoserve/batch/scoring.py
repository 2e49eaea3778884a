"""Which job a model gets."""

from collections.abc import Sequence
from pathlib import Path

from protoserve.batch.job import Job, Options
from protoserve.batch.recordings import score_file
from protoserve.batch.rows import Explaining, Scanning
from protoserve.bundle.manifest import Manifest
from protoserve.model import Model


def reads_recordings(manifest: Manifest) -> bool:
    return bool(manifest.ecg or manifest.windows)


def job_for(paths: Sequence[Path], options: Options, model: Model) -> Job:
    """Only tables can share one."""
    if model.manifest.ecg:
        return score_file(paths[0], options, model)
    return (Scanning if model.manifest.windows else Explaining)(paths, options, model)
