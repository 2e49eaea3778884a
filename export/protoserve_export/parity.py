"""Proving that the written bundle computes what the trained model does."""

import numpy as np

from protoserve.errors import BundleError
from protoserve.model import Model
from protoserve.results import Results
from protoserve_training.inference import evidence_batches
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


def _largest_difference(model: Classifier, results: Results) -> float:
    worst = 0.0
    for rows, evidence in evidence_batches(model, results.elements):
        theirs, gates = results.outputs.take(rows), evidence.gates.numpy() > 0
        flipped = np.zeros_like(gates)
        if theirs.masks is not None:
            flipped = theirs.masks[..., : gates.shape[2]] != gates
        elif theirs.similarities is not None:
            flipped = (theirs.weights > 0).reshape(gates.shape) != gates
        if (flipped & (evidence.margins.abs().numpy() > _ROUNDING)).any():
            raise _refuse("ONNX Runtime and torch select different evidence")
        same = ~flipped.any(axis=(1, 2))
        pairs = [
            (model.logits(evidence), theirs.logits),
            (evidence.contributions, theirs.contributions),
        ]
        if theirs.similarities is not None:
            pairs.append((model.similarities(evidence), theirs.similarities))
        for ours, other in pairs:
            expected = ours.detach().numpy()[same]
            error = np.abs(expected - other[same]) / (1 + np.abs(expected))
            worst = float(np.maximum(worst, error.max(initial=0)))  # NaN must survive
    return worst


def check_parity(model: Classifier, bundle: Model, samples: list[object]) -> dict[str, float]:
    """Run real inputs through both. Return the figures, or raise if they disagree."""
    results = bundle.explain(samples)
    gap = np.abs(results.bias + results.contributions.sum(axis=1) - results.logits).max()
    if not gap <= _SUM_TOLERANCE:
        raise _refuse(f"the contributions miss the logits by {gap:.2g}")
    exact = bundle.manifest.precision == "fp32"
    some = np.unique(np.linspace(0, len(samples) - 1, _ALONE).astype(int))
    alone = np.concatenate([bundle.explain([samples[i]]).logits for i in some])
    together = results.logits[some]
    if (alone.argmax(axis=1) != together.argmax(axis=1)).any() and not np.allclose(
        alone, together, atol=_TOLERANCE
    ):
        raise _refuse("an input's label depends on what it is batched with")
    labels = np.zeros(len(samples), dtype=int)
    for rows, evidence in evidence_batches(model, results.elements):
        labels[rows] = model.logits(evidence).argmax(dim=1).numpy()
    figures = {
        "inputs": len(samples),
        "agreement": float(np.mean(labels == results.logits.argmax(axis=1))),
    }
    if exact:
        figures["difference"] = worst = _largest_difference(model, results)
        if not worst <= _TOLERANCE:
            raise _refuse(f"ONNX Runtime and torch differ by {worst:.2g}")
    elif figures["agreement"] < AGREEMENT_FLOOR:
        raise _refuse(
            f"in {bundle.manifest.precision} only {figures['agreement']:.1%} of labels agree with "
            f"the full model, and the floor is {AGREEMENT_FLOOR:.0%}",
            "Export it at full precision.",
        )
    return figures
