"""Receipts: which input each result in a folder came from, and what made it."""

import csv
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from protoserve import __version__
from protoserve._core.atomic import write_whole
from protoserve.errors import UsageError

SUMMARY = "summary.csv"
_RECEIPTS = ".protoserve"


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
                "would replace it. Choose another -o folder, or delete that result."
            )

    def _other_unidentified_input(self, stored: dict[str, Any]) -> str | None:
        """A receipt of format 1 has only names and sizes. The summary says where they were."""
        source, listed = self._files[0], None
        with (
            suppress(OSError, csv.Error),
            (self._folder / SUMMARY).open(encoding="utf-8", errors="replace", newline="") as file,
        ):
            rows = (row for row in csv.DictReader(file) if row.get("result") == self._name)
            listed = next(rows, {}).get("recording")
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

    def write(self, description: dict[str, Any], summary: dict[str, Any]) -> None:
        size = (self._folder / self._name).stat().st_size
        receipt = {**description, "size": size, "summary": summary}
        write_whole(_path(self._folder, self._name), json.dumps(receipt))


def _path(folder: Path, name: str | Path) -> Path:
    return folder / _RECEIPTS / f"{name}.json"


def _stored(folder: Path, name: str | Path) -> dict[str, Any] | None:
    """None if the receipt or its result is gone."""
    with suppress(OSError, ValueError, TypeError):
        if (folder / name).is_file():
            return dict(json.loads(_path(folder, name).read_bytes()))
    return None


def _is_whole(folder: Path, name: str | Path, stored: dict[str, Any]) -> bool:
    return (folder / name).stat().st_size == stored.get("size")


def is_result(path: Path, top: Path) -> bool:
    """Whether a file is an output that some folder from `top` down has a receipt for."""
    for folder in path.parents:
        if folder.is_relative_to(top) and (folder / _RECEIPTS).is_dir():
            stored = _stored(folder, name := path.relative_to(folder))
            if path == folder / SUMMARY or (stored and _is_whole(folder, name, stored)):
                return True
    return False
