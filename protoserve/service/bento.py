"""Where the service departs from BentoML's defaults."""

import os
from pathlib import Path

import bentoml.serving
import websockets.http11
import yaml
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from uvicorn.protocols.http import h11_impl

from protoserve.service.messages import LONGEST_RESUME


def stop_usage_reports() -> None:
    """`bentoml serve` has read and cached BENTOML_DO_NOT_TRACK before it imports us."""
    do_not_track.cache_clear()


def allow_long_queries() -> None:
    """A stream's `resume` may be in its query, and BentoML passes no such limit on to uvicorn."""
    websockets.http11.MAX_LINE_LENGTH = LONGEST_RESUME
    h11_impl.DEFAULT_MAX_INCOMPLETE_EVENT_SIZE = LONGEST_RESUME  # type: ignore[attr-defined]


def replace_dead_workers() -> None:
    """In a container BentoML would not, and its server would go on with no worker to answer."""
    bentoml.serving.running_inside_container = lambda: False  # type: ignore[assignment]


def default_host() -> str:
    """A Bento's image sets BENTOML_CONTAINERIZED, and nothing outside can reach its loopback."""
    return "0.0.0.0" if "BENTOML_CONTAINERIZED" in os.environ else "127.0.0.1"


def apply_packed_settings() -> None:
    """Give the service the variables that its Bento was built with, unless they are set.

    BentoML does that only in a container. It imports the service from within the Bento's `src`,
    though the code that runs may be an installed protoserve's.
    """
    description = Path.cwd().parent / "bento.yaml"
    if Path.cwd().name == "src" and description.is_file():
        for variable in yaml.safe_load(description.read_bytes()).get("envs", []):
            os.environ.setdefault(variable["name"], variable["value"])
