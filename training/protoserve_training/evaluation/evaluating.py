"""From a bundle and labelled data to its figures."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from protoserve.bundle.manifest import Manifest
from protoserve.ecg.choice import LeadChoice
from protoserve.ecg.scored import join
from protoserve.errors import UsageError
from protoserve.model import Model, load
from protoserve.results import Results
from protoserve.tables.files import Columns, Data, Rows
from protoserve_training.data.windows import labelled_windows
from protoserve_training.ecg.records import SETS, annotated_records
from protoserve_training.evaluation import ec57
from protoserve_training.evaluation.baselines import baselines
from protoserve_training.evaluation.faithfulness import measure
from protoserve_training.evaluation.scores import calibration, classification, handing_over, tagging

_MOST_EXPLAINED = 5000  # rows of a file that the faithfulness tests run on


def _ecg(
    model: Model, folder: Path, records: Sequence[str], lead: LeadChoice, given: bool
) -> tuple[dict[str, Any], Results]:
    for reported in ("DS2", "svdb-test"):
        if not records and all((folder / f"{name}.atr").is_file() for name in SETS[reported]):
            records = [reported]
    headers = annotated_records(folder, records)
    compared = [ec57.compare(model, header, lead, given) for header in headers]
    figures = ec57.report([header.stem for header in headers], compared)
    return figures, join([record.beats for record in compared])


def _read(manifest: Manifest, data: Data, columns: Columns) -> Rows:
    if manifest.windows and isinstance(data, str | PathLike):
        fs = manifest.provenance["recipe"]["data"].get("fs")
        return labelled_windows(Path(data), manifest.windows, fs, columns, every=True)
    return manifest.read(data, columns, labelled=True)


def _rows(model: Model, rows: Rows) -> tuple[dict[str, Any], Results]:
    cutoffs = model.manifest.tag_cutoffs
    truth = rows.class_numbers(model.labels) if cutoffs is None else rows.tag_flags(model.labels)
    with rows.naming_places():
        results = model.explain(rows.inputs)
    if cutoffs is not None:
        return tagging(truth > 0, results.logits >= cutoffs, model.labels), results[:0]
    figures = {
        **classification(truth, results.logits.argmax(axis=1), model.labels),
        "truncated": int(results.truncated.sum()),
        "calibration": calibration(results.probabilities, truth),
        "handed_over": handing_over(results, truth),
    }
    return figures, results[:: -(-len(results) // _MOST_EXPLAINED)]


def evaluate(
    bundle: str | Path | Sequence[str | Path],
    data: Data,
    *,
    records: Sequence[str] = (),
    lead: LeadChoice = None,
    reference_beats: bool = False,
    text_columns: Sequence[str] = (),
    label_column: str | None = None,
    faithfulness: bool = True,
    device: str = "auto",
    encoding: str | None = None,
    train: Data = None,
) -> dict[str, Any]:
    """Measure a bundle on a labelled file or, for ECG, on a folder of annotated WFDB records.

    `records` are names or sets (DS1, DS2, paced-test, svdb-test). Left empty, it means DS2 in
    a folder that holds MIT-BIH, svdb-test in one that holds `svdb`, and every annotated record
    elsewhere. Of several bundles, the figures are under `bundles`. `baselines` has those of the
    commonest class and, given the `train` data, of a linear model.
    """
    several = not isinstance(bundle, str | PathLike)
    sources = [bundle] if isinstance(bundle, str | PathLike) else list(bundle)
    if len(set(map(str, sources))) != len(sources) or not sources:
        raise UsageError("name each bundle once.")
    columns = Columns(text=list(text_columns), label=label_column, encoding=encoding)
    found: dict[str, dict[str, Any]] = {}
    plain: dict[str, Any] = {}
    for source in sources:
        model = load(source, device=device)
        if model.manifest.ecg:
            figures, results = _ecg(model, Path(data), records, lead, reference_beats)
        else:
            figures, results = _rows(model, rows := _read(model.manifest, data, columns))
            if not plain:
                seen = None if train is None else _read(model.manifest, train, columns)
                plain = {"baselines": baselines(model.manifest, seen, rows)}
        if faithfulness and model.prototypes and len(results):
            figures["faithfulness"] = measure(model, results)
        found[str(source)] = figures
    return ({"bundles": found} if several else figures) | plain
