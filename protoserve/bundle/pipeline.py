"""The numbers that shape the way from a raw ECG to cut beats and a summary.

None has a default: a bundle states them all, so no change to the code can move its answers.
A frame is 32 samples at 125 Hz, and an output of the detector is 4.
"""

from pydantic import BaseModel, ConfigDict


class _Stage(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Resampling(_Stage):
    cutoff_hz: float
    reach_s: float  # of the filter, on each side
    taper: float  # its Kaiser window's beta
    bridged_s: float  # fewer missing samples than this in a block are filled in, not reported


class Detection(_Stage):
    reach: int  # frames that the network sees on each side
    peak_back: int  # frames over which the nearby steepest slope is taken
    peak_ahead: int
    memory: int  # frames over which the usual steepest slope is taken
    memory_step: int
    quiet: float  # of a high slope in that memory. Below it, no beats is a pause, not noise
    quiet_rank: float  # where that slope stands among those remembered, from 0 to 1
    flat_frames: int  # a shorter flat line is not reported
    guard_before: int  # frames given up around an unreadable one
    guard_after: int
    refractory: int  # outputs
    beat_logit: float
    faint: float  # the network expects a beat in every gap, so one with a slope below this
    faint_logit: float  # must be this sure, or pauses would hide
    faint_reach: tuple[int, int]  # samples before and after, in which that slope is sought
    noise_logit: float  # for one frame
    doubt_logit: float  # for the mean of `doubt_frames` in a row, each within `doubt_range`
    doubt_frames: int
    doubt_range: tuple[float, float]
    edge: int  # samples. A complex this near an end of the recording is left out


class Centring(_Stage):
    """In samples on each side."""

    search: int  # in which the QRS complex is sought
    focus: int  # over which its slopes are weighed
    furthest: int  # that a beat is moved
    baseline: int  # over which the baseline is fitted
    peak: int  # in which the R peak is sought


class History(_Stage):
    warm_up_s: float  # the beats of these first seconds share their usual beat and rhythm
    means: tuple[int, int]  # intervals in the two running means
    recent: int  # beats from which the usual beat is drawn
    typical: int  # of those, the ones after the longest intervals: never half of a bigeminy
    refresh: int  # beats between updates of the usual beat
    spread_rank: int  # which of the typical beats, from the closest, gives the spread
    young_spread: float  # the least spread, of the usual beat's height, before the first update
    shortest_s: float  # intervals are held between these two
    longest_s: float
    default_s: float  # stands in while there is no interval at all
    longest_next_s: float  # a stream waits no longer for the next beat


class Rules(_Stage):
    pause_s: float
    rate_intervals: int  # the lowest and highest rates are means over this many in a row
    bigeminy_cycles: int
    plausible_bpm: tuple[float, float]


class Pipeline(_Stage):
    resampling: Resampling
    detection: Detection
    centring: Centring
    history: History
    rules: Rules
