"""The numbers that shape an ECG's answers outside the graphs.

A bundle states them all, so no change to the code can move its answers.
"""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Stage(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Resampling(Stage):
    cutoff_hz: float
    reach_s: float  # of the filter, on each side
    taper: float  # its Kaiser window's beta
    bridged_s: float  # fewer missing samples than this in a block are filled in, not reported


class Rules(Stage):
    pause_s: float
    open_pause_s: float | None  # a silence that no beat ends is a pause from this length
    open_pause_margin: float  # of that length: while it goes on, it is told as so much shorter
    flatline_s: float | None  # a flat or quiet stretch that is no pause is told from this length
    pause_overlap_s: float  # two pauses that overlap by less stay two
    joined_beats: int  # a finding joins an episode that ended within so many beats
    same_beat_s: float  # a correction means a beat that is this near
    shortest_kept_s: float  # what corrections leave of a network's episode must be this long
    rate_intervals: int  # the lowest and highest rates are means over this many in a row
    bigeminy_cycles: int  # and trigeminy
    run_beats: int  # VT and SVT are this many ectopic beats in a row,
    fast_bpm: float  # at this rate,
    run_ends_bpm: float  # and last while they stay above this one
    slow_runs: bool = False  # whether a slower run of V is told, as idioventricular
    slow_bpm: float
    # Of so many intervals, or paced beats, in a row, this many must be fast, slow or paced.
    tachycardia: tuple[int, int]
    bradycardia: tuple[int, int]
    paced: tuple[int, int]
    verdict_af_s: float  # this much AF makes the verdict,
    verdict_af_share: float  # and so does this share of what is read
    verdict_dangerous: tuple[str, ...]  # episodes that make it "other", however little is read
    verdict_not_sinus: tuple[str, ...]  # and those that do so if enough is
    verdict_beats: int  # with fewer, nothing counts as read
    verdict_read: float  # with a smaller share read, and nothing serious in it, there is none
    plausible_bpm: tuple[float, float]
    warned_share: float  # that is unreadable


class Pipeline(Stage):
    """Whatever the graphs find, they find at a logit of 0. Training has fitted their biases."""

    resampling: Resampling
    audition_s: float  # of each channel is tried, when a file has more than two
    clearer: float  # by so much of the noise logit, a channel is clearly an ECG, or clearly cleaner
    flat_frames: int  # of 256 ms. A shorter flat line is not reported
    warm_up_s: float  # the beats of these first seconds stand in for a past
    longest_next_s: float  # a stream waits no longer for the next beat
    # A rhythm's episode needs a moment at which its probability is above the first. It lasts while
    # that is above the second.
    sure: float
    keep: float
    clear: float  # noise lasts until its probability is below this
    longest_gap_s: float  # a longer unreadable stretch ends AF
    rules: Rules

    not_examined: ClassVar[tuple[str, ...]] = ("ST", "QT")
    tells_af: ClassVar[bool] = True
