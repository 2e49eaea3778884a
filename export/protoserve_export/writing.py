"""A bundle's files, sealed."""

import json
from pathlib import Path

from protoserve.bundle.manifest import Catalogue, Manifest
from protoserve.bundle.opening import (
    CARD,
    CATALOGUE,
    DETECTOR,
    GRAPH,
    MANIFEST,
    PASSAGE,
    TOKENIZER,
    WEIGHTS,
    WINDOW,
    checksum,
    seal_of,
)
from protoserve.errors import UsageError

TABLE = "table_"  # leads the names of a graph's constants that have an entry for each prototype


def check_target(out: Path) -> None:
    ours = {MANIFEST, GRAPH, CATALOGUE, CARD, TOKENIZER, DETECTOR, WEIGHTS, WINDOW, PASSAGE}
    found = {path.name for path in out.rglob("*")}
    if out.is_file() or (found and not (MANIFEST in found and found <= ours)):
        raise UsageError(f"{out} holds something other than a bundle. Choose another --out.")


def write_bundle(
    folder: Path, manifest: Manifest, catalogue: Catalogue, card: str, others: dict[str, bytes]
) -> None:
    files = {**others, CATALOGUE: catalogue.model_dump_json().encode(), CARD: card.encode()}
    values = manifest.model_dump(mode="json")
    values["checksums"] = {name: checksum(content) for name, content in files.items()}
    files[MANIFEST] = json.dumps({**values, "seal": seal_of(values)}, indent=1).encode()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
