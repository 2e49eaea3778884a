"""The scorecard's rows, by the section of the manual in which they stand."""

from itertools import product

from scorecard.figures import (
    Figure,
    Row,
    f1,
    hourly,
    mean,
    predictivity,
    rate,
    sensitivity,
    share,
)
from scorecard.labelled import PATCH_RHYTHMS
from scorecard.standstill import GAINS, LENGTHS_S, name_of
from scorecard.trials import RATIOS_DB

_READ = share("read", "unread")
_ONE, _TWO, _SECOND = "DS2, one lead", "DS2, two leads", "DS2, second lead"
_NOISY = tuple(f"noise, {ratio_db} dB" for ratio_db in RATIOS_DB)
_LOST_ALARM = 5  # the 2015 Challenge counts a lost true alarm as so many false ones


def _row(source: str, name: str, figure: Figure, goal: float | None = None) -> Row:
    return Row(f"{source}: {name}", (source,), figure, goal)


def _in_noise(name: str, figure: Figure, goal: float | None = None) -> Row:
    return Row(f"noise: {name}", _NOISY, figure, goal)


_BEATS = [
    _row("svdb, two leads", "S F1", f1("S"), 0.82),
    _row("svdb, two leads", "V F1", f1("V"), 0.93),
    _row("svdb, one lead", "S F1", f1("S")),
    _row("svdb, one lead", "V F1", f1("V")),
    _row("svdb, one lead", "time read", _READ),
    _row(_TWO, "S F1", f1("S")),
    _row(_TWO, "V F1", f1("V")),
    _row(_TWO, "beat Se", sensitivity("beat")),
    _row(_TWO, "beat +P", predictivity("beat")),
    _row(_ONE, "S F1", f1("S")),
    Row(f"{_ONE}: S F1 without record 232", (_ONE,), f1("S"), 0.55, without="232"),
    _row(_ONE, "V F1", f1("V")),
    _row(_ONE, "beat Se", sensitivity("beat"), 0.9994),
    _row(_ONE, "beat +P", predictivity("beat")),
    _row(_ONE, "time read", _READ),
    _row(_SECOND, "S F1", f1("S")),
    _row(_SECOND, "V F1", f1("V"), 0.85),
    _row(_SECOND, "time read", _READ),
    _row("paced, one lead", "paced beats in a paced episode", sensitivity("paced"), 0.9),
    _row("paced, two leads", "paced beats in a paced episode", sensitivity("paced"), 0.9),
    _row("paced, two leads", "Q F1", f1("Q")),
    _row("paced, two leads", "V F1", f1("V")),
]
_FALSE_FINDINGS = [
    *(
        _row(source, f"false {finding} an hour", hourly(f"false {finding}"))
        for source, finding in product((_TWO, _ONE, _SECOND), ("VT", "VF"))
    ),
    *(
        _row(source, "false pauses an hour", hourly("false pause"))
        for source in (_TWO, _ONE, _SECOND, "svdb, one lead")
    ),
    _row("nsrdb", "serious findings a day", rate("false finding", "seconds", 86_400), 1),
    _row("cinc2017", "healthy recordings with a V", rate("with V", "records"), 0.05),
    _row("cinc2017", "healthy recordings with an S", rate("with S", "records")),
]
_RHYTHM = [
    _row(_ONE, "AF time, Se", sensitivity("AF seconds"), 0.95),
    _row(_ONE, "AF time, +P", predictivity("AF seconds"), 0.95),
    _row(_ONE, "false AF verdicts a record", rate("false AF verdict", "records"), 0),
    _row(_ONE, "false S an hour in AF", rate("false S in AF", "seconds in AF", 3600), 20),
    _row(
        "cinc2017", "mean F1 of sinus, AF and other", mean(*map(f1, ("sinus", "AF", "other"))), 0.84
    ),
    _row("cinc2017", "F1 of AF", f1("AF")),
    _row("cinc2017", "F1 of unreadable", f1("unreadable"), 0.5),
    _row("cinc2017", "time read of healthy recordings", _READ),
    *(_row("patch", f"F1 of {rhythm}", f1(rhythm)) for rhythm in PATCH_RHYTHMS),
    _row("cinc2015", "true alarms upheld", sensitivity("alarm")),
    _row("cinc2015", "false alarms dismissed", share("dismissed alarm", "false alarm")),
    _row(
        "cinc2015",
        "Challenge score",
        Figure(
            lambda n: (
                (right := n["right alarm"] + n["dismissed alarm"])
                / (right + n["false alarm"] + _LOST_ALARM * n["missed alarm"])
            ),
            ("missed alarm", "false alarm"),
        ),
        0.85,
    ),
]
_STANDSTILL = [
    _row("standstill", "found whole", sensitivity("standstill"), 0.95),
    *(
        _row(
            "standstill", name_of(*kind).removeprefix("standstill of "), sensitivity(name_of(*kind))
        )
        for kind in product(LENGTHS_S, (False, True))
    ),
    *(_row("shrinking", f"beats kept at {gain}", sensitivity(f"beat at {gain}")) for gain in GAINS),
    *(
        _row(
            "shrinking",
            f"seconds of false pause at {gain}",
            rate(f"false pause seconds at {gain}", "records"),
        )
        for gain in GAINS
    ),
]
_NOISE = [
    _in_noise("time read", _READ, 0.8),
    _in_noise("beat Se", sensitivity("beat")),
    _in_noise("beat +P", predictivity("beat"), 0.98),
    _in_noise("V Se", sensitivity("V")),
    _in_noise("V +P", predictivity("V"), 0.9),
    _in_noise("false VT an hour", hourly("false VT")),
    _in_noise("false VF an hour", hourly("false VF")),
    _in_noise("false pauses an hour", hourly("false pause")),
    *(_row(source, "time read", _READ) for source in _NOISY),
    *(_row(source, "V F1", f1("V")) for source in _NOISY),
    _row(
        "pure noise",
        "time read",
        rate("read", "seconds")._replace(errors=("false beat",), false=None),
    ),
    _row("pure noise", "beats an hour", hourly("false beat")),
    _row("pure noise", "serious findings an hour", hourly("false finding")),
    _row("pure noise", "VT or VF an hour", hourly("false VT or VF")),
]


