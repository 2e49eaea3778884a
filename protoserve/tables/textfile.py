"""Files as people save them: gzipped or not, and in their system's encoding."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast
from zipfile import ZipFile

from protoserve.errors import InputError, UsageError, beyond_slim, first_line

MAX_UNPACKED_BYTES = 16 << 30
MAX_UNPACK_RATIO = 200  # real signals and texts shrink 3 to 20 times
_ALWAYS_UNPACKED_BYTES = 64 << 20
_BLOCK_BYTES = 1 << 20
MAX_HELD_BYTES = 1 << 30  # of a format that can only be read whole
HEAD_BYTES = 1 << 16
_USUAL_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def suffix_of(path: Path) -> str:
    """The suffix that tells the format, under any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def check_unpacked(path: Path, size: int, most: int = MAX_UNPACKED_BYTES) -> None:
    limit = min(max(MAX_UNPACK_RATIO * path.stat().st_size, _ALWAYS_UNPACKED_BYTES), most)
    if size > limit:
        raise InputError(
            f"it unpacks to more than {limit >> 20} MB, the limit for a file of its kind and "
            "size. If it is genuine, unpack it first, or split it."
        )


def check_zip(path: Path, most: int = MAX_HELD_BYTES) -> None:
    with open_bytes(path) as file, ZipFile(file) as archive:
        check_unpacked(path, sum(member.file_size for member in archive.infolist()), most)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    if not is_gzipped(path):
        with path.open("rb") as file:
            yield file
        return
    try:
        with gzip.open(path) as unpacked:
            # The size in a gzip trailer cannot be trusted, so count, in constant memory.
            while unpacked.read(_BLOCK_BYTES):
                check_unpacked(path, unpacked.tell())
            unpacked.seek(0)
            yield cast(IO[bytes], unpacked)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"the gzip data is damaged ({first_line(error)}). Copy it again."
        ) from None


def head_of(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(2 * HEAD_BYTES)


def encoding_of(content: bytes, given: str | None, looked_at: int = HEAD_BYTES) -> str:
    try:
        "".encode(given or "utf-8")
    except LookupError:
        raise UsageError(f"there is no encoding {given!r}. Name one such as cp1251.") from None
    with beyond_slim("Reading a text file"):
        import chardet

    found = given or chardet.detect(
        content, include_encodings=_USUAL_ENCODINGS, max_bytes=looked_at
    ).get("encoding")
    return "utf-8-sig" if codecs.lookup(found or "utf-8").name == "utf-8" else str(found)


def read_text(path: Path, encoding: str | None = None) -> str:
    with open_bytes(path) as file:
        content = file.read()
    text = content.decode(encoding_of(content, encoding, len(content) + 1), "replace")
    return text.rstrip("\x1a")


def whole_lines(read: Callable[[], bytes], encoding: str, longest: int) -> Iterator[str]:
    """Text as it arrives, in pieces that end with a line."""
    characters = codecs.getincrementaldecoder(encoding)("replace")
    decoder, rest = io.IncrementalNewlineDecoder(characters, translate=True), ""
    for content in iter(read, b""):
        text, end, rest = (rest + decoder.decode(content)).rpartition("\n")
        if len(rest) > longest:
            raise InputError("a line is very long. Save one sample to a line.")
        if end:
            yield text + end
    if rest := (rest + decoder.decode(b"", final=True)).rstrip("\n\x1a"):
        yield rest + "\n"


def pieces_of(path: Path, encoding: str, longest: int) -> Iterator[str]:
    with open_bytes(path) as file:
        yield from whole_lines(partial(file.read, _BLOCK_BYTES), encoding, longest)


def whole_bytes(path: Path, most: int) -> bytes:
    with open_bytes(path) as file:
        content = file.read(most + 1)
    if len(content) > most:
        raise InputError(f"it is over {most >> 20} MB, the limit for its format. Split it.")
    return content
