"""The stages before the beat model, as they travel from a bundle through a run to a bundle."""

from dataclasses import dataclass

from protoserve._core.device import Session
from protoserve.bundle import open_bundle
from protoserve.bundle.opening import DETECTOR
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.signal.stages import Stages


@dataclass(frozen=True)
class StageFiles:
    settings: Pipeline
    files: dict[str, bytes]  # by their names in a bundle

    def running(self) -> Stages:
        return Stages(self.settings, Session(self.files[DETECTOR], threads=1))


def shipped_stages() -> StageFiles:
    bundle, graphs = open_bundle("ecg")
    assert bundle.manifest.ecg is not None
    return StageFiles(bundle.manifest.ecg, {DETECTOR: graphs[DETECTOR]})
