"""`protoserve export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from protoserve.cli.options import OverwriteBundle
from protoserve.cli.terminal import say


def export(
    run: Annotated[Path, Argument(help="The --out of `protoserve train`.")],
    out: Annotated[Path, Option("--out", "-o", help="The bundle's folder.")],
    precision: Annotated[Literal["fp32", "fp16"], Option(help="fp16 is for GPUs.")] = "fp32",
    quantize: Annotated[
        Literal["int8"] | None, Option(help="Speed up a text encoder on CPUs.")
    ] = None,
    test_data: Annotated[
        Path | None, Option(help="Put figures on this data in the model card.")
    ] = None,
    overwrite: OverwriteBundle = False,
) -> None:
    """Turn a training run into a bundle, checked against torch."""
    from protoserve_export.exporting import export as write

    parity = write(
        run, out, precision=precision, quantize=quantize, test_data=test_data, overwrite=overwrite
    )
    say(
        f"Wrote {out}. On {parity['inputs']} training inputs, {parity['agreement']:.1%} of "
        "labels agree with torch."
    )
    say(f"Next: protoserve serve {out}")
