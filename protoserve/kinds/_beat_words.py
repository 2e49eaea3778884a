"""A beat's evidence in a reader's words."""

from collections.abc import Callable
from typing import Any

from protoserve.kinds._spec import WORTH_TELLING, listed

Piece = dict[str, Any]
CLASSES = {
    "N": "Normal",
    "S": "Supraventricular",
    "V": "Ventricular",
    "F": "Fusion",
    "Q": "Paced or unknown",
}
_WIDE_MS, _WIDER_MS = 120, 20
_OFF_TIME = 0.1


def _p_wave(piece: Piece) -> str:
    own, usual = (piece["p_wave"][name] > 0.5 for name in ("present", "usually_present"))
    if own:
        return "the P wave"
    return "a missing P wave" if usual else "the stretch before the QRS (no P wave, as usual)"


def _qrs(piece: Piece) -> str:
    own, usual = piece["qrs"]["width_ms"], piece["qrs"]["usual_width_ms"]
    where = f" in {piece['lead']}" if piece.get("lead") else ""
    what = "a wide QRS" if own >= max(_WIDE_MS, usual + _WIDER_MS) else "the shape of the QRS"
    return f"{what} ({own:.0f} ms against the usual {usual:.0f}{where})"


def _interval(piece: Piece) -> str:
    if not piece["rhythm"]["interval_measured"]:
        return "its timing (the interval before it is not known)"
    return "its timing ({interval_s:.2f} s, usually {usual_s:.2f} s)".format(**piece["rhythm"])


def _timing(piece: Piece) -> str:
    rhythm, how = piece["rhythm"], "being on time"
    if abs(late := rhythm["interval_s"] / rhythm["usual_s"] - 1) >= _OFF_TIME:
        how = f"being {abs(late):.0%} {'late' if late > 0 else 'early'}"
    return _interval(piece).replace("its timing", how, int(rhythm["interval_measured"]))


def _earlier(piece: Piece) -> str:
    around = piece.get("around")
    if not around:
        return "the earlier rhythm"
    return "the VT around it" if around["VT"] > around["AF"] else "the fibrillation before it"


_WORDS: dict[str, Callable[[Piece], str]] = {
    "before the QRS": _p_wave,
    "QRS": _qrs,
    "ST-T": lambda piece: "the ST-T stretch",
    "rhythm": _timing,
    "earlier rhythm": _earlier,
}
NAMES = tuple(_WORDS)
_PLAIN_WORDS = _WORDS | {
    "before the QRS": lambda piece: "the stretch before the QRS",
    "QRS": lambda piece: "the QRS",
    "rhythm": _interval,
    "earlier rhythm": lambda piece: "the earlier rhythm",
}


def _regions(piece: Piece) -> set[str]:
    return {span["name"] for span in piece["spans"]}


def subject(piece: Piece, plain: bool) -> str:
    """Each region is described by the strongest of the `parts` that covers it."""
    parts, words = piece["parts"], _PLAIN_WORDS if plain else _WORDS
    covering = {span["name"]: part for part in reversed(parts) for span in part["spans"]}
    return listed([words[name](covering[name]) for name in NAMES if name in covering], 5)


def _one(parts: list[Piece], netted: list[Piece]) -> Piece:
    return {
        "support": sum([piece["support"] for piece in parts + netted]),
        "spans": [span for piece in parts for span in piece["spans"]],
        "prototypes": [],
        "parts": sorted(parts, key=lambda piece: -abs(piece["support"])),
    }


def pooled(evidence: list[Piece], plain: bool) -> list[Piece]:
    """Heads share a beat's few regions, so the case for and the case against are one each.

    Evidence against that lies in a region of the case for is taken off that case.
    """
    least = WORTH_TELLING * max([abs(piece["support"]) for piece in evidence], default=0)
    pro = [piece for piece in evidence if piece["support"] > least]
    netted, apart = list[Piece](), list[Piece]()
    for piece in evidence:
        if piece["support"] < -least:
            shared = not plain and any(_regions(piece) & _regions(one) for one in pro)
            (netted if shared else apart).append(piece)
    return [_one(parts, rest) for parts, rest in ((pro, netted), (apart, [])) if parts]
