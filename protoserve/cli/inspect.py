"""`protoserve inspect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from protoserve.cli.terminal import print_table, printable, say
from protoserve.errors import UsageError


def _shown(source: Any, spans: list[dict[str, Any]]) -> str:
    texts = [source] if isinstance(source, str) else source
    if isinstance(texts, list) and isinstance(texts[0], str):
        parts = [texts[span.get("name") == "second"][span["start"] : span["end"]] for span in spans]
        return (" … ".join(parts) or texts[0])[:100]
    return ", ".join(
        dict.fromkeys(span.get("name") or f"{span['start']}–{span['end']}" for span in spans)
    )


def inspect(
    bundle: Annotated[str, Argument(help="A bundle's folder, or ecg.")] = "ecg",
    out: Annotated[
        Path | None, Option("--out", "-o", help="Write the model page, as .html or .svg.")
    ] = None,
) -> None:
    """Show a bundle's model card and prototypes."""
    from protoserve._atomic import write_whole
    from protoserve.model import load

    if out and out.suffix.lower() not in (".html", ".svg"):
        raise UsageError(f"cannot write {out}. End its name in .html or .svg.")
    model = load(bundle, device="cpu")
    if out:
        write_whole(out, model.to_svg() if out.suffix.lower() == ".svg" else model.to_html())
        say(f"Wrote {out}")
        return
    print("\n".join(map(printable, model._bundle.card.splitlines())), end="\n\n")
    print_table(
        ["Prototype", "Class", "Part", "From"],
        [
            [
                p.id,
                p.label,
                _shown(p.input, p.spans),
                p.references[0] + f" and {len(p.references) - 1} more" * p.averaged,
            ]
            for p in model.prototypes.values()
        ],
        f"Prototypes of version {model.version}",
    )
