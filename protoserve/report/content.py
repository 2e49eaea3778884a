"""What the pages draw, cut down and compressed so that a day of ECG stays under 15 MB."""

import base64
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import orjson

from protoserve._core.arrays import Array
from protoserve.bundle import Bundle
from protoserve.ecg.rhythm.episodes import LABELS, Episode
from protoserve.ecg.scored import Beats, join, summary_of
from protoserve.ecg.summary.figures import moving_rates
from protoserve.ecg.summary.stretches import Stretch, merged
from protoserve.results import Results

MOST_BEATS, MOST_ROWS, MOST_HOURS = 6000, 2000, 26
_LEAST_PER_GROUP = 20  # so that rare kinds of beat survive the sampling
_TRACE_BYTES = 9_000_000
_PAGE = 625  # samples of the trace that share an offset and a gain
_BINS = 288
_MOST_EPISODES = 12  # of each label that are explained: the longest


def _packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 4)).decode()


def _heading(bundle: Bundle, title: str) -> dict[str, Any]:
    return {
        "title": title.encode(errors="replace").decode(),
        "name": bundle.manifest.name,
        "version": bundle.manifest.version,
        "prototypes": [prototype.model_dump() for prototype in bundle.catalogue.prototypes],
    }


def model_content(bundle: Bundle) -> dict[str, Any]:
    manifest = bundle.manifest
    return {
        **_heading(bundle, manifest.name),
        **bundle.catalogue.model_dump(),
        "labels": manifest.labels,
        "metrics": manifest.metrics,
        "card": bundle.card,
    }


def _trace(stretches: list[Stretch], lead: int) -> dict[str, Any]:
    signal = np.concatenate([stretch.trace[lead] for stretch in stretches])
    pages = np.pad(
        signal, (0, -len(signal) % _PAGE), "edge" if len(signal) else "constant"
    ).reshape(-1, _PAGE)
    low, high = pages.min(axis=1, keepdims=True), pages.max(axis=1, keepdims=True)
    budget = _TRACE_BYTES / len(stretches[0].leads)
    for levels in (250, 120, 60, 30, 20):
        gains = np.maximum(high - low, 1e-30) / levels
        steps = np.diff(
            ((pages - (low + high) / 2) / gains).round().clip(-125, 125).astype(np.int8),
            prepend=np.int8(0),
        )
        if len(packed := _packed(steps.tobytes()[: len(signal)])) <= budget:
            break
    offsets, gains = (
        [float(f"{value:.5g}") for value in column[:, 0]] for column in ((low + high) / 2, gains)
    )
    return {
        "steps": packed,
        "page": _PAGE,
        "offsets": offsets,
        "gains": gains,
        "step": stretches[0].step,
    }


