"""Rebuild the network for PR and QT: `python -m protoserve_export.waves DATA OUT.onnx`."""

import sys
from pathlib import Path

import torch

from protoserve._core.atomic import whole
from protoserve.ecg.summary.waves import AFTER, BEFORE
from protoserve_export.tracing import trace
from protoserve_training.ecg.waves import Delineator, train_delineator


def write_delineator(network: Delineator, out: Path) -> None:
    inputs = {"waves": torch.zeros(3, BEFORE + AFTER), "rr_s": torch.ones(3)}
    graph = trace(network, inputs, {0: "batch"}, ["bounds", "p_wave"])
    with whole(out) as draft:
        draft.write_bytes(graph.SerializeToString())


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    write_delineator(train_delineator(data), out)
