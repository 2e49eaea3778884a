"""`protoserve train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from protoserve.cli.options import Encoding, Ignore, LabelColumn, TextColumn
from protoserve.cli.terminal import say


def train(
    recipe: Annotated[
        str,
        Argument(
            help=(
                "text, series, text-phrases, text-gaprotonet, text-sesm, pairs-sesm, protein-sesm, "
                "series-sesm, series-windows, ecg, ecg-window, ecg-passage, or a TOML file."
            )
        ),
    ],
    data: Annotated[Path, Option(help="A labelled file or folder.")],
    out: Annotated[
        Path, Option("--out", "-o", help="The run's folder. The same command resumes it.")
    ],
    validation: Annotated[
        Path | None, Option(help="Validation data; otherwise it is split off.")
    ] = None,
    start: Annotated[
        str | None, Option("--from", help="A run or bundle to go on from, or ecg.")
    ] = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    group_column: Annotated[
        str | None, Option(help="A patient or an author, kept on one side of the split.")
    ] = None,
    tag_separator: Annotated[
        str | None, Option(help="What parts the tags of a text that has several, such as ';'.")
    ] = None,
    teacher: Annotated[
        str | None, Option(help="A Hugging Face classifier, by name or folder, to label the texts.")
    ] = None,
    ignore: Ignore = None,
    encoding: Encoding = None,
    log_with: Annotated[list[str] | None, Option(help="tensorboard or mlflow.")] = None,
    seed: Annotated[int | None, Option(help="Short for --set training.seed=N.")] = None,
    twin: Annotated[bool, Option("--twin", help="Train the recipe's black-box twin.")] = False,
    settings: Annotated[
        list[str] | None, Option("--set", help="Override a recipe value: training.epochs=3.")
    ] = None,
) -> None:
    """Train a model."""
    from protoserve_training.recipe import parse_override
    from protoserve_training.training import train as run

    flags = {
        "data.columns.text": text_column,
        "data.columns.label": label_column,
        "data.columns.group": group_column,
        "data.columns.encoding": encoding,
        "data.columns.tag_separator": tag_separator,
        "data.ignore": ignore,
        "data.teacher": teacher,
        "training.seed": seed,
        "twin": twin or None,
    }
    overrides = dict(map(parse_override, settings or [])) | {
        k: v for k, v in flags.items() if v is not None
    }
    figures = run(
        recipe,
        data,
        out,
        validation=validation,
        overrides=overrides,
        start=start,
        log_with=log_with or [],
    )
    scores = "accuracy {accuracy:.4f}, macro F1 {macro_f1:.4f}"
    say(f"Validation{', against the teacher' * bool(teacher)}: {scores.format(**figures)}.")
    if baseline := figures.get("baseline"):
        say(f"Baseline, {baseline['name']}: {scores.format(**baseline)}.")
    say(f"Next: protoserve export {out} --out BUNDLE")
