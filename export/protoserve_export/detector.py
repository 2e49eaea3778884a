"""Rebuild the shipped beat detector: `python -m protoserve_export.detector DATA OUT.onnx`."""

import sys
from pathlib import Path

import torch

from protoserve._core.atomic import whole
from protoserve_export.tracing import trace
from protoserve_training.ecg.detector import Detector, train_detector


def write_detector(detector: Detector, out: Path) -> None:
    graph = trace(detector, {"slopes": torch.zeros(1, 2, 1024)}, {2: "samples"}, ["logits"])
    with whole(out) as draft:
        draft.write_bytes(graph.SerializeToString())


def rebuild_detector(data: Path, out: Path) -> None:
    checkpoint = out.with_suffix(".resume")
    write_detector(train_detector(data, checkpoint), out)
    checkpoint.unlink()


if __name__ == "__main__":
    rebuild_detector(*map(Path, sys.argv[1:]))
