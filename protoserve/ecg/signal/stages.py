"""The parts of a bundle that come before its beat model."""

from typing import NamedTuple

from protoserve._core.device import Session
from protoserve.bundle.opening import DETECTOR, PASSAGE, WINDOW
from protoserve.bundle.pipeline import Pipeline
from protoserve.errors import UsageError
from protoserve.model import Model, Network


class Stages(NamedTuple):
    settings: Pipeline
    detector: Session
    window: Network | None = None
    passage: Network | None = None


def stages_of(model: Model) -> Stages:
    if model.manifest.ecg is None:
        raise UsageError(
            f"this model takes {model.manifest.input.noun}, not a raw ECG. Use an ECG bundle."
        )
    networks = map(model.networks.get, (WINDOW, PASSAGE))
    return Stages(model.manifest.ecg, model.sessions[DETECTOR], *networks)
