"""Moving GAProtoNet's prototypes onto real texts, so what is shown is what is computed with."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from torch import Tensor

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Prototype
from protoserve.errors import InputError
from protoserve_training.data.examples import Examples
from protoserve_training.inference import gather
from protoserve_training.models.evidence import Evidence, unit
from protoserve_training.models.gaprotonet import GAProtoNet
from protoserve_training.objective import class_weights

_REFIT_STEPS = 200


@torch.no_grad()
def seed_prototypes(model: GAProtoNet, train: Examples, rng: np.random.Generator) -> None:
    """Start each prototype on a text of its class, where the data is."""
    rows = np.array([rng.choice(np.flatnonzero(train.labels == kin)) for kin in model.kin.tolist()])
    (texts,) = gather(model, train.elements.take(rows), "vectors")
    model.prototypes.copy_(texts[:, 0] + 0.1 * model.prototypes.cpu())


@torch.no_grad()
def _spread(model: GAProtoNet, texts: Tensor, labels: Tensor) -> None:
    """Training draws a class's prototypes together. Each goes to a cluster of the class's texts."""
    right = model.logits(model.attend(texts)).argmax(dim=1) == labels
    for label in model.kin.unique():
        own, members = model.kin == label, texts[right & (labels == label)].unique(dim=0)
        if len(members) >= (count := int(own.sum())):
            clusters = KMeans(count, random_state=0).fit(members.cpu().numpy())
            model.prototypes[own] = torch.from_numpy(clusters.cluster_centers_).to(texts.device)


@torch.no_grad()
def _sharpen(model: GAProtoNet, texts: Tensor) -> None:
    """The nearest prototype typically gets exp(`nearness`) times the next one's weight."""
    first, second = (texts @ model.prototypes.T).topk(2, dim=1).values.T
    model.sharpness.copy_(model.settings.nearness / (first - second).median().clamp(min=2e-3))


def _assign(model: GAProtoNet, train: Examples, texts: Tensor) -> Array:
    """The nearest text to each prototype, of its class if there are enough, and no text twice."""
    distinct = np.unique(train.groups, return_index=True)[1]
    if len(distinct) < len(model.kin):
        raise InputError(
            f"{len(model.kin)} prototypes need as many distinct training texts, and there are "
            f"{len(distinct)}. Lower model.prototypes."
        )
    distances = torch.cdist(unit(model.prototypes.detach().cpu()), texts[distinct]).numpy()
    strangers = model.kin.cpu().numpy()[:, None] != train.labels[distinct]
    return np.asarray(distinct[linear_sum_assignment(distances + 10 * strangers)[1]])


@torch.no_grad()
def _keep_keys(model: GAProtoNet, before: Tensor) -> None:
    """Change the key layer the least that gives the moved prototypes the keys that they had."""
    size = before.shape[1] ** 0.5
    old, new = unit(before) * size, unit(model.prototypes) * size
    gram = new @ new.T + 0.01 * size**2 * torch.eye(len(new), device=new.device)
    model.key.weight += (model.key(old) - model.key(new)).T @ torch.linalg.solve(gram, new)


def _refit(model: GAProtoNet, texts: Tensor, labels: Tensor, weights: Tensor) -> None:
    """Fit the layers above the encoder to the moved prototypes, on the texts' stored vectors."""
    above = [*model.query.parameters(), *model.key.parameters(), model.classifier, model.bias]
    optimizer = torch.optim.AdamW(above, lr=2e-4)
    for _ in range(_REFIT_STEPS):
        rows = torch.randint(len(texts), (256,), device=texts.device)
        evidence = model.attend(texts[rows])
        loss = torch.nn.functional.cross_entropy(model.logits(evidence), labels[rows], weights)
        optimizer.zero_grad()
        (loss + model.penalty(evidence, None, labels[rows])).backward()
        optimizer.step()


def project(
    model: GAProtoNet, train: Examples, names: list[str], class_weight_power: float
) -> tuple[list[Prototype], Evidence]:
    """Return the prototypes, and the training texts' final evidence."""
    texts = gather(model, train.elements, "vectors")[0][:, 0]
    device = model.bias.device
    texts, labels = texts.to(device), torch.from_numpy(train.labels).to(device)
    before = model.prototypes.detach().clone()
    if model.settings.nearness:
        _spread(model, texts, labels)
    rows = _assign(model, train, texts.cpu())
    with torch.no_grad():
        model.prototypes.copy_(texts[rows])
        model.kin.copy_(labels[rows])
    _keep_keys(model, before)
    _sharpen(model, texts)
    _refit(
        model, texts, labels, class_weights(train.labels, len(names), class_weight_power).to(device)
    )
    prototypes = [
        Prototype(
            id=f"p{i}",
            head=None,
            label=names[train.labels[row]],
            input=train.elements.source(row),
            references=[str(train.references[row])],
        )
        for i, row in enumerate(rows)
    ]
    with torch.no_grad():
        return prototypes, model.attend(texts)
