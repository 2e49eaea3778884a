"""Proving that the written bundle computes what the trained model does."""

import numpy as np

from protoserve.errors import BundleError
from protoserve.kinds import Elements
from protoserve.model import Model
from protoserve_export.graph import halved
from protoserve_training.inference import answers, evidence_batches
from protoserve_training.models.evidence import Classifier

AGREEMENT_FLOOR = 0.98  # of labels, for fp16 and int8
_TOLERANCE = 1e-3
_ROUNDING = 1e-4  # a gate may differ only this near its threshold
_SUM_TOLERANCE = 1e-4
_ALONE = 32  # inputs that are also run one at a time


def _refuse(
    finding: str, cure: str = "Report it, with your torch and onnxruntime versions."
) -> BundleError:
    return BundleError(f"no bundle was written: {finding}. {cure}")


def _largest_difference(model: Classifier, bundle: Model, elements: Elements) -> float:
    worst, elements = 0.0, apart.each if (apart := elements.apart()) else elements
    for rows, evidence in evidence_batches(model, elements):
        theirs, gates = bundle.network.call(elements.take(rows).feed()), evidence.gates.numpy() > 0
        flipped = np.zeros_like(gates)
        if theirs.masks is not None:
            flipped = theirs.masks != gates
        elif theirs.similarities is not None and theirs.nearest is None and not model.matches:
            flipped = (theirs.weights > 0).reshape(gates.shape) != gates
        if (flipped & (evidence.margins.abs().numpy() > _ROUNDING)).any():
            raise _refuse("ONNX Runtime and torch select different evidence")
        same = ~flipped.any(axis=(1, 2))
        linked = same
        if evidence.nearest is not None and theirs.nearest is not None:
            # Only what has weight has links, and rounding decides whether the lightest do.
            same = ((evidence.weights.numpy() > 0) == (theirs.weights > 0)).all(axis=1)
            # Rounding decides between two that are as near. The similarities must still agree.
            alike = (evidence.nearest.numpy() == theirs.nearest).all(axis=2)
            linked = (alike | (theirs.weights == 0)).all(axis=1)
        compared = [
            (model.logits(evidence), theirs.logits, linked),
            (evidence.contributions, theirs.contributions, linked),
        ]
        if evidence.places is not None and theirs.similarities is not None:
            # Rounding decides between two places that match as well. The votes must still agree.
            same_place = (evidence.places.numpy() == theirs.places).all(axis=2)
            compared.append((model.similarities(evidence), theirs.similarities, same_place))
        elif theirs.similarities is not None:
            compared.append((model.similarities(evidence), theirs.similarities, same))
        for ours, other, alike in compared:
            expected = ours.detach().numpy()[alike]
            error = np.abs(expected - other[alike]) / (1 + np.abs(expected))
            worst = float(np.maximum(worst, error.max(initial=0)))  # NaN must survive
    return worst


def check_parity(model: Classifier, bundle: Model, samples: list[object]) -> dict[str, float]:
    """Run real inputs through both. Return the figures, or raise if they disagree."""
    results = bundle.explain(samples)
    gap = np.abs(results.bias + results.contributions.sum(axis=1) - results.logits).max()
    if not gap <= _SUM_TOLERANCE:
        raise _refuse(f"the contributions miss the logits by {gap:.2g}")
    if bundle.manifest.precision == "fp16":  # on a CPU, ONNX Runtime widens it and never overflows
        true_halves = answers(halved(model), results.elements).logits
        if not np.isfinite(true_halves).all():
            raise _refuse("in fp16 its numbers overflow", "Export it at full precision.")
    exact = bundle.manifest.precision == "fp32"
    some = np.unique(np.linspace(0, len(samples) - 1, _ALONE).astype(int))
    alone = np.concatenate([bundle.explain([samples[i]]).logits for i in some])
    together = results.logits[some]
    if (alone.argmax(axis=1) != together.argmax(axis=1)).any() and not np.allclose(
        alone, together, atol=_TOLERANCE
    ):
        raise _refuse("an input's label depends on what it is batched with")
    labels = answers(model, results.elements).logits.argmax(axis=1)
    figures = {
        "inputs": len(samples),
        "agreement": float(np.mean(labels == results.logits.argmax(axis=1))),
    }
    if exact:
        figures["difference"] = worst = _largest_difference(model, bundle, results.elements)
        if not worst <= _TOLERANCE:
            raise _refuse(f"ONNX Runtime and torch differ by {worst:.2g}")
    elif figures["agreement"] < AGREEMENT_FLOOR:
        raise _refuse(
            f"in {bundle.manifest.precision} only {figures['agreement']:.1%} of labels agree with "
            f"the full model, and the floor is {AGREEMENT_FLOOR:.0%}",
            "Export it at full precision.",
        )
    return figures
