"""Bundles in BentoML's model store."""

import re
from pathlib import Path

from protoserve.bundle.opening import bundle_files, find_bundle, open_bundle, write_files
from protoserve.errors import BundleError


def is_tag(source: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9][\w.-]*:[\w.-]+", source)) and not Path(source).exists()


def locate(source: str) -> Path:
    """The folder of a bundle, given its folder, its tag or "ecg"."""
    if not is_tag(source):
        return find_bundle(source)
    import bentoml

    try:
        return find_bundle(Path(bentoml.models.get(source).path))
    except bentoml.exceptions.NotFound:
        raise BundleError(
            f"{source} is not in the model store. Add it with `protoserve store`."
        ) from None


def import_bundle(source: str, name: str | None) -> str:
    """The tag's version is the bundle's own, so importing it twice changes nothing."""
    import bentoml

    bundle, _ = open_bundle(source)
    name = re.sub(r"[^a-z0-9]+", "-", (name or bundle.manifest.name).lower())[:63].strip("-")
    tag = f"{name or 'model'}:{bundle.manifest.version}"
    try:
        bentoml.models.get(tag)
    except bentoml.exceptions.NotFound:
        with bentoml.models.create(tag, metadata={"family": bundle.manifest.family}) as stored:
            write_files(Path(stored.path), bundle_files(bundle))
    return tag
