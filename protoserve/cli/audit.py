"""`protoserve audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from protoserve.cli.options import Device, Encoding, LabelColumn, TextColumn
from protoserve.cli.terminal import print_table, say

_LISTED = 10  # findings of a kind
_TITLES = {
    "label": "Labels that are probably wrong",
    "phrase": "What the classes lean on",
    "duplicate": "Equal rows with different labels",
    "confusion": "Classes that are hard to keep apart",
    "unlike": "In the new rows",
}


def audit(
    bundle: Annotated[str, Argument(help="The folder of a text or series bundle.")],
    data: Annotated[Path, Option(help="Its labelled training file. It stays as it is.")],
    new: Annotated[Path | None, Option(help="Unlabelled rows, to set beside those.")] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="An .html page, or a .csv, .jsonl or .parquet table."),
    ] = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    encoder: Annotated[
        str | None, Option(help="The untuned encoder, if training took it from a folder.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Find wrong labels, shortcuts, duplicates and confused classes in a model's data."""
    from protoserve_training.auditing import auditing

    if out:
        auditing.check_output(out, data, new)
    found = auditing.audit(
        bundle,
        data,
        new=new,
        text_columns=text_column or [],
        label_column=label_column,
        encoding=encoding,
        encoder=encoder,
        device=device,
    )
    for kind, title in _TITLES.items():
        if own := [one for one in found.findings if one.finding == kind]:
            print_table(
                ["Where", "Text", "Label", "Why"],
                [
                    [one.subject and one.subject.place, one.text[:100], one.label, one.evidence]
                    for one in own[:_LISTED]
                ],
                f"{title}: {len(own):,}" + f", of which the first {_LISTED}" * (len(own) > _LISTED),
            )
    if out:
        found.write(out)
        say(f"Wrote {out}")
