"""Copies of the bundles that a server has served, which all its workers see.

A worker that replaces a dead one finds there what its bundle's folder no longer holds: the model
that a stream began with, or the one that went on serving when its successor was refused.
"""

import atexit
import os
import shutil
from contextlib import suppress
from pathlib import Path

from protoserve._core.atomic import whole, write_whole
from protoserve.bundle.opening import Bundle, bundle_files, checksum, write_files
from protoserve.service.uploads import new_folder

_FOLDER = "PROTOSERVE_KEPT_BUNDLES"
_MOST_VERSIONS = 4  # of each model


def open_for_workers() -> None:
    """In the server's own process. If that is killed, the next server removes the folder."""
    folder = new_folder("models")
    os.environ[_FOLDER] = str(folder)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)


def _folder_of(name: str) -> Path:
    if _FOLDER not in os.environ:  # a worker on its own, as in another program's test
        os.environ[_FOLDER] = str(new_folder("models"))
    return Path(os.environ[_FOLDER], checksum(name.encode())[:16])


def _served(name: str) -> list[str]:
    """Its versions, the latest last."""
    with suppress(OSError):
        return (_folder_of(name) / "served").read_text().split()
    return []


def keep(name: str, bundle: Bundle) -> None:
    folder, version = _folder_of(name), bundle.manifest.version
    if not (folder / version).exists():
        with whole(folder / version) as draft:
            write_files(draft, bundle_files(bundle))
    versions = [*(one for one in _served(name) if one != version), version]
    write_whole(folder / "served", " ".join(versions[-_MOST_VERSIONS:]))
    for old in versions[:-_MOST_VERSIONS]:
        shutil.rmtree(folder / old, ignore_errors=True)


def kept(name: str, version: str | None = None) -> Path | None:
    """The folder of that version, or of the one that was served last."""
    versions = _served(name)
    if version is None:
        return _folder_of(name) / versions[-1] if versions else None
    return _folder_of(name) / version if version in versions else None
