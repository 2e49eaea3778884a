"""Outputs that appear whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@lru_cache(maxsize=64)  # a folder of thousands of results is not listed again for each
def _remove_leftovers(folder: Path) -> None:
    for leftover in folder.glob(".*.*.partial"):
        import psutil  # slow to import, and there is seldom a leftover

        writer = leftover.name.split(".")[-2]
        if writer.isdigit() and not psutil.pid_exists(int(writer)):
            _remove(leftover)


@contextmanager
def whole(target: Path) -> Iterator[Path]:
    """Yield a hidden path to write a file or folder at; it becomes `target` only on success."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_leftovers(target.parent)
    draft = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        yield draft
        if draft.is_dir() and target.is_dir():
            # A folder cannot replace a full one in one step.
            previous = target.with_name(f".{target.name}.{os.getpid()}.previous")
            target.rename(previous)
            draft.rename(target)
            _remove(previous)
        else:
            draft.replace(target)
    except OSError as error:
        if error.filename is None and error.errno in _NO_ROOM:  # a failed write names no file
            raise OSError(error.errno, f"{error.strerror}. Free some space", str(target)) from None
        raise
    finally:
        _remove(draft)


def write_whole(target: Path, text: str) -> None:
    with whole(target) as draft:
        draft.write_text(text, encoding="utf-8")
