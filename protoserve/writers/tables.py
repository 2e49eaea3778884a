"""A recording's intervals or episodes, in place of its beats."""

from pathlib import Path
from typing import IO, TYPE_CHECKING

from protoserve._core.atomic import whole
from protoserve.writers.spreadsheet import inert

if TYPE_CHECKING:
    import pandas as pd


def write_lines(table: "pd.DataFrame", file: IO[bytes]) -> None:
    file.write(table.to_json(orient="records", lines=True).lstrip().encode())


def write_table(table: "pd.DataFrame", path: Path, recording: str | None = None) -> None:
    if recording:
        name = inert(recording) if path.suffix.lower() == ".csv" else recording
        table = table.assign(recording=name).astype({"recording": "string"})
    with whole(path) as draft, draft.open("wb") as file:
        match path.suffix.lower():
            case ".csv":
                table.to_csv(file, index=False)
            case ".parquet":
                table.to_parquet(file, index=False)
            case _:
                write_lines(table, file)
