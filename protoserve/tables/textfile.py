"""Text files as people save them: gzipped or not, in UTF-8, UTF-16 or Windows-1252."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from protoserve.errors import InputError, first_line

MAX_UNPACKED_BYTES = 16 << 30
MAX_UNPACK_RATIO = 200  # real signals and texts shrink 3 to 20 times
_ALWAYS_UNPACKED_BYTES = 64 << 20
_BLOCK_BYTES = 1 << 20


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 were saved, or edited, on Windows."""
    failed = cast(UnicodeDecodeError, error)
    return failed.object[failed.start : failed.end].decode("cp1252", "replace"), failed.end


codecs.register_error("protoserve-windows", _as_windows)


def suffix_of(path: Path) -> str:
    """The suffix that tells the format, under any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def unpack_limit(path: Path) -> int:
    """The most bytes that a compressed file may unpack to."""
    in_proportion = max(MAX_UNPACK_RATIO * path.stat().st_size, _ALWAYS_UNPACKED_BYTES)
    return min(in_proportion, MAX_UNPACKED_BYTES)


def check_unpacked(path: Path, size: int) -> None:
    if size > unpack_limit(path):
        raise InputError(
            f"it unpacks to more than {unpack_limit(path) >> 20} MB, the limit for a compressed "
            "file of its size. If it is genuine, unpack it first."
        )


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


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head.startswith(b"PK\x03\x04"):
        raise InputError("it is a zip archive or a spreadsheet. Unpack it, or save it as CSV.")
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if high_bytes.count(0) > 0.7 * len(high_bytes) > 0:
            return encoding
    if b"\0" in head:
        raise InputError("it is neither text nor a known binary format. Save it as CSV.")
    return "utf-8-sig"


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[IO[str]]:
    with open_bytes(path) as raw:
        encoding = _encoding(raw.read(4096))
        raw.seek(0)
        errors = "protoserve-windows" if encoding == "utf-8-sig" else "replace"
        with io.TextIOWrapper(raw, encoding, errors, newline) as text:
            yield text
