"""Loading a bundle to serve, and noticing when it has been replaced."""

import logging
from contextlib import suppress
from pathlib import Path

from protoserve.bundle.hub import HUB
from protoserve.bundle.manifest import Manifest
from protoserve.bundle.opening import bundle_files, read_manifest
from protoserve.ecg.stream import Stream
from protoserve.errors import BundleError, ProtoserveError
from protoserve.model import load
from protoserve.service.batcher import Batcher
from protoserve.service.kept import keep, kept
from protoserve.service.metrics import Metrics
from protoserve.service.store import locate

Stamp = tuple[tuple[str, int, int], ...]
_log = logging.getLogger("bentoml.protoserve")


def stamp_of(source: str) -> Stamp:
    """It changes whenever a file of the bundle does, or its tag or link leads elsewhere."""
    with suppress(OSError, ProtoserveError):
        if source != "ecg" and not source.startswith(HUB):
            files: list[Path] = sorted(locate(source).resolve().rglob("*"))
            return tuple((str(one), one.stat().st_ctime_ns, one.stat().st_size) for one in files)
    return ()


def _what_it_takes(manifest: Manifest) -> str:
    """In words. Requests that fit one bundle fit another that takes the same."""
    spec, windows = manifest.input, manifest.windows
    if manifest.ecg:
        return "an ECG"
    names = list(getattr(spec, "channels", None) or getattr(spec, "columns", []))
    names = windows.leads if windows and not names else names
    channels = len(getattr(spec, "mean", []))
    counted = f" of {channels} channel(s)" * bool(channels)
    named = f" named {', '.join(names)}" * bool(names)
    return f"{'a recording' if windows else spec.noun}{counted}{named}"


def check_successor(old: Manifest, new: Manifest) -> None:
    before, after = _what_it_takes(old), _what_it_takes(new)
    if not (after == before or after.startswith(f"{before} named")):
        raise BundleError(
            f"the new bundle takes {after}, and its callers send {before}. Serve it under another "
            "name, or start the server again."
        )


def warmed(name: str, source: str, device: str, threads: int, metrics: Metrics) -> Batcher:
    """It must take the inputs of the bundle that was last served under this name."""
    model = load(locate(source), device=device, threads=threads)
    if earlier := kept(name):
        check_successor(read_manifest(earlier), model.manifest)
    model.explain([model.manifest.example] * 8).to_dicts()
    if model.manifest.ecg:
        Stream(250, model=model).push([0.0] * 2500)
        model.explain([model.manifest.example] * 100).to_jsonl()  # as a busy round does
    takes_recordings = model.manifest.ecg or model.manifest.windows
    files = bundle_files(model.bundle) if takes_recordings else {}
    if stamp_of(source):  # any other can never change
        try:
            keep(name, model.bundle)
        except OSError as error:
            _log.warning("No copy of %s is kept for a worker that restarts: %s", name, error)
    _log.info("Model %s, version %s, runs on %s", name, model.version, model.device)
    return Batcher(name, model, metrics, files)
