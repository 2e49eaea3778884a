"""Bundles on the Hugging Face Hub."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from protoserve.errors import BundleError, beyond_slim, first_line

HUB = "hf://"


def download(source: str, first: str, others: Callable[[Path], Iterable[str]]) -> Path:
    """Into the Hub's cache: the file `first`, then those that it names, from the same commit."""
    with beyond_slim("A bundle on the Hub"):
        from huggingface_hub import hf_hub_download

    named = re.fullmatch(r"([\w.-]+/[\w.-]+)/?(?:@(.+))?", source.removeprefix(HUB))
    if not named:
        raise BundleError(f"{source}: write {HUB}owner/name, or {HUB}owner/name@revision.")
    try:
        folder = Path(hf_hub_download(named[1], first, revision=named[2])).parent
        for name in others(folder):
            hf_hub_download(named[1], name, revision=folder.name)
    except BundleError:
        raise
    except Exception as error:  # those of its HTTP library too
        raise BundleError(
            f"{source}: cannot fetch a bundle from the Hub ({first_line(error)}). Check the name "
            "and the revision, and HF_TOKEN if it is private."
        ) from None
    return folder
