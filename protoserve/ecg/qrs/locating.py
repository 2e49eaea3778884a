"""From the detector's reading to a table of beats, each centred and cut out in every lead."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve._core.streams import Ragged
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.qrs.centring import centres, cut_waves, peak_offsets
from protoserve.ecg.qrs.detector import OUTPUTS, STRIDE, Reading
from protoserve.ecg.qrs.frames import FRAME, Frames
from protoserve.ecg.qrs.fusion import fused_peaks, valid_leads
from protoserve.kinds.beat import WINDOW
from protoserve.kinds.window import ORGANISED, VF
from protoserve.signals.resample import Quality


class Verdicts(NamedTuple):
    """The window model's, on each frame of a `Reading`."""

    rhythm: Array  # (stream, frame): ORGANISED, VT or VF
    danger: Array  # (stream, frame): the probability of VT or VF
    noisy: Array  # (stream, lead, frame)


class BeatTable(NamedTuple):
    """Every column is (stream, beat, ...). Positions are in the recording's own samples."""

    place: Array  # its centre; NaN where there is no beat
    anchor: Array  # the same, but no later than the end of the frame that it was found in
    sample: Array  # its R peak, or the position that the caller gave
    centres: Array  # (lead,): its centre in each
    waves: Array  # (lead, WINDOW)
    valid: Array  # (lead,): whether the lead is read there. At least one is
    danger: Array  # the probability of VT or VF around it
    # These are filled in as the recording goes on.
    rr_previous_s: Array  # NaN across an unreadable stretch
    break_at: Array  # where the next unreadable stretch starts, or the recording ends
    alarm_at: Array  # where the next frame of VT or VF starts


class Found(NamedTuple):
    beats: BeatTable  # with at least one empty place at the end of each row
    counts: Array  # (stream,)
    decided: Array  # (stream,): no more beats will be found before this sample


def no_beats(streams: int, count: int, leads: int) -> BeatTable:
    shape = streams, count
    return BeatTable(
        place=np.full(shape, np.nan),
        anchor=np.full(shape, np.inf),
        sample=np.zeros(shape, np.int64),
        centres=np.zeros((*shape, leads)),
        waves=np.zeros((*shape, leads, WINDOW), np.float32),
        valid=np.zeros((*shape, leads), bool),
        danger=np.zeros(shape, np.float32),
        rr_previous_s=np.full(shape, np.nan),
        break_at=np.full(shape, np.inf),
        alarm_at=np.full(shape, np.inf),
    )


def organised(reading: Reading) -> Verdicts:
    """For a bundle that has no window model."""
    streams, _, frames = shape = reading.quality.shape
    rhythm = np.full((streams, frames), ORGANISED)
    return Verdicts(rhythm, np.zeros((streams, frames), np.float32), np.zeros(shape, bool))


def corrected(reading: Reading, verdicts: Verdicts) -> Reading:
    """The window model hears noise that the detector misses, and tells VT or VF from noise."""
    quality = reading.quality.copy()
    quality[verdicts.noisy & ~reading.quiet & (quality == Quality.READABLE)] = Quality.NOISE
    ventricular = (verdicts.rhythm != ORGANISED)[:, None]
    quality[ventricular & (quality < Quality.FLAT)] = Quality.READABLE
    return reading._replace(quality=quality)


class QrsLocator:
    def __init__(self, settings: Pipeline) -> None:
        self._settings = settings
        self._margin = settings.detection.frames_before
        # A peak must beat its neighbours, so those of the last few outputs wait for the next step.
        self._late = settings.detection.refractory * STRIDE  # samples

    def locate(
        self, frames: Frames, reading: Reading, verdicts: Verdicts, given: Sequence[Array | None]
    ) -> Found:
        """A stream with `given` sample numbers has those for its beats."""
        valid = valid_leads(reading, self._settings.leads)
        peaks = fused_peaks(reading, valid, self._settings)
        peaks &= (verdicts.rhythm != VF).repeat(OUTPUTS, axis=1)
        streams, guesses, samples = self._guesses(frames, peaks, given)
        rows = Ragged.of(np.bincount(streams, minlength=len(given)))
        table = no_beats(len(given), rows.counts.max() + 1, valid.shape[1])

        frame = guesses // FRAME
        valid = valid[streams, :, frame + self._margin]
        valid |= ~valid.any(axis=1, keepdims=True)  # a given beat, in an unreadable stretch
        in_leads, waves = self._cut(frames, streams, guesses)
        place = (in_leads * valid).sum(axis=1) / valid.sum(axis=1)
        first_valid = np.arange(len(valid)), valid.argmax(axis=1)
        offsets = peak_offsets(waves[first_valid], self._settings.centring.peak)
        tops = (in_leads[first_valid] + offsets * frames.step).round()
        tops = tops.clip(0, np.maximum(frames.received[streams] - 1, 0))

        cells = streams, rows.ranks
        table.place[cells] = place
        table.anchor[cells] = np.minimum(place, frames.edges()[streams, frame + 1])
        table.sample[cells] = np.where(samples < 0, tops, samples)
        table.centres[cells] = in_leads
        table.waves[cells] = waves
        table.valid[cells] = valid
        table.danger[cells] = verdicts.danger[streams, frame + self._margin]
        end = (frames.first + frames.counts) * FRAME - self._late
        decided = (end - self._settings.centring.furthest) * frames.step
        return Found(table, rows.counts, np.where(frames.closing, np.inf, decided))

    def _guesses(
        self, frames: Frames, peaks: Array, given: Sequence[Array | None]
    ) -> tuple[Array, Array, Array]:
        """Each beat's stream, its place from the first frame, and the caller's sample or -1."""
        starts = frames.first * FRAME
        streams, outputs = np.nonzero(peaks)
        guesses = outputs * STRIDE + STRIDE // 2 - self._margin * FRAME
        due = (guesses >= -self._late) & (guesses < frames.counts[streams] * FRAME - self._late)
        edge = self._settings.detection.edge
        inside = (
            guesses + starts[streams]
        )  # a complex that an end of the recording cuts is left out
        whole = (inside >= edge) & ((inside + edge) * frames.step <= frames.received[streams])
        detected = np.array([own is None for own in given])[streams]
        rows = [np.stack([streams, guesses, np.full(len(streams), -1)])[:, due & whole & detected]]
        for stream, own in enumerate(given):
            if own is not None:
                ends = starts[stream] + np.array([0, frames.counts[stream] * FRAME]) - self._late
                ends = np.minimum(ends * frames.step, frames.received[stream])
                samples = own[slice(*np.searchsorted(own, ends))]
                guesses = (samples / frames.step).round().astype(np.int64) - starts[stream]
                rows.append(np.stack([np.full(len(samples), stream), guesses, samples]))
        every = np.hstack(rows)
        streams, guesses, samples = every[:, np.argsort(every[0], kind="stable")]
        return streams, guesses, samples

    def _cut(self, frames: Frames, streams: Array, guesses: Array) -> tuple[Array, Array]:
        """Centres in the recording's samples, (beat, lead), and waves, (beat, lead, WINDOW)."""
        settings = self._settings.centring
        _, leads, length = frames.samples.shape
        signal = frames.samples.ravel()
        origins = (streams[:, None] * leads + np.arange(leads)) * length + frames.behind * FRAME
        found = centres(signal, (origins + guesses[:, None]).ravel(), settings)
        waves = cut_waves(signal, found, settings.baseline).reshape(-1, leads, WINDOW)
        places = found.reshape(-1, leads) - origins + frames.first[streams, None] * FRAME
        return places * frames.step, waves
