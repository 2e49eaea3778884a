"""Receipts: which input each result in a folder came from, and what made it."""

import csv
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from protoserve import __version__
from protoserve._core.atomic import write_whole
from protoserve.errors import UsageError

SUMMARY = "summary.csv"
_RECEIPTS = ".protoserve"
_SUMMARY_DIGESTS = "summary.sha256"
_UNVOUCHED_HEADER = b"recording,result,error"  # of a summary from formats 1 and 2


def digest(files: Iterable[Path]) -> str:
    """Of the files' contents, whatever they are called. One that cannot be read adds nothing."""
    total = hashlib.sha256()
    for path in files:
        with suppress(OSError), path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


class Receipt:
    """For the result `name` under `folder`, as it would be made from `files`.

    The first of the files is the one that the input goes by.
    """

    def __init__(self, folder: Path, name: str, files: Sequence[Path]) -> None:
        self._folder, self._name, self._files = folder, name, files

    @cached_property
    def _origin(self) -> dict[str, str]:
        source = self._files[0].resolve()
        relative = str(source)
        with suppress(ValueError):  # on another drive
            relative = os.path.relpath(source, self._folder.resolve())
        return {"source": str(source), "relative": relative, "content": digest(self._files)}

    def check_name(self) -> None:
        """Refuse a name that another input's result has. An input may move, or change in place."""
        stored = _stored(self._folder, self._name)
        if stored is None:
            return
        if "source" not in stored:
            other = self._other_unidentified_input(stored)
        else:
            same = any(stored.get(key) == value for key, value in self._origin.items())
            other = None if same else stored["source"]
        if other:
            raise UsageError(
                f"{self._folder / self._name} is the result of {other}, and {self._files[0]} "
                "would replace it. Choose another -o folder, or pass --overwrite."
            )

    def _other_unidentified_input(self, stored: dict[str, Any]) -> str | None:
        """A receipt of format 1 has only names and sizes. The summary says where they were."""
        source = self._files[0]
        rows = (row for row in summary_rows(self._folder) if row.get("result") == self._name)
        listed = next(rows, {}).get("source")
        if listed and os.path.isfile(listed):  # noqa: PTH113  It takes any text without raising.
            beside = [Path(listed).parent / path.name for path in self._files[1:]]
            same = digest([Path(listed), *beside]) == self._origin["content"]
            return None if same else listed
        name, size, _ = (stored.get("origin", {}).get("files") or [["another input", 0, 0]])[0]
        same = not source.is_file() or (name, size) == (source.name, source.stat().st_size)
        return None if same else listed or name

    def finished(self, settings: dict[str, Any]) -> dict[str, Any] | None:
        """The result's summary, if it is whole and nothing that it depends on has changed."""
        stored = _stored(self._folder, self._name)
        if not stored or not _is_whole(self._folder, self._name, stored):
            return None
        wanted = self.describe(settings)
        if any(stored.get(key) != wanted[key] for key in ("content", "settings", "protoserve")):
            return None
        if any(stored.get(key) != value for key, value in wanted.items()):  # it has moved
            self.write(wanted, stored["summary"])
        return dict(stored["summary"])

    def describe(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Call it before scoring: an input that changes meanwhile must not count as done."""
        return {**self._origin, "settings": settings, "protoserve": __version__}

    def withdraw_if_outdated(self, description: dict[str, Any]) -> None:
        """Remove the result of an input that has changed, so that a failure cannot leave it."""
        stored = _stored(self._folder, self._name)
        if not stored or "content" not in stored or not os.access(self._files[0], os.R_OK):
            return
        if _input_digests(stored) != _input_digests(description):
            (self._folder / self._name).unlink()
            _path(self._folder, self._name).unlink()

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Mark the name as ours, in case we are killed between the result and its receipt."""
        mark = _claim_path(self._folder, self._name)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
        try:
            yield
        except Exception:  # an interruption leaves it
            mark.unlink(missing_ok=True)
            raise
        mark.unlink(missing_ok=True)

    def write(self, description: dict[str, Any], summary: dict[str, Any]) -> None:
        result = self._folder / self._name
        written = {"size": result.stat().st_size, "result": digest([result]), "summary": summary}
        write_whole(_path(self._folder, self._name), json.dumps(description | written))


def _input_digests(description: dict[str, Any]) -> list[str | None]:
    settings = description["settings"]
    return [description["content"], settings.get("beats"), settings.get("corrections")]


def _claim_path(folder: Path, name: str | Path) -> Path:
    return folder / _RECEIPTS / f"{name}.writing"


def _path(folder: Path, name: str | Path) -> Path:
    return folder / _RECEIPTS / f"{name}.json"


def _stored(folder: Path, name: str | Path) -> dict[str, Any] | None:
    """None if the receipt or its result is gone."""
    with suppress(OSError, ValueError, TypeError):
        if (folder / name).is_file():
            return dict(json.loads(_path(folder, name).read_bytes()))
    return None


def _is_whole(folder: Path, name: str | Path, stored: dict[str, Any]) -> bool:
    same_size = (folder / name).stat().st_size == stored.get("size")
    return same_size and stored.get("result") in (None, digest([folder / name]))


def is_unchanged(path: Path, folder: Path) -> bool:
    """Whether a file under `folder` is just as we wrote it."""
    name = path.relative_to(folder)
    if name == Path(SUMMARY):
        return _is_our_summary(folder)
    stored = _stored(folder, name)
    return bool(stored and _is_whole(folder, name, stored)) or _claim_path(folder, name).exists()


def _is_our_summary(folder: Path) -> bool:
    summary, digests = folder / SUMMARY, folder / _RECEIPTS / _SUMMARY_DIGESTS
    if digests.is_file():
        return digest([summary]) in digests.read_text().split()
    return summary.is_file() and summary.read_bytes().startswith(_UNVOUCHED_HEADER)


def vouch_for_summary(folder: Path, draft: Path) -> None:
    """Before `draft` becomes the summary. The one that it replaces stays ours until then."""
    digests = [digest([draft]), digest([folder / SUMMARY])]
    write_whole(folder / _RECEIPTS / _SUMMARY_DIGESTS, "\n".join(digests))


def summary_rows(folder: Path) -> list[dict[str, str]]:
    """As last written. Formats 1 and 2 gave the input's path as `recording`."""
    rows = []
    with (
        suppress(OSError, csv.Error),
        (folder / SUMMARY).open(encoding="utf-8", errors="replace", newline="") as file,
    ):
        rows = list(csv.DictReader(file))
    return [{"source": row.get("recording", ""), **row} for row in rows]


def results_in(folder: Path) -> dict[str, dict[str, Any]]:
    """The receipt of every result that is still there, by the result's name."""
    top = folder / _RECEIPTS
    names = (path.relative_to(top).with_suffix("").as_posix() for path in top.rglob("*.json"))
    return {name: stored for name in names if (stored := _stored(folder, name))}


def is_result(path: Path, top: Path) -> bool:
    """Whether a file is an output that some folder from `top` down has a receipt for."""
    for folder in path.parents:
        if folder.is_relative_to(top) and (folder / _RECEIPTS).is_dir():
            stored = _stored(folder, name := path.relative_to(folder))
            if path == folder / SUMMARY or (stored and _is_whole(folder, name, stored)):
                return True
    return False
