"""The XML of resting ECGs: GE's MUSE and HL7's aECG. No field about the patient is ever kept."""

import base64
import io
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from protoserve._core.arrays import Array
from protoserve.errors import InputError
from protoserve.signals.clock import Clock
from protoserve.signals.formats.recording import (
    Channel,
    Channels,
    in_blocks,
    millivolts_in,
)
from protoserve.tables.textfile import whole_bytes

_LARGEST_BYTES = 64 << 20
_DEEPEST, _MOST_ELEMENTS = 64, 1_000_000
_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6}


class _Lead(NamedTuple):
    name: str
    samples: Array
    millivolts: float | None


def _root(path: Path) -> Element:
    """With no namespace in its tags."""
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import iterparse

    depth = 0
    try:
        parsed = iterparse(io.BytesIO(whole_bytes(path, _LARGEST_BYTES)), ("start", "end"))
        for count, (event, element) in enumerate(parsed):
            depth += 1 if event == "start" else -1
            element.tag = element.tag.rpartition("}")[2]
            if depth > _DEEPEST or count > 2 * _MOST_ELEMENTS:
                raise InputError("it has more elements, or deeper ones, than an ECG needs.")
    except DefusedXmlException:
        raise InputError(
            "it declares XML entities, which are never expanded. Remove them."
        ) from None
    root: Element = parsed.root
    return root


def _channels(leads: list[_Lead], fs: float, clock: Clock) -> Channels:
    def channel(lead: int, _: list[str]) -> Channel:
        return Channel(fs, leads[lead].millivolts, partial(in_blocks, leads[lead].samples))

    return Channels([lead.name for lead in leads], channel, clock)


def _scaled(unit: str, scale: str | None) -> float | None:
    millivolts = millivolts_in(unit)
    return millivolts * float(scale.replace(",", ".")) if millivolts and scale else None


def open_muse(path: Path) -> Channels:
    """Its rhythm strip. The median beat is no recording."""
    root = _root(path)
    strip = root.find("Waveform[WaveformType='Rhythm']")
    if strip is None:
        raise InputError("it has no rhythm strip. Export it with its waveforms.")
    leads = [
        _Lead(
            lead.findtext("LeadID", "").strip(),
            np.frombuffer(base64.b64decode(lead.findtext("WaveFormData", "")), "<i2"),
            _scaled(
                lead.findtext("LeadAmplitudeUnits", ""), lead.findtext("LeadAmplitudeUnitsPerBit")
            ),
        )
        for lead in strip.findall("LeadData")
    ]
    fs = float(strip.findtext("SampleBase", "")) * 10 ** int(strip.findtext("SampleExponent", "0"))
    day, time = (
        root.findtext(f"TestDemographics/Acquisition{part}", "") for part in ("Date", "Time")
    )
    start = re.sub(r"^(\d\d)-(\d\d)-(\d{4})", r"\3-\1-\2", f"{day} {time}")
    return _channels(leads, fs, Clock.stated(start))


def _attribute(parent: Element, tag: str, name: str = "value") -> str:
    child = parent.find(tag)
    return "" if child is None else child.get(name, "")


def _sequence_set(sequences: Element) -> Channels:
    leads = []
    fs, start = 0.0, ""
    for sequence in sequences.findall("component/sequence"):
        code = _attribute(sequence, "code", "code")
        if code.startswith("TIME_"):
            unit_s = _SECONDS[_attribute(sequence, "value/increment", "unit") or "s"]
            fs = round(1 / (float(_attribute(sequence, "value/increment")) * unit_s), 4)
            stamp = _attribute(sequence, "value/head") * (code == "TIME_ABSOLUTE")
            start = re.sub(r"^(\d{4})(..)(..)(..)(..)(..)", r"\1-\2-\3T\4:\5:\6", stamp)
        elif code.startswith("MDC_ECG_LEAD_"):
            unit, scale = (_attribute(sequence, "value/scale", name) for name in ("unit", "value"))
            samples = np.array(sequence.findtext("value/digits", "").split(), np.float32)
            name = code.removeprefix("MDC_ECG_LEAD_").replace("AV", "aV")
            leads.append(_Lead(name, samples, _scaled(unit, scale)))
    return _channels(leads, fs, Clock.stated(start))


def aecg_sets(path: Path, _: str | None) -> list[Callable[[], Channels]]:
    """Each set of leads that were recorded together. Derived beats are left out."""
    series = _root(path).findall("component/series")
    rhythms = [one for one in series if _attribute(one, "code", "code") != "REPRESENTATIVE_BEAT"]
    sets = [sequences for one in rhythms for sequences in one.findall("component/sequenceSet")]
    if not sets:
        raise InputError("it has no rhythm strip. Export it with its waveforms.")
    return [partial(_sequence_set, sequences) for sequences in sets]
