"""The numbers that shape the way from a raw ECG to cut beats and a summary.

A bundle states them all, so no change to the code can move its answers.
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


class Narrow(_Stage):
    bonus: float  # for the logit of a peak
    steep: float  # with a slope above this, on the network's scale,
    noise_logit: float  # in a frame that is cleaner than this


class Blocked(_Stage):
    """A quiet frame is unreadable, as when an amplifier is saturated, and no part of a pause,"""

    logit: float  # if its noise logit is above this,
    drift: float  # or if in two frames its level moves by this many of the usual steepest slopes
    drift_logit: float  # and that logit is above this


class QrsSize(_Stage):
    """What keeps the usual slope through a standstill."""

    prominent: float  # complexes are this many times as steep as the mean slope
    least_share: float  # they may shrink to this share of their size at once,
    sharp: float  # or further if their slope changes by this share of itself in a sample


class Detection(_Stage):
    reach: int  # frames that the network sees ahead
    reach_back: int
    peak_back: int  # frames over which the nearby steepest slope is taken
    peak_ahead: int
    memory: int  # frames over which the usual steepest slope is taken
    memory_step: int
    steepest_gain: float  # the usual slope counts as at least the nearby one over this
    quiet: float  # of a high slope in that memory. Below it, no beats is a pause, not noise
    quiet_rank: float  # where that slope stands among those remembered, from 0 to 1
    silent: float = 0  # of that slope. Below it, a lead is too faint to show VT or VF
    qrs_size: QrsSize | None
    flat_frames: int  # a shorter flat line is not reported
    guard_before: int  # frames given up around an unreadable one
    guard_after: int
    refractory: int  # outputs
    beat_logit: float
    faint: float  # the network expects a beat in every gap, so one with a slope below this
    faint_logit: float  # must be this sure, or pauses would hide
    faint_reach: tuple[int, int]  # samples before and after, in which that slope is sought
    narrow: Narrow | None
    noise_logit: float  # for one frame
    blocked: Blocked | None
    doubt_logit: float  # for the mean of `doubt_frames` in a row, each within `doubt_range`
    doubt_frames: int
    doubt_range: tuple[float, float]
    unsure: tuple[float, float]  # a peak with a logit between these is neither beat nor none,
    unsure_noise_logit: float  # so its frame is unreadable if there is this much noise
    fast_logit: float | None  # None if the network cannot tell too fast a rate
    fast_frames: int  # over which that logit's mean is taken
    edge: int  # samples. A complex this near an end of the recording is left out

    @property
    def frames_before(self) -> int:
        """That the network must read before a frame, for it to be decided."""
        return self.guard_after + self.doubt_frames + self.reach_back

    @property
    def frames_after(self) -> int:
        return self.guard_before + self.reach


class Overrides(_Stage):
    """Rules that overrule a window model of the kind `window`."""

    slowest_bpm: float  # a window with slower waves is not taken for VT
    vt_danger: float  # the least probability of VT or VF that a beat in VT is told
    spiky: float  # a window with a lower mean slope, against its steepest, is organised,
    spiky_logit: float  # with this logit
    spiky_rank: int  # which of its frames, from the steepest, is taken for that


class Watching(_Stage):
    """How the window model's answers become stretches. Thresholds are probabilities."""

    hop: int  # frames from one window to the next, and that each decides
    ahead: int  # frames of a window that lie beyond those
    mean_of: int  # windows in a row over which the rest are taken
    on: float  # VT or VF starts above this,
    off: float  # and ends below this,
    noise_weight: float  # where noise counts only so much against it
    vf_on: float  # the same for VF's share of the two
    vf_off: float
    noise: float  # for one window
    onset_lag: int  # frames by which an episode is dated back
    end_lag: int
    full_trust: float  # a lead's say is this, less its probability of noise
    overrides: Overrides | None = None


class Leads(_Stage):
    count: int  # that are read by default
    apart: int  # outputs by which the same beat may differ between two leads
    noisy_logit: float  # a lead above this is left out
    margin: float  # if it is this much above the other
    veto_logit: float  # a lead that sees no beat speaks against it with no lower logit than this,
    veto_weight: float  # and by this weight
    audition_s: float  # of each channel is tried, when a file has more than `count`
    audition_logit: float  # a channel with no beat this sure counts as noise


class Centring(_Stage):
    """In samples on each side."""

    search: int  # in which the QRS complex is sought
    focus: int  # over which its slopes are weighed
    rounds: int  # of moving that focus onto them
    furthest: int  # that a beat is moved
    baseline: int  # over which the baseline is fitted
    peak: int  # in which the R peak is sought


class Holding(_Stage):
    """The usual beat stays as it was through a run of foreign beats that are wide or fast."""

    likeness: float  # a QRS that correlates less with the usual one is foreign
    share: float  # of the last `refresh` beats that make a run
    wider: float  # than the usual beat, or
    faster: float  # than the rhythm before
    fast_s: float  # a run with longer intervals must be wide and have lost its P waves,
    slow_beats: int  # and becomes the usual beat after this many
    p_wave_likeness: float  # a P wave that correlates less with the usual one is lost
    qrs: tuple[int, int]  # where these lie in a cut beat, in samples
    p_wave: tuple[int, int]
    updates_back: int  # a run is set against a usual beat so old that it has not touched it
    unknown_s: float  # stands in for an interval that is not known


class History(_Stage):
    warm_up_s: float  # the beats of these first seconds share their usual beat and rhythm
    means: tuple[int, int]  # intervals in the two running means
    recent: int  # beats from which the usual beat is drawn
    typical: int  # of those, the ones after the longest intervals: never half of a bigeminy
    most_danger: float  # a beat where VT or VF is likelier than this is not among them
    lateness_decimals: int  # of the intervals that choose them, so that rounding does not
    refresh: int  # beats between updates of the usual beat
    spread_rank: int  # which of the typical beats, from the closest, gives the spread
    young_spread: float  # the least spread, of the usual beat's height, before the first update
    shortest_s: float  # intervals are held between these two
    longest_s: float
    default_s: float  # stands in while there is no interval at all
    longest_next_s: float  # a stream waits no longer for the next beat
    earlier_beats: int  # that the span of the earlier rhythm covers
    holding: Holding | None


class Fibrillation(_Stage):
    """How the passage model's answers become episodes. Thresholds are probabilities."""

    hop: int  # beats from one passage to the next
    keep: float  # an episode lasts while AF is above this,
    sure: float  # and counts once the mean of
    mean_of: int  # this many passages is above `sure`
    longest_gap_s: float  # a longer unreadable stretch ends it
    edge_s: float  # an episode whose beats come this near an end of the recording reaches it


class Rules(_Stage):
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


class Pipeline(_Stage):
    resampling: Resampling
    detection: Detection
    watching: Watching | None  # with the bundle in `window/`
    leads: Leads
    centring: Centring
    history: History
    fibrillation: Fibrillation | None  # with the bundle in `passage/`
    rules: Rules