def _timeline(samples: Array, labels: Array, rates: Array, length: int) -> dict[str, Any]:
    count = int(np.clip(len(samples) // 4, 1, _BINS))
    bins = samples * count // max(length, 1)
    known = ~np.isnan(rates)
    totals, beats = (np.bincount(bins[known], weights, count) for weights in (rates[known], None))
    return {
        "rates": [
            round(total / n, 1) if n else None
            for total, n in zip(totals.tolist(), beats.tolist(), strict=True)
        ],
        "counts": {
            str(k): np.bincount(bins[labels == k], minlength=count).tolist()
            for k in np.unique(labels)
            if k != "N"
        },
    }


def _resembled(beats: Beats) -> list[str | None]:
    """The prototype nearest to each beat's strongest evidence."""
    outputs, slots = beats.outputs, beats.bundle.manifest.slots
    if outputs.similarities is None:
        return [None] * len(beats)
    lead, similarities = outputs.strongest()
    return [
        slots[slot % len(slots)].prototypes[place]
        for slot, place in zip(lead.tolist(), similarities.argmax(axis=1).tolist(), strict=True)
    ]


def _lean_beat(beat: dict[str, Any]) -> dict[str, Any]:
    height = float(np.ptp(beat["usual"])) or 1.0
    parts = {"intervals": slice(-2, None), "usual_s": slice(1), "measured_s": slice(None)}
    return {
        **{
            name: (np.array(beat[name]) * 100 / height).clip(-999, 999).round().astype(int).tolist()
            for name in ("wave", "usual")
        },
        **{name: np.round(beat[name][part], 3).tolist() for name, part in parts.items()},
        "place": [round(beat["place"][0], 1), beat["place"][1]],
        "lead": beat.get("lead"),
        "second": _lean_beat(beat["second"]) if "second" in beat else None,
    }


def _episodes(episodes: Sequence[Episode]) -> list[dict[str, Any]]:
    """The most serious first, and within a label the longest."""
    shown = []
    for label in LABELS:
        own = sorted((one for one in episodes if one.label == label), key=lambda e: -e.duration_s)
        shown += [episode.to_dict(inputs=True) for episode in own[:_MOST_EPISODES]]
        shown += [{**episode.figures(), "rule": episode.rule} for episode in own[_MOST_EPISODES:]]
    return shown


def _resembled_by(episodes: list[dict[str, Any]], bundle: Bundle) -> list[dict[str, Any]]:
    """All the beat model's prototypes, and those of the other networks that are named."""
    evidence = (
        piece for one in episodes for piece in one.get("explanation", {}).get("evidence", [])
    )
    named = {near["id"] for piece in evidence for near in piece["prototypes"]}
    named |= {prototype.id for prototype in bundle.catalogue.prototypes}
    return [one.model_dump() for name, one in bundle.prototypes.items() if name in named]


def _lean(row: dict[str, Any]) -> dict[str, Any]:
    """A beat's row with only the digits that its picture shows."""
    row["input"] = _lean_beat(row["input"])
    for evidence in row["evidence"]:
        del evidence["contribution"], evidence["weight"]
        evidence["support"] = round(evidence["support"], 3)
    for name in ("probabilities", "logits", "bias"):
        row[name] = {label: round(value, 3) for label, value in row[name].items()}
    return row


def _recording(blocks: Iterator[Beats]) -> dict[str, Any]:
    stretches: list[Stretch] = []
    groups: dict[tuple[str, str | None], list[int]] = {}
    kept: list[Beats] = []
    ranks, rng = np.zeros(0), np.random.default_rng(0)
    for beats in blocks:
        stretches += [
            s if s.start * s.step < MOST_HOURS * 3600 * s.fs else s.without_trace()
            for s in beats.stretches
        ]
        abnormal = np.flatnonzero(beats.labels != "N")
        rank = rng.random(len(beats)) + 2
        for row, key in zip(
            abnormal,
            zip(beats.labels[abnormal].tolist(), _resembled(beats[abnormal]), strict=True),
            strict=True,
        ):
            groups.setdefault(key, []).append(int(beats.samples[row]))
            rank[row] -= 1 + (len(groups[key]) <= _LEAST_PER_GROUP)
        ranks = np.concatenate([ranks, rank])
        best = np.sort(np.argsort(ranks, kind="stable")[:MOST_BEATS])
        kept, ranks = [replace(join([*kept, beats])[best], stretches=[])], ranks[best]
    shown, summary = kept[0], summary_of(stretches, kept[0].bundle.manifest)
    assert shown.bundle.manifest.ecg is not None
    whole = merged(stretches)
    samples, labels = whole.samples, whole.labels
    rates = moving_rates(whole.before_s, shown.bundle.manifest.ecg.rules.rate_intervals)
    episodes = _episodes(whole.episodes)
    data = {
        "gaps": np.diff(samples, prepend=0).tolist(),
        "labels": labels.tolist(),
        "rows": [_lean(row) for row in shown.to_dicts(inputs=True)],
        "episodes": episodes,
        "timeline": _timeline(samples, labels, rates, whole.received),
        "groups": [
            {
                "label": label,
                "prototype": prototype,
                "beats": np.searchsorted(samples, members).tolist(),
            }
            for (label, prototype), members in sorted(
                groups.items(), key=lambda item: -len(item[1])
            )
        ],
    }
    omissions = []
    if len(shown) < len(samples):
        omissions.append(
            f"This report counts all {len(samples):,} beats, and leaves out the explanations of "
            f"{len(samples) - len(shown):,}. It explains {len(shown.abnormal()):,} of the "
            f"{(labels != 'N').sum():,} abnormal ones. Write JSONL or Parquet for every beat."
        )
    if summary["duration_s"] > MOST_HOURS * 3600:
        omissions.append(f"The strip shows the signal of the first {MOST_HOURS} hours only.")
    return {
        "prototypes": _resembled_by(episodes, shown.bundle),
        "summary": summary,
        "trace": _trace(stretches, 0),
        "second_trace": _trace(stretches, 1) if len(whole.leads) > 1 else None,
        "data": _packed(orjson.dumps(data)),
        "omissions": omissions,
    }


def _rows(blocks: Iterator[Results]) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    counts: Counter[str] = Counter()
    for results in blocks:
        rows += results[: MOST_ROWS - len(rows)].to_dicts(inputs=True)
        counts.update(results.labels.tolist())
    omitted = (
        f"This report shows the first {len(rows):,} of {counts.total():,} rows. Write JSONL or "
        "Parquet for all."
    )
    return {
        "counts": dict(counts.most_common()),
        "data": _packed(orjson.dumps({"rows": rows})),
        "omissions": [omitted] * (len(rows) < counts.total()),
    }


def report_content(blocks: Iterable[Results], title: str) -> dict[str, Any]:
    coming: Any = iter(blocks)
    first = next(coming)
    body = (_recording if isinstance(first, Beats) else _rows)(chain([first], coming))
    return {**_heading(first.bundle, title), **body}
