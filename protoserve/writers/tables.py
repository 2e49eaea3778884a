"""A recording's intervals or episodes, in place of its beats."""

from pathlib import Path
from typing import IO, TYPE_CHECKING

from protoserve._core.atomic import whole
from protoserve.writers.spreadsheet import write_rows

if TYPE_CHECKING:
    import pandas as pd


def write_lines(table: "pd.DataFrame", file: IO[bytes]) -> None:
    file.write(table.to_json(orient="records", lines=True).lstrip().encode())


def write_table(table: "pd.DataFrame", path: Path, recording: str | None = None) -> None:
    if recording:
        table = table.assign(recording=recording).astype({"recording": "string"})
    with whole(path) as draft:
        match path.suffix.lower():
            case ".csv":
                cells = table.astype(object).where(table.notna(), None)
                write_rows([list(table.columns), *cells.to_numpy().tolist()], draft)
            case ".parquet":
                table.to_parquet(draft, index=False)
            case _:
                with draft.open("wb") as file:
                    write_lines(table, file)
