"""A SESM whose parts are fixed and named, such as a beat's timing or its QRS.

Each part's vector, and so what it adds to each logit, comes from that part alone. The weights read
all of them, and one more row of features that is no part. A part of weight 0 is masked.
"""

import torch
from torch import Tensor, nn

from protoserve.kinds import Spec
from protoserve_training.kinds import kind_of
from protoserve_training.models.evidence import Classifier, Evidence, per_head, unit
from protoserve_training.recipe import Parts


class NamedParts(Classifier):
    tables = ("prototypes",)
    selects = True

    def __init__(self, settings: Parts, spec: Spec, classes: int) -> None:
        assert spec.positions is not None
        parts, width, hidden = spec.positions, settings.width, 2 * settings.width
        super().__init__(parts, width, classes)
        self.settings = settings
        self.features = kind_of(spec.kind).features(spec)
        self.first = nn.Parameter(torch.randn(parts + 1, spec.features, hidden) / 8)
        self.first_bias = nn.Parameter(torch.zeros((parts + 1) * hidden))
        self.second = nn.Parameter(torch.randn(parts + 1, hidden, width) * hidden**-0.5)
        self.second_bias = nn.Parameter(torch.zeros((parts + 1) * width))
        self.parameterizer = nn.Sequential(
            nn.Linear((parts + 1) * width, width), nn.ReLU(), nn.Linear(width, parts + 1)
        )
        self.register_buffer("prototypes", torch.zeros(parts, settings.prototypes, width))

    def forward(self, elements: Tensor, segments: Tensor | None = None) -> Evidence:
        rows = len(self.first)
        hidden = per_head(elements, self.first) + self.first_bias.view(rows, -1)
        every = per_head(hidden.relu(), self.second) + self.second_bias.view(rows, -1)
        vectors = every[:, :-1]  # (batch, part, width)
        scores = self.parameterizer(every.relu().flatten(1)).float()
        shares = 1 + scores[:, 1:] - scores[:, 1:].mean(dim=1, keepdim=True)  # one is above 0
        weights = shares.relu() * 2 * scores[:, :1].clamp(min=-3).sigmoid()
        contributions = weights[..., None] * per_head(vectors, self.classifier)
        own = torch.eye(rows - 1, device=elements.device)
        margins = own * shares[..., None] + own - 1  # (batch, part, element)
        return Evidence(contributions, weights, vectors, (margins > 0).float(), margins)

    def logits_of(self, elements: Tensor) -> Tensor:
        """Of (row, place, part + 1, feature)."""
        logits = self.logits(self(elements.flatten(0, 1)))
        return logits.reshape(elements.shape[0], elements.shape[1], -1)

    def similarities(self, evidence: Evidence) -> Tensor:
        return per_head(unit(evidence.vectors), self.prototypes.transpose(1, 2))
