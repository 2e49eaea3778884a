"""What bundles and runs up to format 2 took from the code of their day. Never change any of it."""

from pathlib import Path
from typing import Any

CALIPERS = Path(__file__).with_name("calipers.npz")
_PIPELINE: dict[str, Any] = {
    "detection": {"steepest_gain": 1000, "qrs_size": None},
    "watching": {"full_trust": 1.01, "noise_weight": 1},
    "leads": {"veto_logit": -10, "veto_weight": 0.5, "audition_logit": 3},
    "centring": {"rounds": 2},
    "history": {
        "most_danger": 0.5,
        "lateness_decimals": 3,
        "earlier_beats": 4,
        "holding": {
            "p_wave_likeness": 0.5,
            "qrs": (33, 58),
            "p_wave": (13, 33),
            "updates_back": 3,
            "unknown_s": 1,
        },
    },
    "fibrillation": {"edge_s": 2.5},
    "rules": {
        "flatline_s": None,
        "open_pause_margin": 0.1,
        "pause_overlap_s": 0.5,
        "joined_beats": 64,
        "same_beat_s": 0.075,
        "shortest_kept_s": 4,
        "verdict_af_share": 0.5,
        "verdict_dangerous": ("VF", "VT"),
        "verdict_not_sinus": ("SVT", "pause", "paced", "bigeminy", "trigeminy"),
        "verdict_beats": 3,
    },
}
_OVERRIDES = {"slowest_bpm": 0, "vt_danger": 0.5, "spiky": 0, "spiky_logit": 12, "spiky_rank": 3}


def _filled(stated: Any, implied: Any) -> Any:
    """A stage that the bundle lacks stays None."""
    if not (isinstance(stated, dict) and isinstance(implied, dict)):
        return stated
    return implied | {name: _filled(value, implied.get(name)) for name, value in stated.items()}


def migrated(values: dict[str, Any]) -> dict[str, Any]:
    """A manifest or a run, with all that format 2 left unsaid. Later formats pass unchanged."""
    if values["format_version"] > 2:
        return values
    ecg = _filled(values.get("ecg"), _PIPELINE)
    if isinstance(ecg, dict) and isinstance(watching := ecg.get("watching"), dict):
        overrides = {name: watching.pop(name, value) for name, value in _OVERRIDES.items()}
        watching["overrides"] = overrides
    return {**values, "ecg": ecg}
