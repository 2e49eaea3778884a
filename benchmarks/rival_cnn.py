"""A black box to time the beat model against: a small 1-D CNN on the same beats."""

import torch
from torch import Tensor, nn

from protoserve.ecg.annotations import LABELS
from protoserve.kinds import Elements
from protoserve.kinds.beat import STRETCH, STRETCHES, BeatSpec
from protoserve_training.kinds.beat import FEATURES, features
from protoserve_training.loop import tensors


class Cnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wave = nn.Sequential(
            *(nn.Conv1d(2, 16, 7, 2, 3), nn.ReLU(), nn.Conv1d(16, 32, 5, 2, 2), nn.ReLU()),
            *(nn.Conv1d(32, 32, 3, 2, 1), nn.ReLU(), nn.Flatten()),
        )
        self.head = nn.Sequential(
            nn.Linear(32 * 13 + 2 * FEATURES, 64), nn.ReLU(), nn.Linear(64, len(LABELS))
        )

    def forward(self, elements: Tensor) -> Tensor:
        wave = elements[:, :STRETCHES, : 2 * STRETCH].reshape(-1, STRETCHES, 2, STRETCH)
        seen = self.wave(wave.transpose(1, 2).flatten(2))
        logits: Tensor = self.head(torch.cat([seen, elements[:, STRETCHES:].flatten(1)], dim=1))
        return logits


def features_of(beats: Elements) -> Tensor:
    return features(BeatSpec(), tensors(beats.feed(), torch.device("cpu")))["elements"]
