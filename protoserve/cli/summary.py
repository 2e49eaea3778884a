"""A recording's summary, as the terminal shows it."""

from typing import Any

from protoserve.cli.terminal import duration, percent
from protoserve.ecg.rhythm.episodes import WITHOUT_BEATS, by_label

_VERDICTS = {
    "sinus": "sinus rhythm",
    "AF": "AF (atrial fibrillation)",
    "other": "other (not plain sinus rhythm or AF)",
    "unreadable": "unreadable",
}
_EVERY_ONE = ("VF", "VT")


def _verdict(name: str, summary: dict[str, Any]) -> list[str]:
    """With the dangerous rhythms, which must not wait for a later line."""
    if not summary["verdict"]:
        return []
    groups = by_label(summary["episodes"])
    more = [f"AF burden {percent(summary['af_burden'])}"] * bool(groups["AF"])
    more += [f"{label} found" for label in _EVERY_ONE if groups[label]]
    more.append(f"not examined: {', '.join(summary['not_examined'])}")
    return ["; ".join([f"{name}: verdict: {_VERDICTS[summary['verdict']]}", *more])]


def _episode(episode: dict[str, Any]) -> str:
    words = f"{episode['duration_s']:.1f} s at {duration(episode['time'])}"
    if episode["label"] in WITHOUT_BEATS:
        return words
    beats = f", {episode['beats']:,} beats" * (episode["label"] != "VF")
    return f"{words}{beats}, {episode['rate']:.0f} a minute"


def _episodes(summary: dict[str, Any]) -> list[str]:
    lines = []
    for label, episodes in by_label(summary["episodes"]).items():
        if len(episodes) == 1:
            lines.append(f"  {label}: {_episode(episodes[0])}")
        elif episodes:
            total = duration(sum(episode["duration_s"] for episode in episodes))
            longest = _episode(max(episodes, key=lambda episode: episode["duration_s"]))
            lines.append(
                f"  {label}: {len(episodes):,} episodes, {total} in all; the longest {longest}"
            )
            lines += [f"    {_episode(episode)}" for episode in episodes if label in _EVERY_ONE]
    return lines


def _warnings(name: str, summary: dict[str, Any]) -> list[str]:
    return [f"warning: {name}: {message}" for message in summary["warnings"]]


def describe(name: str, summary: dict[str, Any]) -> list[str]:
    """A recording's summary in a few lines."""
    leads = list(filter(None, summary["leads"]))
    lead = f"lead{'s' * (len(leads) > 1)} {' and '.join(leads)}, " * bool(leads)
    lines = [
        *_verdict(name, summary),
        f"{name}: {lead}{summary['fs']:g} Hz, {duration(summary['duration_s'])} long, "
        f"{duration(summary['analysable_s'])} analysable, {summary['beats']:,} beats"
        + f", from {summary['start']}".replace("T", " ") * bool(summary["start"])
        + f", with {summary['corrections']:,} corrections" * bool(summary["corrections"]),
        *_episodes(summary),
    ]
    if summary["heart_rate"]["mean"]:
        lines.append(
            "  heart rate: mean {mean:.0f}, lowest {lowest:.0f}, highest {highest:.0f}".format(
                **summary["heart_rate"]
            )
        )
    if known := [name for name in ("sdnn", "rmssd") if summary["hrv"][f"{name}_ms"] is not None]:
        figures = (f"{name.upper()} {summary['hrv'][f'{name}_ms']:.0f} ms" for name in known)
        lines.append(f"  variability: {', '.join(figures)}")
    elif summary["hrv_withheld"]:
        lines.append(f"  variability: not given, since {summary['hrv_withheld']}")
    for label, count in summary["counts"].items():
        found = summary["patterns"].get(label)
        patterns = (
            "; couplets {couplets}, runs {runs}, bigeminy {bigeminy}".format(**found)
            if found
            else ""
        )
        lines += [f"  {label}: {count:,} ({percent(summary['burden'][label])}){patterns}"] * bool(
            count
        )
    if spans := summary["unreadable"]:
        shown = [
            f"{duration(s['start'] / summary['fs'])}–{duration(s['end'] / summary['fs'])} "
            f"{s['reason']}"
            for s in spans[:5]
        ]
        lines.append(
            f"  unreadable: {', '.join(shown)}" + f" and {len(spans) - 5} more" * (len(spans) > 5)
        )
    return lines + _warnings(name, summary)


def alerts(name: str, summary: dict[str, Any]) -> list[str]:
    """What is said of one recording among many."""
    dangerous = any(episode["label"] in _EVERY_ONE for episode in summary["episodes"])
    return _verdict(name, summary) * dangerous + _warnings(name, summary)
