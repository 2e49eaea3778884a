"""Opening any supported file as a `Recording`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from protoserve._core.arrays import Array
from protoserve.ecg.formats.recording import Recording
from protoserve.ecg.formats.wfdb import open_wfdb, record_files, segments_of
from protoserve.errors import InputError, first_line
from protoserve.tables.files import files_in
from protoserve.tables.textfile import suffix_of

__all__ = ["CORRECTIONS", "Recording", "files_of", "open_recording", "recordings_in", "resolve"]

CORRECTIONS = ".corrections.csv"  # follows a recording's stem
_SUFFIXES = (".hea", ".edf", ".bdf", ".npy", ".parquet", ".csv", ".tsv", ".txt")


def resolve(path: Path) -> Path:
    """A WFDB record goes by its header, whether it was named bare or by its signal file."""
    if not path.is_file() and Path(f"{path}.hea").is_file():
        return Path(f"{path}.hea")
    if path.suffix.lower() in (".dat", ".mat") and path.with_suffix(".hea").is_file():
        return path.with_suffix(".hea")
    return path


def files_of(path: Path) -> list[Path]:
    """The files that a recording is read from."""
    readable_header = suffix_of(path) == ".hea" and path.is_file() and os.access(path, os.R_OK)
    return record_files(path) if readable_header else [path]


def recordings_in(folder: Path) -> list[Path]:
    """Every recording under `folder`, but not the segments of a multi-segment record."""
    paths = files_in(folder, _SUFFIXES)
    headers = [path for path in paths if path.suffix == ".hea"]
    segments = {path.parent / f"{name}.hea" for path in headers for name in segments_of(path)}
    others = ("SHA256SUMS.txt", CORRECTIONS)
    return [path for path in paths if path not in segments and not path.name.endswith(others)]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(
            f"{path}: cannot read it ({error.strerror or first_line(error)})."
        ) from None
    except Exception as error:  # the formats' libraries raise all kinds on a damaged file
        raise InputError(
            f"{path}: it is damaged ({first_line(error)}). Copy or export it again."
        ) from error


def _open(path: Path, fs: float | None, lead: str | None) -> Recording:
    if not path.is_file():
        raise InputError("no such file or WFDB record. Check the path.")
    match suffix_of(path):
        case ".hea":
            return open_wfdb(path, fs, lead)
        case ".edf" | ".bdf" | ".rec":
            from protoserve.ecg.formats.edf import open_edf

            return open_edf(path, fs, lead)
        case ".npy" | ".parquet" as suffix:
            from protoserve.ecg.formats.binary import open_npy, open_parquet

            return (open_npy if suffix == ".npy" else open_parquet)(path, fs, lead)
    from protoserve.ecg.formats.delimited import open_delimited

    return open_delimited(path, fs, lead)


def open_recording(path: Path, fs: float | None = None, lead: str | None = None) -> Recording:
    """Any error, now or while reading, is an `InputError` that names the file."""
    path = resolve(path)
    with _naming(path):
        recording = _open(path, fs, lead)

    def blocks() -> Iterator[Array]:
        with _naming(path):
            yield from recording.blocks()

    return replace(recording, blocks=blocks)
