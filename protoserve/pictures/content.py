"""What a model's picture and page draw."""

from typing import Any

from protoserve.bundle import Bundle
from protoserve.bundle.manifest import MOST_SHOWN


def heading(bundle: Bundle, title: str) -> dict[str, Any]:
    return {
        "title": title.encode(errors="replace").decode(),
        "name": bundle.manifest.name,
        "version": bundle.manifest.version,
    }


def model_content(bundle: Bundle) -> dict[str, Any]:
    manifest, shown = bundle.manifest, bundle.catalogue.prototypes
    if not bundle.catalogue.heads or len(shown) > MOST_SHOWN:
        shown = bundle.search()
    return {
        **heading(bundle, manifest.name),
        **bundle.catalogue.model_dump(exclude={"prototypes"}),
        "prototypes": [one.model_dump() for one in shown],
        "prototype_count": len(shown),
        "labels": manifest.labels,
        "metrics": manifest.metrics,
    }
