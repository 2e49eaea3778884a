"""`protoserve edit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from protoserve.cli.options import Encoding, Ignore, LabelColumn, OverwriteBundle, TextColumn
from protoserve.cli.terminal import print_table, say
from protoserve.errors import UsageError

_LISTED = 50


def _wanted_recall(assignment: str) -> tuple[str, float]:
    label, _, share = assignment.rpartition("=")
    try:
        return label, float(share)
    except ValueError:
        raise UsageError(f"--recall {assignment}: write CLASS=SHARE, such as anger=0.9.") from None


def edit(
    bundle: Annotated[str, Argument(help="A bundle's folder. It stays as it is.")],
    out: Annotated[Path, Option("--out", "-o", help="The new bundle's folder.")],
    remove: Annotated[
        list[str] | None, Option(help="Prototypes' ids, with commas. `inspect` lists them.")
    ] = None,
    add: Annotated[
        Path | None, Option(help="A labelled file of examples to add, of old classes or new ones.")
    ] = None,
    erase: Annotated[
        list[str] | None, Option(help="A training text, or words, that no prototype may hold.")
    ] = None,
    ignore: Ignore = None,
    data: Annotated[Path | None, Option(help="Show which answers on this file change.")] = None,
    recall: Annotated[
        list[str] | None, Option(help="CLASS=0.9 sets its threshold to find that share in --data.")
    ] = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    overwrite: OverwriteBundle = False,
) -> None:
    """Remove, erase or add prototypes, ignore phrases or set thresholds, with no training."""
    from protoserve_export.editing import edit as edited

    report = edited(
        bundle,
        out,
        remove=",".join(remove or []).replace(",", " ").split(),
        add=add,
        erase=erase or [],
        ignore=ignore or [],
        data=data,
        recall=dict(map(_wanted_recall, recall or [])),
        text_columns=text_column or [],
        label_column=label_column,
        encoding=encoding,
        overwrite=overwrite,
    )
    if data:
        changed = report["changed"]
        print(f"{len(changed):,} of {report['rows']:,} answers changed.")
        if changed:
            print_table(
                ["Id", "Before", "After", "Input"],
                [
                    [r["id"], r["before"], r["after"], str(r["input"])[:100]]
                    for r in changed[:_LISTED]
                ],
                f"The first {_LISTED}" if len(changed) > _LISTED else None,
            )
    for label, figures in report.get("recall", {}).items():
        say(f"{label}: recall {figures['recall']:.1%}, precision {figures['precision']:.1%}.")
    if new := report["new_classes"]:
        say(f"New classes: {', '.join(new)}.")
    if masked := sum(report["masked"].values()):
        say(f"Masked {masked:,} contact detail(s) or account number(s) in the added examples.")
    if wrong := report.get("not_learned"):
        say(
            f"warning: {len(wrong)} added example(s) still get another label; the first is "
            f"{wrong[0]}. Teach those with `train --from`."
        )
    say(
        f"Wrote {out}, version {report['version']}: {len(report['removed'])} prototype(s) removed "
        f"and {len(report['added'])} added."
    )
