"""`protoserve data`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from protoserve.cli.terminal import say


def data(
    name: Annotated[Literal["mitdb"], Argument(help="The MIT-BIH Arrhythmia Database, 90 MB.")],
    out: Annotated[Path, Option("--out", "-o", help="Where to put it.")] = Path("mitdb"),
    url: Annotated[
        str, Option(help="PhysioNet, or a mirror.")
    ] = "https://physionet.org/files/mitdb/1.0.0",
) -> None:
    """Fetch a public data set. A second run fetches only what is missing."""
    from rich.console import Console
    from rich.progress import track

    from protoserve_training.ecg.physionet import Database

    with Database(url) as database:
        files = database.record_files()
        progress = track(files.items(), f"Fetching {name}", console=Console(stderr=True))
        fetched = sum(database.fetch(file, digest, out) for file, digest in progress)
    say(f"{out}: fetched {fetched} files; all {len(files)} match their checksums.")
    say("Credit: Moody and Mark (2001) and PhysioNet (Goldberger et al. 2000), under ODC-By 1.0.")
