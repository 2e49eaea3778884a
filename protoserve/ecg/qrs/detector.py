"""Finding QRS complexes and unreadable frames in each lead, with a small convolutional network.

All streams' leads are laid end to end as one signal. Each has margins that are as wide as anything
here reaches, so none can affect another.
"""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array, moving_sum, sliding_max
from protoserve._core.device import Session
from protoserve._core.streams import samples_from
from protoserve.bundle.pipeline import Detection
from protoserve.ecg.networks import padded_size
from protoserve.ecg.qrs.features import features, frame_quality, slopes_of, usual_slopes
from protoserve.ecg.qrs.frames import FRAME, Frames
from protoserve.ecg.qrs.size import SizeState, follow_size, no_size
from protoserve.signals.resample import Quality

STRIDE = 4  # samples to one output of the network
OUTPUTS = FRAME // STRIDE


class DetectorState(NamedTuple):
    slopes: Array  # (stream, lead, frame): the steepest near each; infinite where unreadable
    logits: Array  # (stream, lead, kind, output): the network's, over the last frames
    size: SizeState | None


class Reading(NamedTuple):
    """The frames being decided, after a margin of `frames_before`, and with another after them."""

    peaks: Array  # (stream, lead, output): a beat's logit, or minus infinity
    logits: Array  # (stream, lead, output): the beat logit, peak or not
    quality: Array  # (stream, lead, frame)
    noise: Array  # (stream, lead, frame): the logit
    quiet: Array  # (stream, lead, frame): far less steep than the beats before
    silent: Array  # (stream, lead, frame): too faint even for fine VF


