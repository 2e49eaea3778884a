"""The graphs before the beats' own head, as they travel from a folder through a run to a bundle."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from protoserve._core.device import Session
from protoserve.bundle import find_bundle, read_manifest
from protoserve.bundle.opening import CONTEXT, CUTTING, RHYTHM, TRUNK, VF
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.network.reader import Stages
from protoserve.model import load


@dataclass(frozen=True)
class StageFiles:
    settings: Pipeline
    folder: Path

    @property
    def files(self) -> dict[str, bytes]:
        """By their names in a bundle."""
        inner = [path for name in (RHYTHM, VF) for path in (self.folder / name).glob("[!.]*")]
        paths = [*(self.folder / name for name in (TRUNK, CUTTING, CONTEXT)), *sorted(inner)]
        return {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in paths}

    def running(self) -> Stages:
        names = TRUNK, CUTTING, CONTEXT
        graphs = {name: Session((self.folder / name).read_bytes(), threads=1) for name in names}
        heads = {name: load(self.folder / name, device="cpu", threads=1) for name in (RHYTHM, VF)}
        return Stages(self.settings, graphs, {name: one.network for name, one in heads.items()})


def shipped_stages() -> StageFiles:
    folder = find_bundle("ecg")
    settings = read_manifest(folder).ecg
    assert isinstance(settings, Pipeline)
    return StageFiles(settings, folder)


def pipeline() -> Pipeline:
    """The numbers for a bundle whose network is trained anew."""
    return Pipeline.model_validate(
        tomllib.loads(Path(__file__).with_name("pipeline.toml").read_text())
    )
