"""`protoserve inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from protoserve.cli.terminal import print_table, printable, say
from protoserve.errors import UsageError

if TYPE_CHECKING:
    from protoserve.kinds import Spec


def _shown(spec: "Spec", source: Any, spans: list[dict[str, Any]]) -> str:
    if texts := spec.texts(source):
        if spec.likens and spans:  # words, in their context
            start, end = spans[0]["start"], spans[0]["end"]
            return f"{source[:start]}[{source[start:end]}]{source[end:]}"
        return (" … ".join(spec.excerpts(source, spans)) or next(iter(texts.values())))[:160]
    if spans and "channel_index" in spans[0]:
        (span,) = spans
        part = span.get("trait") or f"samples {span['start']}–{span['end'] - 1}"
        return ", ".join(filter(None, [span["channel"], part]))
    return ", ".join(
        dict.fromkeys(span.get("name") or f"{span['start']}–{span['end']}" for span in spans)
    )


def inspect(
    bundle: Annotated[str, Argument(help="A bundle's folder, or ecg.")] = "ecg",
    out: Annotated[
        Path | None, Option("--out", "-o", help="Write the model page, as .html or .svg.")
    ] = None,
    search: Annotated[
        str | None, Option(help="List only prototypes with these words in their text, id or class.")
    ] = None,
    top: Annotated[int, Option(min=1, help="List so many, the most used first.")] = 200,
) -> None:
    """Show a bundle's model card and prototypes."""
    from protoserve._core.atomic import write_whole
    from protoserve.model import load

    if out and out.suffix.lower() not in (".html", ".svg"):
        raise UsageError(f"cannot write {out}. End its name in .html or .svg.")
    model = load(bundle, device="cpu")
    if out:
        write_whole(out, model.to_svg() if out.suffix.lower() == ".svg" else model.to_html())
        say(f"Wrote {out}")
        return
    if search is None:
        print("\n".join(map(printable, model.bundle.card.splitlines())), end="\n\n")
    found = model.bundle.search(search or "")
    print_table(
        ["Prototype", "Class", "Vote", "Uses", "Part", "From"],
        [
            [
                p.id,
                p.label,
                p.vote,
                p.uses,
                _shown(model.manifest.input, p.input, p.spans),
                p.references[0] + f" and {len(p.references) - 1} more" * p.averaged,
            ]
            for p in found[:top]
        ],
        f"Prototypes of version {model.version}: {len(found):,}"
        + f", of which --top shows {top}" * (len(found) > top),
    )