class QrsDetector:
    def __init__(self, session: Session, settings: Detection) -> None:
        self._session = session
        self._settings = settings
        self._kinds = 2 if settings.fast_logit is None else 3  # of logit: beat, noise and too fast
        # The outputs of a reading's margin that matter, and that earlier steps have given.
        self._kept = slice(settings.reach_back * OUTPUTS, settings.frames_before * OUTPUTS)

    def start(self, leads: int) -> DetectorState:
        slopes = np.full((1, leads, self._settings.memory), np.inf, np.float32)
        outputs = self._kept.stop - self._kept.start
        logits = np.zeros((1, leads, self._kinds, outputs), np.float32)
        size = no_size(leads, self._settings) if self._settings.qrs_size else None
        return DetectorState(slopes, logits, size)

    def step_over(self, state: DetectorState, frames: Frames) -> tuple[DetectorState, Reading]:
        settings = self._settings
        margins = settings.frames_before + settings.frames_after
        width = frames.width + margins + 1  # a blank frame parts each row from the next
        first = frames.behind - settings.frames_before
        read = slice(first, first + width)

        quality = frame_quality(frames.quality, settings)
        slopes = slopes_of(frames.samples, quality, settings)
        memory = np.concatenate([state.slopes, slopes.remembered[..., read]], axis=2)
        usual = usual_slopes(memory, settings)
        size, raised = state.size, np.zeros(usual.median.shape, bool)
        if size is not None:
            size, usual, raised = follow_size(size, slopes, usual, read, frames.counts, settings)
        inputs, quiet = features(slopes, read, usual, settings)
        streams, blank = np.nonzero(np.arange(width) >= frames.counts[:, None] + margins)
        inputs[:, streams, :, blank] = 0

        logits = self._logits(inputs, state.logits, frames.first == 0)
        end_to_end = np.moveaxis(logits, 2, 0).reshape(self._kinds, -1).copy()
        by_frame = quality[..., read].flatten(), quiet.ravel(), raised.ravel()
        columns = self._read(end_to_end, inputs.reshape(2, -1), *by_frame)
        silent = slopes.steepest[..., read] < settings.silent * usual.high
        by_lead = (column.reshape(*quiet.shape[:2], -1) for column in columns)
        reading = Reading._make([*by_lead, quiet, silent])
        starts = self._kept.start + frames.counts * OUTPUTS
        state = DetectorState(
            samples_from(memory, frames.counts, settings.memory).copy(),
            samples_from(logits, starts, state.logits.shape[3]).copy(),
            size,
        )
        return state, reading

    def _logits(self, inputs: Array, kept: Array, opening: Array) -> Array:
        """(stream, lead, kind, output). Streams that are `opening` have kept none yet."""
        _, streams, leads, width, _ = inputs.shape
        skipped = 0 if opening.any() else kept.shape[3] // OUTPUTS  # frames
        signal = inputs[..., skipped:, :].reshape(1, 2, -1)
        count = signal.shape[2]
        if spare := padded_size(count, self._session) - count:
            signal = np.pad(signal, ((0, 0), (0, 0), (0, spare)))
        (new,) = self._session.run(["logits"], {"slopes": signal})
        new = new[0, : self._kinds, : count // STRIDE].reshape(self._kinds, streams, leads, -1)
        logits = np.zeros((streams, leads, self._kinds, width * OUTPUTS), np.float32)
        logits[..., skipped * OUTPUTS :] = np.moveaxis(new, 0, 2)
        logits[~opening, ..., self._kept] = kept[~opening]
        return logits

    def _read(
        self, logits: Array, inputs: Array, quality: Array, quiet: Array, raised: Array
    ) -> list[Array]:
        """The first four fields of a reading, for one long signal."""
        settings = self._settings
        beat, *others = logits
        noise, *fast = (one.reshape(-1, OUTPUTS).mean(axis=1) for one in others)
        tops = beat == sliding_max(beat, settings.refractory, settings.refractory)
        tops[1:] &= beat[1:] != beat[:-1]
        beat = self._favoured(tops, beat, noise, inputs)

        recorded = quality == Quality.READABLE
        noisy = self._noisy(np.where(quiet, -np.inf, noise)) | self._unsure(tops, beat, noise)
        quality[np.where(quiet, self._blocked(noise, inputs), noisy) & recorded] = Quality.NOISE
        if settings.fast_logit is not None:
            lately = moving_sum(fast[0], settings.fast_frames) / settings.fast_frames
            quality[(lately > settings.fast_logit) & recorded] = Quality.FAST
        quality[quality == Quality.OUTSIDE] = Quality.READABLE
        quality = sliding_max(quality, settings.guard_after, settings.guard_before)
        peaks = np.where(self._beats(tops, beat, inputs, raised), beat, -np.inf)
        return [peaks, beat, quality, noise]

    def _noisy(self, noise: Array) -> Array:
        """Frames that are surely noise, or that end a doubtful few."""
        settings = self._settings
        frames = settings.doubt_frames
        lately = moving_sum(noise.clip(*settings.doubt_range), frames) / frames
        return np.asarray((noise > settings.noise_logit) | (lately > settings.doubt_logit))

    def _favoured(self, tops: Array, logits: Array, noise: Array, inputs: Array) -> Array:
        """The network takes a very narrow complex half for a pacemaker's spike."""
        if (settings := self._settings.narrow) is None:
            return logits
        doubted = np.flatnonzero(tops & (logits > -settings.bonus))
        steep = self._steepest(doubted, inputs) > settings.steep
        clean = noise[doubted // OUTPUTS] < settings.noise_logit
        logits[doubted[steep & clean]] += settings.bonus
        return logits

    def _steepest(self, outputs: Array, inputs: Array) -> Array:
        """Around each, by the scale on which it is less steep."""
        before, after = self._settings.faint_reach
        around = outputs[:, None] * STRIDE + np.arange(-before, after + 1)
        return np.asarray(
            np.abs(inputs.take(around.T, axis=1, mode="clip")).max(axis=1).min(axis=0)
        )

    def _blocked(self, noise: Array, inputs: Array) -> Array:
        """Frames that are no pause if they are quiet. A saturated amplifier drifts back."""
        if (settings := self._settings.blocked) is None:
            return np.zeros(len(noise), bool)
        drift = np.abs(moving_sum(inputs[1].reshape(-1, FRAME).sum(axis=1), 2))
        drifting = (drift > settings.drift) & (noise > settings.drift_logit)
        return np.asarray((noise > settings.logit) | drifting)

    def _unsure(self, tops: Array, logits: Array, noise: Array) -> Array:
        """Frames in which noise leaves it open whether a peak is a beat."""
        low, high = self._settings.unsure
        unsure = (tops & (logits > low) & (logits < high)).reshape(-1, OUTPUTS).any(axis=1)
        return np.asarray(unsure & (noise > self._settings.unsure_noise_logit))

    def _beats(self, tops: Array, logits: Array, inputs: Array, raised: Array) -> Array:
        """A faint, unsure peak is a P or T wave. But after loud noise, a QRS looks faint too."""
        settings = self._settings
        peaks = tops & (logits > settings.beat_logit)
        unsure = np.flatnonzero(peaks & (logits < settings.faint_logit))
        unsure = unsure[~raised[unsure // OUTPUTS]]
        peaks[unsure] = self._steepest(unsure, inputs) > settings.faint
        return np.asarray(peaks)
