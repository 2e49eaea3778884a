"""`protoserve evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from protoserve.cli.options import Device, Encoding, LabelColumn, Lead, TextColumn
from protoserve.cli.terminal import percent, print_table, printable, say
from protoserve.errors import UsageError

_MEASURES = ("recall", "precision", "f1")
_MOST_CONFUSED = 24  # classes, for their matrix to fit a terminal
_MOST_CHANGED = 20


def _print_classes(figures: dict[str, Any]) -> None:
    labels, ecg = list(figures["classes"]), "detection" in figures
    print_table(
        ["Class", "Count", *(["Se", "+P"] if ecg else ["Recall", "Precision"]), "F1"],
        [
            [label, c["count"], *(c[name] for name in _MEASURES)]
            for label, c in figures["classes"].items()
        ],
    )
    if len(labels) > _MOST_CONFUSED or "confusion" not in figures:
        return
    rows = zip([*labels, "false"], figures["confusion"], strict=False)
    print_table(
        ["True \\ called", *labels, *["missed"] * ecg], [[label, *row] for label, row in rows]
    )


def _print_episodes(figures: dict[str, Any]) -> None:
    keys = ["episode_recall", "episode_precision", "duration_recall", "duration_precision"]
    keys += ["only_unreadable", "false", "not_judged"]
    header = ["Episodes", "Count", "Episode Se", "+P", "Duration Se", "+P", "Only unreadable"]
    print_table(
        [*header, "False", "In records without rhythms"],
        [
            [label, one["count"], *(one[key] for key in keys)]
            for label, one in figures["episodes"].items()
            if one["count"] or one["false"] or one["not_judged"]
        ],
        f"{percent(figures['read'], 2)} of the time was read",
    )


def _print_beats(figures: dict[str, Any]) -> None:
    detection, without = figures["detection"], figures["s_without_its_richest_record"]
    print(
        f"Detection: Se {percent(detection['recall'], 2)}, +P "
        f"{percent(detection['precision'], 2)}\n"
    )
    _print_classes(figures)
    print_table(
        ["Class", "Count", "Se", "+P", "F1"],
        [
            [label, c["count"], *(c[name] for name in _MEASURES)]
            for label, c in figures["bxb"]["classes"].items()
        ],
        "As WFDB's bxb counts them, from the fifth minute",
    )
    print_table(
        [
            "Record",
            "Read",
            "Detection Se",
            "+P",
            *(f"{label} Se / +P / F1" for label in figures["classes"]),
        ],
        [
            [
                name,
                percent(record["read"]),
                *(percent(share, 2) for share in record["detection"].values()),
                *(
                    " / ".join("–" if c[m] is None else f"{c[m]:.2f}" for m in _MEASURES)
                    for c in record["classes"].values()
                ),
            ]
            for name, record in figures["by_record"].items()
        ],
    )
    if without["f1"] is not None:
        print(
            f"S F1 without record {without['record']}, which has the most S beats: "
            f"{without['f1']:.3f}"
        )
    if figures["fibrillation"]["hours"]:
        print(
            "False S beats an hour in atrial fibrillation: {false_s_per_hour:.0f} (over "
            "{hours:.2f} h)".format(**figures["fibrillation"])
        )


def _print_faithfulness(figures: dict[str, Any], labels: list[str]) -> None:
    prototypes, columns = figures["prototypes"], ["all", *labels[:8]]
    by_class = {
        name: value for name, value in figures.items() if isinstance(value, dict) and "all" in value
    }
    by_class["nearest prototype has the label"] = prototypes["nearest_has_the_label"]
    by_class["share that one prototype leads"] = prototypes["led_by_one"]
    print()
    print_table(
        ["By predicted class", *columns],
        [[name.replace("_", " "), *map(values.get, columns)] for name, values in by_class.items()],
        f"Faithfulness, on {figures['inputs']:,} inputs",
    )
    if stability := figures["stability"]:
        print_table(
            ["Under", "Same label", "Overlap of the evidence", "Contributions moved"],
            [[name.replace("_", " "), *values.values()] for name, values in stability.items()],
        )
    print(f"Distinct prototypes: {prototypes['distinct']} of {prototypes['count']}")
    if "head_use" in figures:
        print(f"Head use: {', '.join(map(percent, figures['head_use']))}")
        print(f"Largest overlap of two heads: {figures['largest_overlap_of_two_heads']:.2f}")


def _print_handed_over(figures: dict[str, Any]) -> None:
    orders = [name for name in ("least_sure", "least_familiar") if name in figures]
    print()
    print_table(
        ["A person takes", *figures["least_sure"]],
        [[f"the {name.replace('_', ' ')}", *figures[name].values()] for name in orders],
        "Accuracy of the rest",
    )
    if flagged := figures.get("unfamiliar"):
        print(
            f"Unfamiliar: {percent(flagged['share'])} of the rows, with "
            f"{percent(flagged['accuracy'])} right. Of the rest, "
            f"{percent(flagged['accuracy_of_the_rest'])} are."
        )


def evaluate(
    bundle: Annotated[
        list[str], Argument(help="A bundle's folder, or ecg. Or the old and the new.")
    ],
    data: Annotated[Path, Option(help="A labelled file, or a folder of annotated WFDB records.")],
    as_json: Annotated[bool, Option("--json", help="Print every figure as JSON.")] = False,
    records: Annotated[
        str | None,
        Option(help="Records or sets (DS1, DS2, paced-test, svdb-test), with commas."),
    ] = None,
    lead: Lead = None,
    reference_beats: Annotated[
        bool, Option("--reference-beats", help="Use the annotated positions, not the detector.")
    ] = False,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    faithfulness: Annotated[bool, Option(help="Test the explanations too.")] = True,
    train: Annotated[Path | None, Option(help="Training data, for a linear baseline.")] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="Of two bundles: a page of the rows that changed.")
    ] = None,
    fail_if_worse: Annotated[
        bool, Option("--fail-if-worse", help="Exit with 1 if the second bundle is clearly worse.")
    ] = False,
    encoding: Encoding = None,
    device: Device = "auto",
) -> None:
    """Measure a bundle's accuracy, and whether its explanations are true."""
    from protoserve_training.evaluation.evaluating import NOT_COMPARABLE
    from protoserve_training.evaluation.evaluating import evaluate as measure

    if fail_if_worse and len(bundle) != 2:
        raise UsageError(NOT_COMPARABLE)
    figures = measure(
        bundle if len(bundle) > 1 else bundle[0],
        data,
        records=(records or "").replace(",", " ").split(),
        lead=lead,
        reference_beats=reference_beats,
        text_columns=text_column or [],
        label_column=label_column,
        faithfulness=faithfulness,
        device=device,
        encoding=encoding,
        train=train,
        out=out,
    )
    if as_json:
        print(json.dumps(figures, indent=1))
    else:
        _print_all(figures, bundle)
    if out:
        say(f"Wrote {out}")
    if fail_if_worse and "comparison" not in figures:
        raise UsageError(NOT_COMPARABLE)
    raise Exit(int(fail_if_worse and figures["comparison"]["verdict"] == "worse"))


