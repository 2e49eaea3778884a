"""Which records are tried, and in which ways."""

import csv
import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from protoserve_training.ecg.corpus import Corpus, Resting
from protoserve_training.ecg.records import annotated_records
from protoserve_training.ecg.strips import Strip
from protoserve_training.recipe import load_recipe
from scorecard import annotated, labelled, standstill
from scorecard.sheet import Reader, Sheet

Part = Literal["validation", "reporting"]
RATIOS_DB = (12, 6, 0)
_SETS = ["svdb", "nstdb", "cinc2017", "cinc2015", "nsrdb", "ludb"]
_Lead = TypeVar("_Lead", Strip, Resting)


class Trial(NamedTuple):
    set: str
    record: str
    run: Callable[[Reader], Sheet]


def _long_records(corpus: Corpus, part: Part) -> dict[str, list[Path]]:
    """In validation, DS1's held-out records stand in for DS2. No paced record is held out."""
    if part == "reporting":
        names = {"DS2": ("mitdb", "DS2"), "svdb": ("svdb", "svdb-test")}
        names["paced"] = ("mitdb", "paced-test")
        return {
            name: annotated_records(corpus.folder / folder, [records])
            for name, (folder, records) in names.items()
        }
    held = corpus.annotated("validation")
    svdb = [header for header in held if header.parent.name == "svdb"]
    return {"DS2": [header for header in held if header not in svdb], "svdb": svdb, "paced": []}


def _on_long_records(corpus: Corpus, part: Part) -> Iterator[Trial]:
    headers, noises = _long_records(corpus, part), corpus.noises(part)
    for number, header in enumerate(headers["DS2"]):
        ways = {
            "DS2, two leads": partial(annotated.with_sentences, header),
            "DS2, one lead": partial(annotated.plain, header, "1"),
            "DS2, second lead": partial(annotated.plain, header, "2"),
            "standstill": partial(standstill.standstills, header, noises),
            "shrinking": partial(standstill.shrinking, header),
        }
        for ratio_db in RATIOS_DB:
            motion = noises["em"][number % 2]
            ways[f"noise, {ratio_db} dB"] = partial(annotated.in_noise, header, motion, ratio_db)
        yield from (Trial(name, header.stem, run) for name, run in ways.items())
    for source in ("svdb", "paced"):
        for name, leads in (("one lead", "1"), ("two leads", "12")):
            for header in headers[source]:
                yield Trial(
                    f"{source}, {name}", header.stem, partial(annotated.plain, header, leads)
                )
    for kind, channels in noises.items():
        for number, noise in enumerate(channels, 1):
            name = f"{kind} {number}"
            yield Trial("pure noise", name, partial(labelled.pure_noise, name, noise))


def _by_record(leads: Iterable[_Lead]) -> Iterator[tuple[str, list[_Lead]]]:
    return ((name, list(own)) for name, own in groupby(leads, key=lambda lead: lead.name))


def _on_patches(folder: Path) -> Iterator[Trial]:
    """Their labels may not be passed on, so a card knows a strip only by a digest of its signal."""
    with (folder / "episodes.csv").open(newline="") as file:
        episodes = list(csv.DictReader(file))
    with np.load(folder / "strips.npz") as strips:
        for name, signal in strips.items():
            rhythms = {one["rhythm"] for one in episodes if one["strip"] == name}
            digest = hashlib.sha256(signal.tobytes()).hexdigest()[:8]
            yield Trial("patch", digest, partial(labelled.patch, name, signal, rhythms))


def trials(data: Path, part: Part) -> Iterator[Trial]:
    corpus = Corpus(data, load_recipe("ecg", {"data.sets": _SETS}).data)
    corpus.require(*_SETS)
    yield from _on_long_records(corpus, part)
    for recording in corpus.handheld(part):
        yield Trial("cinc2017", recording.name, partial(labelled.handheld, recording))
    for source, run in (("cinc2015", labelled.alarm), ("nsrdb", labelled.healthy)):
        for name, leads in _by_record(corpus.strips(part, source)):
            yield Trial(source, name, partial(run, leads))
    for name, resting in _by_record(corpus.resting(part)):
        yield Trial("ludb", name, partial(labelled.waves, resting))
    if (data / "patch").is_dir():  # it is in no public archive
        yield from _on_patches(data / "patch")
