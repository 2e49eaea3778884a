"""A beat's reasons in a reader's words.

Each function words one reason for one class. It names a measure only if that points to the class,
and gives None otherwise: the region then decided by something that is not measured here.
"""

from collections.abc import Callable, Mapping
from typing import Any

from protoserve.kinds._spec import WORTH_TELLING, listed

Measures = Mapping[str, float]
CLASSES = {
    "N": "Normal",
    "S": "Supraventricular",
    "V": "Ventricular",
    "F": "Fusion",
    "Q": "Paced or unknown",
}
NAMES = ("before the QRS", "QRS", "ST-T", "rhythm", "earlier rhythm")  # of spans
HAS_P_WAVE, LACKS_P_WAVE = 0.8, 0.2  # probabilities. Between them, nothing is said
_WIDE_MS, _WIDER_MS = 120, 20
_OFF_TIME = 0.1
_SAME, _CHANGED = 0.3, 0.5  # of a region's own size
_SURE = 0.95  # of AF or VT around
_PAUSE_S, _FAST_S = 2, 0.6
_MOST_REASONS = 3


def has_p_wave(measures: Measures) -> bool:
    """One that does not repeat in the usual beat is more likely a fibrillatory wave."""
    return min(measures["p_wave"], measures["usual_p_wave"], 1 - measures["AF"]) > HAS_P_WAVE


def _p_wave(label: str, rival: str, measures: Measures) -> str | None:
    if label == "N":
        if has_p_wave(measures):
            return "its P wave"
        return "nothing new before the QRS" if measures["p_wave_change"] < _CHANGED else None
    if label == "Q" or measures["p_wave_change"] < _SAME:
        return None
    usually_has_one = min(measures["usual_p_wave"], 1 - measures["AF"]) > HAS_P_WAVE
    if usually_has_one and measures["p_wave"] < LACKS_P_WAVE:
        return "the usual P wave being absent"
    return "a change from the usual beat before the QRS"


def _qrs(label: str, rival: str, measures: Measures) -> str | None:
    own, usual = measures["qrs_ms"], measures["usual_qrs_ms"]
    if label == "S" and rival == "N":
        return None
    if label in ("N", "S"):
        if measures["qrs_change"] < _SAME:
            return "the same QRS as this patient's usual beat"
        return f"a narrow QRS ({own:.0f} ms)" if own < _WIDE_MS - _WIDER_MS / 2 else None
    if own >= max(_WIDE_MS, usual + _WIDER_MS):
        return f"a wide QRS ({own:.0f} ms against the usual {usual:.0f})"
    if measures["qrs_change"] >= _SAME:
        return "a QRS unlike this patient's usual one"
    return f"a wide QRS ({own:.0f} ms)" if own >= _WIDE_MS and label != "F" else None


def _st_t(label: str, rival: str, measures: Measures) -> str | None:
    if label in ("N", "S"):
        return "the usual ST-T" if measures["st_t_change"] < _CHANGED else None
    return "an ST-T unlike the usual one" if measures["st_t_change"] >= _CHANGED else None


def _timing(label: str, rival: str, measures: Measures) -> str | None:
    own, usual, following = (measures[name] for name in ("interval_s", "usual_s", "next_s"))
    if not own:
        return None
    late = own / usual - 1
    figures = f"({own:.2f} s, usually {usual:.2f} s)"
    if label in ("S", "V"):
        if rival in ("S", "V"):  # both are early, and only V leaves the sinus node undisturbed
            is_full = (
                label == "V"
                and own < usual
                and abs(own + following - 2 * usual) < _OFF_TIME * usual
            )
            return f"a full compensatory pause ({following:.2f} s)" if is_full else None
        if late <= -_OFF_TIME:
            return f"being {-late:.0%} early {figures}"
        if following > (1 + _OFF_TIME) * max(own, usual):
            return f"the long interval after it ({following:.2f} s)"
        return f"the fast rate ({60 / own:.0f} a minute)" if own < _FAST_S else None
    if abs(late) < _OFF_TIME:
        return f"being on time {figures}"
    if label != "N":
        return None
    if late > 0:
        pause = f"(it ends a pause of {own:.1f} s)"
        return f"not being early {pause if own >= _PAUSE_S else figures}"
    keeps_pace = own / measures["previous_s"] > 1 - _OFF_TIME
    return "keeping the pace of the beat before" if keeps_pace else None


def _rhythm(label: str, rival: str, measures: Measures) -> str | None:
    if label == "N" and measures["AF"] > _SURE:
        return "the AF around it, in which uneven timing is usual"
    return "the VT around it" if label == "V" and measures["VT"] > _SURE else None


_WORDS: dict[str, tuple[Callable[[str, str, Measures], str | None], str]] = {
    "p_wave": (_p_wave, "the fine shape of the stretch before the QRS"),
    "qrs": (_qrs, "the fine shape of its QRS"),
    "st_t": (_st_t, "the fine shape of its ST-T"),
    "timing": (_timing, "its place among the intervals around it"),
    "rhythm": (_rhythm, "the pattern of the intervals before it"),
}


def reasons_words(row: Mapping[str, Any], label: str, rival: str) -> str:
    """What follows the classes in a sentence."""
    measures = row["measures"]
    supports = sorted(row["reasons"].items(), key=lambda item: -item[1])
    least = WORTH_TELLING * max(supports[0][1], 0)
    told = []
    for name, support in supports[:_MOST_REASONS]:
        if support > max(least, 0.05):
            measured, plain = _WORDS[name]
            told.append(f"{measured(label, rival, measures) or plain} [{support:+.1f}]")
    other = CLASSES.get(rival, rival).lower()
    words = f", because of {listed(told)}" if told else f", because too little speaks for {other}"
    name, support = supports[-1]
    if support < -max(least, 0.05) and (against := _WORDS[name][0](rival, label, measures)):
        words += f", despite {against} [{support:+.1f}]"
    return words
