"""`protoserve data`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from protoserve.cli.terminal import say


def data(
    name: Annotated[
        Literal[
            "mitdb",
            "svdb",
            "vfdb",
            "afdb",
            "nstdb",
            "ludb",
            "cinc2017",
            "cudb",
            "nsrdb",
            "afpdb",
            "cinc2015",
            "chapman",
            "ptbxl",
        ],
        Argument(help="One of PhysioNet's ECG sets."),
    ],
    out: Annotated[
        Path | None, Option("--out", "-o", help="Where to put it; a folder of its name by default.")
    ] = None,
    url: Annotated[str | None, Option(help="The set's folder on a mirror of PhysioNet.")] = None,
) -> None:
    """Fetch a public data set. A second run fetches only what is missing."""
    from rich.console import Console
    from rich.progress import track

    from protoserve_training.ecg.physionet import PUBLISHED, Database

    published, out = PUBLISHED[name], out or Path(name)
    with Database(url or f"https://physionet.org/files/{published.path}") as database:
        files = database.record_files(published.files)
        progress = track(files.items(), f"Fetching {name}", console=Console(stderr=True))
        fetched = sum(database.fetch(file, digest, out) for file, digest in progress)
    say(f"{out}: fetched {fetched} files; all {len(files)} match their checksums.")
    credit = f"{published.credit} and PhysioNet (Goldberger et al. 2000)"
    say(f"Credit: {credit}, under {published.licence}.")
