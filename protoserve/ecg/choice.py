"""Opening the leads of a file that are to be scored."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from protoserve.ecg.signal.detector import FRAME, Detector
from protoserve.ecg.signal.rate import checked_ecg_rate, ecg_resampler
from protoserve.ecg.signal.stages import Stages
from protoserve.errors import InputError, UsageError
from protoserve.signals.formats import Recording, named, naming, open_channels
from protoserve.signals.formats.delimited import piped_sheet
from protoserve.signals.leads import Leads
from protoserve.signals.resample import State

LeadChoice = str | int | Sequence[str | int] | None
MOST_LEADS = 2
PIPE = "standard input"
_MOST_TRIED = 16  # channels
_SURE_LOGIT = 3


def named_leads(lead: LeadChoice) -> list[str]:
    wanted = [] if lead is None else [lead] if isinstance(lead, str | int | np.integer) else lead
    names = list(dict.fromkeys(map(str, wanted)))
    if len(names) > MOST_LEADS:
        raise UsageError(f"{len(names)} leads were named, and at most two are read. Name fewer.")
    return names


def _noise(recording: Recording, stages: Stages) -> float:
    """The detector's mean noise logit over the start of a channel, where it finds beats."""
    settings = stages.settings
    wanted, resampler = (
        settings.leads.audition_s * recording.fs,
        ecg_resampler(recording.fs, settings.resampling),
    )
    detector = Detector(stages.detector, settings.detection)
    before, after = (
        (np.zeros(frames * FRAME, np.float32), np.full(frames * FRAME, State.OUTSIDE, np.int8))
        for frames in (detector.history, detector.lookahead + 2)
    )
    pieces = [before]
    for block in recording.blocks():
        pieces.append(resampler.push(block[: int(wanted) - resampler.received]))
        if resampler.received >= int(wanted):
            break
    samples, states = (np.concatenate(column) for column in zip(*pieces, after, strict=True))
    usable = len(samples) // FRAME * FRAME
    reading = detector.read(samples[:usable], states[:usable])
    low, high = settings.detection.doubt_range
    noise = np.where(reading.states == State.READABLE, reading.noise.clip(2 * low, high), high)
    return float(noise[detector.decided].mean()) if (reading.peaks > _SURE_LOGIT).any() else high


def _candidates(
    open_lead: Callable[[float | None, str | None], Recording],
    fs: float | None,
    names: list[str],
    most: int,
) -> list[Recording]:
    """The named leads, or else the file's ECG channels that can be read along with the first."""
    every = [open_lead(fs, name) for name in names] or [open_lead(fs, None)]
    if every[-1].fs != every[0].fs:
        raise InputError(f"the leads {' and '.join(names)} differ in rate. Name one.")
    for number in () if names else every[0].others[: most - 1]:
        with suppress(InputError):
            every += [one for one in [open_lead(fs, number)] if one.fs == every[0].fs]
    return every


def piped_leads(
    pipe: io.BufferedIOBase, fs: float | None, lead: LeadChoice, most: int, encoding: str | None
) -> Leads:
    """A pipe cannot be tried first, so its leads go by their names."""
    with naming(PIPE):
        sheet, copies = piped_sheet(pipe, encoding)
        every = _candidates(sheet.recording, fs, named_leads(lead), most)
    del copies[len(every) :]
    return Leads([named(recording, PIPE) for recording in every])


def open_leads(
    path: Path, fs: float | None, lead: LeadChoice, stages: Stages, encoding: str | None = None
) -> Leads:
    """Those that are named. If none is: of two, both, and of more, the two with the least noise.

    The lead with the best name stays unless others are far cleaner, and comes first.
    """
    settings, names = stages.settings.leads, named_leads(lead)
    most = _MOST_TRIED if settings.count > 1 else 1
    every = _candidates(open_channels(path, encoding), fs, names, most)
    with naming(path):
        checked_ecg_rate(every[0].fs)
    if names or len(every) <= settings.count:
        return Leads(every)
    noise = np.array([_noise(recording, stages) for recording in every])
    if noise[0] < max(np.sort(noise)[1] + settings.margin, settings.noisy_logit - settings.margin):
        noise[0] = -np.inf
    return Leads([every[i] for i in np.sort(np.argsort(noise, kind="stable")[: settings.count])])
