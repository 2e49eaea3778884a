"""The rates at which an ECG can be read, and its resampling to the networks' own."""

from protoserve.bundle.pipeline import Resampling
from protoserve.kinds.beat import FS
from protoserve.signals.formats.recording import checked_rate
from protoserve.signals.resample import Resampler, resampler_for

LOWEST_FS, HIGHEST_FS = 50, 20_000


def checked_ecg_rate(fs: float) -> float:
    return checked_rate(fs, LOWEST_FS, HIGHEST_FS)


def ecg_resampler(fs: float, settings: Resampling) -> Resampler:
    return resampler_for(checked_ecg_rate(fs), settings, FS)
