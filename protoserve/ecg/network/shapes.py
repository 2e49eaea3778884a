"""The sizes that the network's graphs and their callers agree on, in samples at 125 Hz."""

from protoserve.kinds.beat import WINDOW

CELL = 4  # to one output on P waves
STEP = 16  # to one of the trunk's views
# Frames that the trunk must read on each side of those that it decides.
BEHIND, AHEAD = 50, 7
SETTLED = 29  # of those behind: the first from which the remembered size is carried on

CUT_BEFORE, CUT_AFTER = 149, 161  # around a peak, for centring it and taking its baseline off
TRACE_CELLS = range(-54, 2)  # from a beat's own, in which it sees P waves
VIEW_STEPS = (-2, 0)  # from a beat's own: between it and the beat before, and at it
AT_ONCE = 64  # the most beats of a stream in one call
PRIMING_BEATS = 12  # of a recording's first seconds, which stand in for its past

NO_P_WAVE, CONDUCTED, BLOCKED = range(3)  # the marks on cells
FURTHEST = 8  # that centring moves a beat
CLOSEST = 4 * CELL + 1  # that two peaks can be
VIEW, SIGNAL = 24, 4  # a step's learned features; and its noise, trust and likeness to VT and VF
# Numbers that are kept of a beat in a lead: its wave, its trace of P waves, and the trunk's views.
KEPT = WINDOW + 2 * len(TRACE_CELLS) + len(VIEW_STEPS) * (VIEW + SIGNAL)
VF_FRAMES = 4  # over which the probability of VF is a mean, and so by which it is late
