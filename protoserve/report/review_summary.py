"""A recording's review summary: all on its page that corrections can change.

A page that has a server sends back the `Record` with its corrections, and is told again.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Manifest
from protoserve.ecg.annotations import ARTEFACT
from protoserve.ecg.findings import Finding
from protoserve.ecg.qrs.rate import HIGHEST_FS, LOWEST_FS
from protoserve.ecg.qrs.unreadable import Unreadable
from protoserve.ecg.review.amending import amended, amended_beats, intervals_of, needs_the_signal
from protoserve.ecg.review.corrections import Correction, Sample
from protoserve.ecg.rhythm.episodes import LABELS, Episode
from protoserve.ecg.rhythm.flatline import FLATLINE, flatline_words
from protoserve.ecg.rhythm.limits import RateLimitsField, checked_limits
from protoserve.ecg.rhythm.tracker import TICKS, Labelled
from protoserve.ecg.rhythm.wording import SUSTAINED_S
from protoserve.ecg.scored import summary_of
from protoserve.ecg.summary.landmarks import landmarks
from protoserve.ecg.summary.rates import moving_rates
from protoserve.ecg.summary.stretches import About, Stretch
from protoserve.ecg.summary.variability import normal_to_normal
from protoserve.ecg.summary.verdict import grounds
from protoserve.model import Model
from protoserve.signals.clock import Clock

_BINS = 288  # to a day, or to a shorter recording
_VERDICT_RULES = {"verdict_af_s", "verdict_af_share", "verdict_not_sinus"}
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Reason = Literal["missing", "flat", "noise", "fast"]


def _timeline(whole: Stretch, rates: Array) -> dict[str, Any]:
    days = whole.received / whole.fs / 86_400
    count = int(np.clip(len(whole.samples) // 4, 1, _BINS * max(days, 1)))
    bins, known = whole.samples * count // max(whole.received, 1), ~np.isnan(rates)
    totals, beats = (np.bincount(bins[known], weights, count) for weights in (rates[known], None))
    return {
        "rates": [
            round(total / n, 1) if n else None
            for total, n in zip(totals.tolist(), beats.tolist(), strict=True)
        ],
        "counts": {
            str(label): np.bincount(bins[whole.labels == label], minlength=count).tolist()
            for label in np.unique(whole.labels[whole.labels != "N"])
        },
    }


def by_gravity(episodes: Sequence[Episode]) -> list[Episode]:
    """The most serious first, and within a label the longest."""
    return sorted(episodes, key=lambda one: (LABELS.index(one.label), -one.duration_s))


def review_summary(whole: Stretch, manifest: Manifest) -> dict[str, Any]:
    assert manifest.ecg is not None
    rules = manifest.ecg.rules
    # For each beat: 0 if the interval before it is unknown, 2 if it is normal to normal, else 1.
    links = ~np.isnan(whole.rr_previous_s) * 1 + normal_to_normal(whole, rules)
    summary = summary_of([whole], manifest)
    rests_on = grounds(whole, summary["analysable_s"], summary["heart_rate"]["mean"], rules)
    limits = rules.model_dump(include=_VERDICT_RULES) | {"sustained_s": SUSTAINED_S}
    episodes = by_gravity(whole.episodes)
    return {
        "summary": summary,
        "grounds": rests_on._asdict() | limits,
        "episodes": [{**one.figures(), "rule": one.rule, "facts": one.facts} for one in episodes],
        "landmarks": [one._asdict() for one in landmarks(whole, rules)],
        "timeline": _timeline(whole, moving_rates(whole, rules)),
        "gaps": np.diff(whole.samples, prepend=0).tolist(),
        "labels": "".join(whole.labels.tolist()),
        "links": "".join(map(str, links.tolist())),
    }


class Record(BaseModel):
    """What the models made of a recording, less its signal and its explanations."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    fs: float = Field(ge=LOWEST_FS, le=HIGHEST_FS)
    leads: list[str] = Field(min_length=1, max_length=2)
    received: Sample
    start: str | None
    notes: list[str]
    clock_changes: list[tuple[float, float]] = Field(max_length=10_000)
    gaps: list[Sample] = Field(fail_fast=True)  # from each beat to the next
    labels: str = Field(pattern="^[NSVFQ]*$")
    before: list[Sample] = Field(fail_fast=True)  # in `TICKS`; 0 if unknown
    unreadable: list[tuple[Sample, Sample, Reason]] = Field(fail_fast=True)
    silences: list[tuple[Sample, float]] = Field(max_length=10_000)
    findings: list[
        tuple[Literal["VF", "VT", "AF", "flatline"], Seconds, Seconds, Seconds | None]
    ] = Field(max_length=10_000)
    votes: tuple[float, float, float, float]
    rate_limits: RateLimitsField = None

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if not len(self.gaps) == len(self.labels) == len(self.before):
            raise ValueError("its lists of beats differ in length")
        if sum(self.gaps) > self.received or 0 in self.gaps[1:]:
            raise ValueError("its beats are not in order within the recording")
        if not all(
            start < end <= self.received / self.fs + 9 for _, start, end, _ in self.findings
        ):
            raise ValueError("its episodes do not lie within the recording")
        return self

    def corrected(self, corrections: Sequence[Correction], model: Model) -> Stretch:
        settings, nothing = model.manifest.ecg, model.explain([])
        assert settings is not None
        words = {FLATLINE: flatline_words(settings.rules)}
        findings = [
            Finding(label, start_s, end_s, 0, nothing, rule=words.get(label), waves_bpm=waves_bpm)
            for label, start_s, end_s, waves_bpm in self.findings
        ]
        before = np.array(self.before, float)
        whole = Stretch(
            *(self.fs, self.leads, self.received, 1, 0, np.zeros((len(self.leads), 0))),
            [Unreadable(*span) for span in self.unreadable],
            np.cumsum(self.gaps, dtype=np.int64),
            np.array(list(self.labels), dtype=str),
            np.where(before > 0, before / TICKS, np.nan),
            [Episode(one.label, one.start_s, 0, 0, 0, None, one) for one in findings],
            np.array(self.votes),
            self.silences,
            About(Clock(self.start, changes=self.clock_changes), notes=self.notes),
            checked_limits(self.rate_limits),
        )
        beats = amended_beats(whole, corrections, settings.rules)
        true, rr_previous_s = beats.labels != ARTEFACT, intervals_of(whole, beats, settings)
        merits = np.zeros(len(rr_previous_s))
        labelled = Labelled(
            beats.samples[true], beats.labels[true], rr_previous_s, merits, lambda _: nothing
        )
        return amended(whole, beats, labelled, nothing, settings)


def record_of(whole: Stretch) -> dict[str, Any]:
    """As `Record` takes it."""
    findings = [episode.finding for episode in whole.episodes if needs_the_signal(episode)]
    return {
        "fs": whole.fs,
        "leads": list(whole.leads),
        "received": whole.received,
        "start": whole.about.clock.start,
        "notes": list(whole.about.notes),
        "clock_changes": list(whole.about.clock.changes),
        "gaps": np.diff(whole.samples, prepend=0).tolist(),
        "labels": "".join(whole.labels.tolist()),
        "before": np.nan_to_num(whole.rr_previous_s * TICKS).round().clip(0).astype(int).tolist(),
        "unreadable": [list(span) for span in whole.unreadable],
        "silences": whole.silences,
        "findings": [[one.label, one.start_s, one.end_s, one.waves_bpm] for one in findings],
        "votes": whole.votes.tolist(),
        "rate_limits": whole.rate_limits and list(whole.rate_limits),
    }
