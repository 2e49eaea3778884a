"""What the models made of a recording, from which its page derives all else."""

from typing import Any

import numpy as np

from protoserve.bundle.manifest import Manifest
from protoserve.ecg.review.amending import needs_the_signal
from protoserve.ecg.rhythm.limits import adult_limits
from protoserve.ecg.rhythm.tracker import TICKS
from protoserve.ecg.summary.stretches import Stretch
from protoserve.ecg.summary.waves import Doubt, Measured


def record_of(whole: Stretch, manifest: Manifest) -> dict[str, Any]:
    """As the page's `amending.js` describes it."""
    settings = manifest.ecg
    assert settings is not None
    findings = [episode.finding for episode in whole.episodes if needs_the_signal(episode)]
    return {
        "fs": whole.fs,
        "received": whole.received,
        "gaps": np.diff(whole.samples, prepend=0).tolist(),
        "labels": "".join(whole.labels.tolist()),
        "before": np.nan_to_num(whole.rr_previous_s * TICKS).round().clip(0).astype(int).tolist(),
        "sure": whole.sure.tolist(),
        "unreadable": [list(span) for span in whole.unreadable],
        "silences": [until for _, until in whole.silences],
        "findings": [
            {name: value for name, value in one._asdict().items() if name != "example"}
            for one in findings
        ],
        "votes": whole.votes.tolist(),
        "limits": list(whole.rate_limits or adult_limits(settings.rules)),
        "classes": manifest.labels,
        "rules": settings.rules.model_dump(),
        "longest_next_s": settings.history.longest_next_s,
        "tells_af": settings.fibrillation is not None,
    }


def waves_of(waves: Measured) -> list[list[int | None]]:
    """For each segment: its beat's sample, its lead, and in ms its interval and its four bounds."""
    bounds_ms = (1000 * waves.bounds_s).round().astype(int).astype(object)
    bounds_ms[waves.doubts != Doubt.NONE] = None
    rr_ms = (1000 * waves.rr_s).round().astype(int)
    return list(np.column_stack([waves.samples, waves.leads, rr_ms, bounds_ms]).tolist())
