"""The papers' tasks, written as the plain files that a user would bring."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.model_selection import train_test_split

from protoserve.kinds import spec_of
from protoserve.tables.columns import Cells
from protoserve.tables.files import Columns, read_rows

Splits = dict[str, list[tuple[Any, str]]]


def _tweets(data: Path) -> Splits:
    def lines(name: str) -> list[str]:
        return (data / "tweet-emotion" / name).read_text(encoding="utf-8").rstrip("\n").split("\n")

    names = dict(line.split() for line in lines("mapping.txt"))
    return {
        split: list(
            zip(
                lines(f"{stem}_text.txt"),
                map(names.__getitem__, lines(f"{stem}_labels.txt")),
                strict=True,
            )
        )
        for split, stem in (("train", "train"), ("validation", "val"), ("test", "test"))
    }


def _random_split(rows: list[tuple[Any, str]]) -> Splits:
    strata = [label for _, label in rows]
    train, test = train_test_split(rows, test_size=0.2, stratify=strata, random_state=0)
    return {"train": train, "test": test}


def _distinct(path: Path, kind: str) -> Splits:
    rows = read_rows(path, spec_of(kind).cells, Columns(), labelled=True)
    first: dict[str, str] = {}
    for text, label in zip(rows.inputs, rows.labels, strict=True):
        first.setdefault(text, label)
    return _random_split(list(first.items()))


def _given(files: dict[str, Path]) -> Splits:
    each = {
        name: read_rows(path, Cells(1), Columns(), labelled=True) for name, path in files.items()
    }
    return {name: list(zip(rows.inputs, rows.labels, strict=True)) for name, rows in each.items()}


def _fewer(splits: Splits, count: int) -> Splits:
    rows = splits["train"]
    strata = [label for _, label in rows]
    kept = train_test_split(rows, train_size=count, stratify=strata, random_state=0)[0]
    return splits | {"train": kept}


def _rare_anger(data: Path) -> Splits:
    """Anger is thinned to 5 % of the training and validation tweets. The test set stays whole."""
    splits = _tweets(data)
    for name in ("train", "validation"):
        others = [row for row in splits[name] if row[1] != "anger"]
        angry = [row for row in splits[name] if row[1] == "anger"]
        splits[name] = others + angry[: round(len(others) * 5 / 95)]
    return splits


def _heartbeats(data: Path) -> Splits:
    """Beats as Kachuee et al. (2018) cut them, at the reference positions."""
    import wfdb
    from scipy.signal import resample_poly

    from protoserve.ecg.annotations import LABELS, read_annotations

    rows = []
    for header in sorted((data / "mitdb").glob("*.hea")):
        record = wfdb.rdrecord(str(header.with_suffix("")))
        lead = record.sig_name.index("MLII") if "MLII" in record.sig_name else 0
        signal = resample_poly(record.p_signal[:, lead], 25, 72, padtype="line")
        reference = read_annotations(header.with_suffix(".atr"))
        peaks = (reference.samples * 125 / 360).round().astype(int)
        for start in range(0, len(signal), 1250):
            inside = np.flatnonzero((peaks >= start) & (peaks < start + 1250))
            if len(inside) < 2:
                continue
            window = signal[start : start + 1250]
            length = min(int(1.2 * np.median(np.diff(peaks[inside]))), 187)
            for i in inside:
                beat = (signal[peaks[i] : peaks[i] + length] - window.min()) / np.ptp(window)
                rows.append(
                    (np.pad(beat.clip(0, 1), (0, 187 - len(beat))), LABELS[reference.labels[i]])
                )
    return _random_split(rows)


def _write(rows: list[tuple[Any, str]], stem: Path) -> Path:
    if isinstance(rows[0][0], str):
        with stem.with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
        return stem.with_suffix(".csv")
    series, labels = zip(*rows, strict=True)
    pq.write_table(
        pa.table({"series": list(series), "label": labels}), stem.with_suffix(".parquet")
    )
    return stem.with_suffix(".parquet")


def task_files(task: str, data: Path, work: Path) -> dict[str, Path]:
    """The task's `train` and `test` files, and `validation` where it has its own."""
    if task == "yelp":
        return {split: data / "yelp-sentences" / f"{split}.csv" for split in ("train", "test")}
    if task in ("clinc", "sst2", "imdb", "cebab"):
        folder = data / {"clinc": "clinc150"}.get(task, task)
        files = {split: folder / f"{split}.csv" for split in ("train", "validation", "test")}
        return {split: path for split, path in files.items() if path.exists()}
    if task == "sick":
        names = {"train": "train", "validation": "trial", "test": "test_annotated"}
        return {split: data / "sick" / f"SICK_{name}.txt" for split, name in names.items()}
    folder = work / "data" / task
    if not any(folder.glob("test.*")):
        makers = {
            "tweets": lambda: _tweets(data),
            "anger": lambda: _rare_anger(data),
            "hotel": lambda: _distinct(data / "hotel" / "reviews.tsv", "text"),
            "hotel-2000": lambda: _fewer(makers["hotel"](), 2000),
            "hotel-20": lambda: _fewer(makers["hotel"](), 20),
            "yelp-10000": lambda: _fewer(_given(task_files("yelp", data, work)), 10_000),
            "proteins": lambda: _distinct(data / "protein-families", "symbols"),
            "heartbeats": lambda: _heartbeats(data),
        }
        folder.mkdir(parents=True, exist_ok=True)
        for split, rows in makers[task]().items():
            _write(rows, folder / split)
    return {path.stem: path for path in folder.iterdir()}
