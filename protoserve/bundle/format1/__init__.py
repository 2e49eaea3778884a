"""What bundles and runs of format 1 took from the code of their day. Never change any of it."""

from pathlib import Path
from typing import Any

from protoserve.bundle.format1.features import beat_features

__all__ = ["DETECTOR", "beat_features", "migrated"]

DETECTOR = Path(__file__).with_name("detector.onnx")
_PIPELINE = {
    "resampling": {"cutoff_hz": 35, "reach_s": 0.1, "taper": 5, "bridged_s": 0.04},
    "detection": {
        "reach": 3,
        "reach_back": 3,
        "peak_back": 5,
        "peak_ahead": 3,
        "memory": 160,
        "memory_step": 4,
        "quiet": 0.25,
        "quiet_rank": 0.8,
        "flat_frames": 3,
        "guard_before": 1,
        "guard_after": 2,
        "refractory": 6,
        "beat_logit": 0,
        "faint": 0.12,
        "faint_logit": 3,
        "faint_reach": (6, 10),
        "noise_logit": -1,
        "blocked": None,
        "narrow": None,
        "doubt_logit": -4,
        "doubt_frames": 4,
        "doubt_range": (-7, 1),
        "unsure": (0, 0),
        "unsure_noise_logit": 0,
        "fast_logit": None,
        "fast_frames": 4,
        "edge": 8,
    },
    "watching": None,
    "leads": {"count": 1, "apart": 3, "noisy_logit": -4, "margin": 2, "audition_s": 60},
    "centring": {"search": 16, "focus": 13, "furthest": 9, "baseline": 94, "peak": 7},
    "history": {
        "warm_up_s": 7,
        "means": (80, 400),
        "recent": 64,
        "typical": 23,
        "refresh": 16,
        "spread_rank": 15,
        "young_spread": 0.02,
        "shortest_s": 0.15,
        "longest_s": 3,
        "default_s": 0.8,
        "longest_next_s": 2,
        "holding": None,
    },
    "fibrillation": None,
    "rules": {
        "pause_s": 2,
        "open_pause_s": None,
        "rate_intervals": 8,
        "bigeminy_cycles": 3,
        "run_beats": 3,
        "fast_bpm": 100,
        "run_ends_bpm": 90,
        "slow_bpm": 50,
        "tachycardia": (12, 9),
        "bradycardia": (5, 4),
        "paced": (8, 6),
        "verdict_af_s": 30,
        "verdict_read": 0.5,
        "plausible_bpm": (35, 180),
        "warned_share": 0.5,
    },
}
_IMPLIED: dict[str, dict[str, Any]] = {  # by kind
    "beat": {
        "input": {"typical_spread": 0.02, "hears_rhythms": False},
        "ecg": _PIPELINE,
    },
    "series": {"input": {"furthest_stds": 1e3}},
}


def migrated(values: dict[str, Any]) -> dict[str, Any]:
    """A manifest or a run, with all that format 1 left unsaid. Other formats pass unchanged."""
    if values["format_version"] != 1:
        return values
    implied = _IMPLIED.get(values["input"]["kind"], {})
    return {**values, **implied, "input": values["input"] | implied.get("input", {})}