def _print_comparison(comparison: dict[str, Any]) -> None:
    def points(one: dict[str, Any]) -> list[str]:
        low, high = one["interval"]
        return [f"{100 * one['difference']:+.1f}", f"{100 * low:+.1f} to {100 * high:+.1f}"]

    moved = [item for item in comparison["recall"].items() if item[1]["fixed"] + item[1]["broken"]]
    moved.sort(key=lambda item: item[1]["difference"])
    print_table(
        ["", "Rows", "Old", "New", "Points", "Interval", "Fixed", "Broken"],
        [
            [name, one["count"], one["old"], one["new"], *points(one), one["fixed"], one["broken"]]
            for name, one in [("All", comparison["accuracy"]), *moved]
        ],
        "Accuracy, and the recall of each class in which something changed",
    )
    if changed := comparison["changed"]:
        print_table(
            ["Id", "Label", "Old", "New", ""],
            [list(row.values())[1:] for row in changed[:_MOST_CHANGED]],
            f"Answers that changed: {len(changed):,}. -o shows their explanations",
        )
    print(printable(comparison["sentence"]))


def _print_all(figures: dict[str, Any], bundle: list[str]) -> None:
    if len(bundle) == 1:
        _print_one(figures)
    if len(bundle) > 1 or figures.get("baselines"):
        _print_compared(figures.get("bundles", {bundle[0]: figures}) | figures.get("baselines", {}))
    if "comparison" in figures:
        _print_comparison(figures["comparison"])


def _print_compared(each: dict[str, dict[str, Any]]) -> None:
    def row(figures: dict[str, Any]) -> dict[str, Any]:
        calibration = figures.get("calibration") or {}
        if "detection" not in figures:
            return {
                "Accuracy": figures["accuracy"],
                "Macro F1": figures["macro_f1"],
                "Calibration error": calibration.get("error"),
            }
        by_class = {f"{label} F1": one["f1"] for label, one in figures["classes"].items()}
        return {
            "Detection Se": figures["detection"]["recall"],
            "+P": figures["detection"]["precision"],
            **by_class,
        }

    rows = {name: row(figures) for name, figures in each.items()}
    header = list(next(iter(rows.values())))
    print()
    print_table(["Model", *header], [[name, *map(own.get, header)] for name, own in rows.items()])


def _print_one(figures: dict[str, Any]) -> None:
    if "detection" in figures:
        _print_episodes(figures)
        if figures["detection"]["recall"] is not None:
            _print_beats(figures)
    else:
        print(
            "Accuracy {accuracy:.4f}; macro precision {macro_precision:.4f}, recall "
            "{macro_recall:.4f}, F1 {macro_f1:.4f}\n".format(**figures)
        )
        _print_classes(figures)
    if "micro_f1" in figures:
        print(f"Micro F1 {figures['micro_f1']:.4f}. Accuracy counts the rows with every tag right.")
    if calibration := figures.get("calibration"):
        print(
            "Calibration error {error:.3f}. Accuracy is {accuracy:.4f}, and "
            "{accuracy_of_surest_95:.4f} "
            "without the least sure 5%.".format(**calibration)
        )
    if "handed_over" in figures:
        _print_handed_over(figures["handed_over"])
    if "faithfulness" in figures:
        _print_faithfulness(figures["faithfulness"], list(figures["classes"]))
