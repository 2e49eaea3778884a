"""The loss of a classifier on a batch."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve._core.arrays import Array
from protoserve.kinds import Elements
from protoserve_training.data.examples import Dataset
from protoserve_training.models.evidence import Classifier, Evidence
from protoserve_training.recipe import Recipe, Training

_BLANK = "blank_"  # leads the names of the same inputs with every element neutral


def class_weights(labels: Array, classes: int, power: float) -> Tensor:
    """Frequency to the power of minus `power`, scaled so that the mean example weighs 1."""
    counts = np.bincount(labels, minlength=classes).clip(min=1)
    weights = counts**-power
    return torch.tensor(weights * counts.sum() / (weights * counts).sum(), dtype=torch.float32)


def supports(contributions: Tensor, labels: Tensor, logits: Tensor) -> Tensor:
    """Each slot's contribution to `labels`, less that to the strongest rival: (batch, slot)."""
    rows = torch.arange(len(labels), device=labels.device)
    rivals = logits.scatter(1, labels[:, None], -torch.inf).argmax(dim=1)
    return contributions[rows, :, labels] - contributions[rows, :, rivals]


def _mixed(elements: Tensor, neutral: Tensor, replaced: Tensor) -> Tensor:
    return torch.where(replaced if elements.ndim == 2 else replaced[..., None], neutral, elements)


class Criterion(nn.Module):
    """The mean loss of a batch's logits: for labels, a teacher's probabilities or tags."""

    weights: Tensor

    def __init__(self, dataset: Dataset, settings: Training) -> None:
        super().__init__()
        self.tagged, self.smoothing = dataset.tagged, settings.label_smoothing
        power = 0 if dataset.tagged else settings.class_weight_power
        weights = class_weights(dataset.train.labels, len(dataset.labels), power)
        self.register_buffer("weights", weights)

    def forward(self, logits: Tensor, labels: Tensor, targets: Tensor | None = None) -> Tensor:
        if self.tagged and targets is not None:
            smoothed = targets + self.smoothing * (0.5 - targets) / logits.shape[1]
            losses = functional.binary_cross_entropy_with_logits(logits, smoothed, reduction="none")
            return losses.sum(dim=1).mean()
        losses = functional.cross_entropy(
            logits,
            labels if targets is None else targets,
            reduction="none",
            label_smoothing=self.smoothing,
        )
        return (losses * self.weights[labels]).mean()


class Objective(nn.Module):
    def __init__(self, model: Classifier, recipe: Recipe, dataset: Dataset) -> None:
        super().__init__()
        self.model = model
        perturbations = recipe.model.perturbations(recipe.twin)
        self.element_dropout, self.feature_noise, self.completeness = perturbations
        self.criterion = Criterion(dataset, recipe.training)

    def batch(self, elements: Elements, labels: Array) -> dict[str, Array]:
        """What `forward` takes, but for `taught`."""
        batch = {"labels": labels, **elements.feed()}
        if self.element_dropout or self.completeness:
            everywhere = np.ones((len(elements), elements.lengths.max()), dtype=bool)
            blank = elements.blanked(everywhere).feed()
            batch |= {_BLANK + name: values for name, values in blank.items()}
        return batch

    def forward(self, labels: Tensor, taught: Tensor | None = None, **feed: Tensor) -> Tensor:
        """`taught` are class probabilities to learn in place of the labels."""
        blank = {name: feed.pop(_BLANK + name) for name in list(feed) if _BLANK + name in feed}
        with torch.autocast(labels.device.type, enabled=False):
            inputs = self.model.features(feed)
            neutral = self.model.features(blank)["elements"] if blank else None
        elements, segments = inputs["elements"], inputs.get("segments")
        if self.feature_noise:  # zeros are padding, or features that an element lacks
            elements = elements + self.feature_noise * torch.randn_like(elements) * (elements != 0)
        if neutral is not None and self.element_dropout:
            dropped = torch.rand(elements.shape[:2], device=elements.device) < self.element_dropout
            elements = _mixed(elements, neutral, dropped)
        evidence = self.model(elements, segments)
        loss: Tensor = self.criterion(self.model.logits(evidence), labels, taught)
        if neutral is not None and self.completeness:
            selected = self._logits_of_the_selected(evidence, elements, segments, neutral)
            loss = loss + self.completeness * self.criterion(selected, labels, taught)
        return loss + self.model.penalty(evidence, segments, labels)

    def _logits_of_the_selected(
        self,
        evidence: Evidence,
        elements: Tensor,
        segments: Tensor | None,
        neutral: Tensor,
    ) -> Tensor:
        """The logits when the whole model sees only what it selected.

        The selector and the weights read the whole input, so they can pass the label on through
        elements that no part holds. A loss on these makes that a losing strategy.
        """
        unselected = evidence.gates.detach().amax(dim=1) == 0
        again = self.model(_mixed(elements, neutral, unselected), segments)
        return self.model.logits(again)
