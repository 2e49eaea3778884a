"""WFDB records, single or multi-segment, by the specification's signal(5)."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from protoserve._core.arrays import Array
from protoserve.errors import InputError
from protoserve.signals.formats.recording import BLOCK, Channel, Channels, cut_short, gap
from protoserve.signals.formats.wfdb_header import NULL, Header, beside, read_header

_PLAIN = {8: "i1", 80: "u1", 16: "<i2", 61: ">i2", 160: "<u2", 32: "<i4"}
_BYTES = {form: Fraction(np.dtype(kind).itemsize) for form, kind in _PLAIN.items()}
_BYTES |= {24: Fraction(3), 212: Fraction(3, 2), 310: Fraction(4, 3), 311: Fraction(4, 3)}
_BITS = {80: 8, 508: 8, 310: 10, 311: 10, 212: 12, 24: 24, 524: 24, 32: 32, 8: 32}
_FLAC = (508, 516, 524)
_MOST_PER_FRAME = 10_000


def _unpacked(raw: bytes, form: int) -> Array:
    if form in _PLAIN:
        values = np.frombuffer(raw, _PLAIN[form])
        return (
            values.astype(np.int32) - (1 << _BITS.get(form, 16) - 1)
            if form in (80, 160)
            else values
        )
    size = _BYTES[form].numerator
    raw += bytes(-len(raw) % size + 1)
    # Each group of bytes as one word, from which its samples are shifted to the top and back.
    words = np.ndarray((len(raw) // size,), "<i4", raw, strides=(size,)).copy()
    if form == 212:
        tops = [words << 20, words << 16 & -0x1000_0000 | words << 4 & 0x0FF0_0000]
    elif form == 310:
        tops = [words << 21, words << 5, words & -0x0800_0000 | words << 11 & 0x07C0_0000]
    else:
        tops = [words << 8] if form == 24 else [words << 22, words << 12, words << 2]
    return np.ravel(np.stack(tops, axis=1) >> 32 - _BITS[form])


def _frames(header: Header, place: int) -> tuple[int, Iterator[Array]]:
    """How many frames the signal's file holds, and the signal's own samples, (frame, each)."""
    signal = header.signals[place]
    path = beside(header.path, signal.file)
    before = [one.each for one in header.signals[:place] if one.file == signal.file]
    group = [one for one in header.signals if one.file == signal.file]
    width, offset = sum(one.each for one in group), group[0].offset
    if width > _MOST_PER_FRAME:
        raise InputError("its header claims more than the file holds. Check the header.")
    step = 6 * max(BLOCK // 24 // width, 1)  # whole groups of packed samples
    if signal.form in _FLAC:
        import soundfile

        pieces = soundfile.blocks(
            path, step * signal.each, start=offset, dtype="int32", always_2d=True
        )
        shift = 32 - _BITS.get(signal.form, 16)
        own = ((piece[:, len(before)] >> shift).reshape(-1, signal.each) for piece in pieces)
        return (soundfile.info(path).frames - offset) // signal.each, own
    if signal.form not in _BYTES:
        raise InputError(f"WFDB has no signal format {signal.form}. Check the header.")
    size = _BYTES[signal.form] * width
    held = max(int((path.stat().st_size - offset) / size), 0)

    def read() -> Iterator[Array]:
        with path.open("rb") as file:
            file.seek(offset)
            for first in range(0, held, step):
                count = min(step, held - first)
                raw = file.read(-(-count * size // 1) + (signal.form == 310))
                file.seek(offset + int((first + step) * size))
                frames = _unpacked(raw, signal.form)[: count * width].reshape(count, width)
                yield frames[:, sum(before) : sum(before) + signal.each]

    return held, read()


def _read(
    header: Header, place: int, frames: int, notes: list[str], is_followed: bool
) -> Iterator[Array]:
    """What a short file lacks is a gap if a segment follows it."""
    signal = header.signals[place]
    if signal.file == NULL or not signal.form:
        yield from gap(frames * signal.each, header.fs * signal.each)
        return
    held, pieces = _frames(header, place)
    frames = frames or held
    if signal.skew > frames:
        raise InputError(f"{signal.file} is shorter than its skew. Check the header.")
    if held < frames:
        note = f"{signal.file}: {cut_short(held, frames)}"
        notes += [note] * (note not in notes)
        frames = frames if is_followed else held
    read, total, level = 0, 0, signal.initial
    for piece in pieces:
        if signal.form == 8:  # first differences
            piece = level + piece.cumsum(dtype=np.int64).reshape(piece.shape)
            level = piece[-1, -1]
        total += int(piece.sum(dtype=np.int64))
        digital = piece[max(signal.skew - read, 0) : frames + signal.skew - read].reshape(-1)
        physical = (digital - float(signal.baseline)) / signal.gain
        physical[digital == -(1 << _BITS.get(signal.form, 16) - 1)] = np.nan
        yield physical
        if (read := read + len(piece)) >= frames + signal.skew:
            break
    yield from gap(max(frames + signal.skew - held, 0) * signal.each, header.fs * signal.each)
    note = f"{signal.file} does not match the checksum in its header, and may be damaged."
    checked = signal.checksum and held == header.frames and not signal.skew
    if checked and (total - signal.checksum) % 65536 and note not in notes:
        notes.append(note)


def _segments(top: Header) -> list[tuple[Header | None, int]]:
    if not top.segments:
        return [(top, top.frames)]
    names = {name for name, _ in top.segments} - {NULL}
    headers = {name: read_header(beside(top.path, f"{name}.hea")) for name in names}
    if any(header.segments for header in headers.values()):
        raise InputError("a segment is itself made of segments, which WFDB does not allow.")
    return [(headers.get(name), frames) for name, frames in top.segments]


def open_wfdb(path: Path) -> Channels:
    top = read_header(path)
    segments = _segments(top)
    layout = next((header.signals for header, _ in segments if header and header.signals), [])
    by_name = bool(top.segments) and segments[0][1] == 0  # the first segment only lays them out

    def place_in(header: Header | None, chosen: int) -> int | None:
        names = [signal.name for signal in header.signals] if header else []
        if not by_name:
            return chosen if chosen < len(names) else None
        same = [i for i, name in enumerate(names) if name == layout[chosen].name]
        return next(
            iter(same[sum(one.name == layout[chosen].name for one in layout[:chosen]) :]), None
        )

    def channel(chosen: int, notes: list[str]) -> Channel:
        each = layout[chosen].each
        places = [(h, place_in(h, chosen), n) for h, n in segments if n or not top.segments]
        signals = [h.signals[at] for h, at, _ in places if h and at is not None]
        signals = [signal for signal in signals if signal.file != NULL]
        scales = {signal.millivolts for signal in signals}

        def blocks() -> Iterator[Array]:
            for number, (header, at, frames) in enumerate(places, 1):
                if header is None or at is None:
                    yield from gap(frames * each, top.fs * each)
                else:
                    yield from _read(header, at, frames, notes, number < len(places))

        return Channel(top.fs * each, scales.pop() if len(scales) == 1 else None, blocks)

    return Channels([signal.name for signal in layout], channel, top.clock)
