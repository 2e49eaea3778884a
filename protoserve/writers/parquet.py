"""Parquet, a row group at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from protoserve.results import Results

if TYPE_CHECKING:
    import pyarrow as pa

_ROW_GROUP = 20_000


def write_parquet(blocks: Iterable[Results], path: Path) -> None:
    with path.open("wb") as file:
        _write((results.to_arrow() for results in blocks), file)


def parquet_bytes(table: "pa.Table") -> bytes:
    import pyarrow as pa

    buffer = pa.BufferOutputStream()
    _write(iter([table]), buffer)
    return bytes(buffer.getvalue())


def _write(tables: Iterator["pa.Table"], file: "IO[bytes] | pa.NativeFile") -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    held = [next(tables)]
    # Dictionaries and statistics cost more time than they save space on columns of floats.
    strings = [
        "label",
        "evidence.list.element.lead",
        "evidence.list.element.spans.list.element.name",
        "evidence.list.element.prototypes.list.element.id",
    ]
    with pq.ParquetWriter(
        file, held[0].schema, use_dictionary=strings, write_statistics=["sample", "time", "label"]
    ) as writer:
        for table in tables:
            if sum(map(len, held)) >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(held))
                held.clear()
            held.append(table)
        writer.write_table(pa.concat_tables(held))
