"""Running a torch classifier over many inputs."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from protoserve._core.arrays import Array
from protoserve.kinds import Elements, batches_by_length
from protoserve.results.gathering import gathered
from protoserve.results.outputs import Outputs
from protoserve_training.loop import tensors
from protoserve_training.models.evidence import Classifier, Evidence


@torch.no_grad()
def evidence_batches(model: Classifier, elements: Elements) -> Iterator[tuple[Array, Evidence]]:
    model.eval()
    for rows in batches_by_length(elements.lengths, 4096):
        feed = tensors(elements.take(rows).feed(), model.bias.device)
        yield rows, model(**model.features(feed))


def gather(model: Classifier, elements: Elements, *names: str) -> list[Tensor]:
    """The named fields of `Evidence`, in the rows' order, on the CPU."""
    order, found = [], []
    for rows, evidence in evidence_batches(model, elements):
        order.append(rows)
        found.append([getattr(evidence, name).float().cpu() for name in names])
    back = torch.from_numpy(np.argsort(np.concatenate(order)))
    return [torch.cat(column)[back] for column in zip(*found, strict=True)]


def outputs_of(model: Classifier, evidence: Evidence) -> dict[str, Tensor]:
    """By the names that the graph gives them."""
    outputs = {
        "logits": model.logits(evidence),
        "contributions": evidence.contributions,
        "weights": evidence.weights,
    }
    if model.tables:
        outputs["similarities"] = model.similarities(evidence)
    if model.selects:
        outputs["masks"] = evidence.margins > 0
    if evidence.key_gates is not None:
        outputs["key_masks"] = evidence.key_gates > 0
    for name in ("nearest", "places", "typicality", "traits", "measures"):
        if (values := getattr(evidence, name)) is not None:
            outputs[name] = values
    return outputs


@torch.no_grad()
def answers(model: Classifier, elements: Elements) -> Outputs:
    """What the exported model will give, less the masks."""
    apart, order, pieces = elements.apart(), [], []
    bias = model.bias.cpu().numpy()
    for rows, evidence in evidence_batches(model, apart.each if apart else elements):
        named = outputs_of(model, evidence).items()
        outputs = Outputs(**{k: v.cpu().numpy() for k, v in named if "masks" not in k})
        pieces.append(outputs if apart else gathered(outputs, None, bias))
        order.append(rows)
    joined = Outputs.join(pieces).take(np.argsort(np.concatenate(order)))
    return gathered(joined, apart, bias) if apart else joined


def summed(model: Classifier, contributions: Tensor) -> Tensor:
    return model.bias.detach().cpu() + contributions.sum(dim=1)