def _sentences(name: str, fault: str, goal: float | None = None) -> Row:
    return _row(
        _TWO, f"sentences in a thousand {name}", rate(f"{fault} sentence", "sentences", 1000), goal
    )


_EXPLANATIONS = [
    _sentences("with a reason that points the other way", "backward", 0),
    _sentences("with no reason", "empty", 0),
    _sentences("with a false statement", "false", 20),
    _sentences("that name no measure", "no measure"),
    _row(
        "ludb",
        "error of a QRS width in ms",
        rate("QRS error ms", "beats")._replace(
            errors=("missed wide QRS", "false wide QRS"), false=None
        ),
    ),
    _row("ludb", "wide complexes found", sensitivity("wide QRS")),
    _row("ludb", "P waves found", sensitivity("P wave")),
    _row("ludb", "P waves claimed where there is none", rate("false P wave", "without a P wave")),
    _row(_TWO, "S F1 after 20 decisions on groups", f1("S after groups"), 0.95),
    _row(_TWO, "V F1 after 20 decisions on groups", f1("V after groups")),
    _row(_TWO, "S F1 after the 20 least sure beats", f1("S after beats")),
    _row(_TWO, "V F1 after the 20 least sure beats", f1("V after beats")),
    _row(_TWO, "records without AF whose SDNN is within 5 %", sensitivity("SDNN"), 1),
]
_INTERVALS = [
    row
    for name, goal in (("PR", 15), ("QT", 20))
    for error in [rate(f"{name} error ms", f"right {name}")._replace(errors=(), false=None)]
    for row in (
        _row("ludb", f"error of {name} in ms", error, goal),
        _row("ludb", f"leads whose {name} is measured", sensitivity(name)),
    )
] + [_row("ludb", "PRs of leads that have a P wave", predictivity("PR"))]
SECTIONS = {
    "beats": _BEATS,
    "false findings": _FALSE_FINDINGS,
    "rhythm": _RHYTHM,
    "standstill": _STANDSTILL,
    "noise": _NOISE,
    "explanations": _EXPLANATIONS,
    "intervals": _INTERVALS,
}
ROWS = [row for rows in SECTIONS.values() for row in rows]


def _malignant(name: str, figure: Figure, goal: float | None = None) -> Row:
    return Row(f"vfdb and cudb: {name}", ("vfdb", "cudb"), figure, goal)


_ONLY_UNREADABLE = Figure(
    lambda n: (
        n["unread VT or VF seconds"] / (n["right VT or VF seconds"] + n["missed VT or VF seconds"])
    ),
    ("unread",),
    lower_is_better=True,
)
TRAINED_ROWS = [
    _malignant("VT or VF time, Se", sensitivity("VT or VF seconds"), 0.9),
    _malignant("VT or VF time, +P", predictivity("VT or VF seconds"), 0.88),
    _malignant("VT or VF time that is only called unreadable", _ONLY_UNREADABLE, 0.05),
    _malignant("VT or VF episodes, Se", share("found VT or VF", "missed VT or VF")),
    _malignant("VT or VF episodes, +P", predictivity("VT or VF")),
    _malignant("VF called VF, Se", sensitivity("VF seconds"), 0.7),
    _malignant("VF called VF, +P", predictivity("VF seconds")),
    *(
        _row(source, f"VT or VF time, {name}", figure("VT or VF seconds"))
        for source in ("vfdb", "cudb")
        for name, figure in (("Se", sensitivity), ("+P", predictivity))
    ),
    _row("vfdb", "VT called VT, Se", sensitivity("VT seconds")),
    _row("vfdb", "VT called VT, +P", predictivity("VT seconds")),
    *(
        _row(source, f"{label} F1", f1(label))
        for source in ("second halves, untuned", "second halves, tuned", "DS2, tuned")
        for label in "SV"
    ),
]
