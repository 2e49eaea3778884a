"""`train` writes a run for `protoserve_export.export`. `evaluate` and `audit` check a bundle."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from protoserve_training.evaluation.evaluating import evaluate

if TYPE_CHECKING:
    from protoserve_export.estimator import Classifier
    from protoserve_training.auditing.auditing import Audit, audit
    from protoserve_training.training import train

__all__ = ["Audit", "Classifier", "audit", "evaluate", "train"]
# The estimator both trains and exports, so it lives above both. Only its public name is here.
_NEED_TORCH = {"Classifier": "protoserve_export.estimator", "train": f"{__name__}.training"}
_NEED_TORCH |= dict.fromkeys(["Audit", "audit"], f"{__name__}.auditing.auditing")


def __getattr__(name: str) -> Any:
    if name in _NEED_TORCH:
        return getattr(import_module(_NEED_TORCH[name]), name)
    raise AttributeError(f"module 'protoserve_training' has no attribute {name!r}")
