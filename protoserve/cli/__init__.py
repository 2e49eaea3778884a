"""The `protoserve` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc
import os
import signal
import sys
import warnings
from typing import Annotated

import typer

from protoserve import __version__
from protoserve._core.memory import collect_seldom, keep_freed_memory
from protoserve.cli import audit, data, edit, evaluate, export, inspect, score, serve, train
from protoserve.cli.terminal import say
from protoserve.errors import InputWarning, ProtoserveError, UsageError

_TRAINING_PACKAGES = {
    "torch",
    "accelerate",
    "transformers",
    "safetensors",
    "onnx",
    "onnxscript",
    "simplemma",
    "sklearn",
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    score.score,
    inspect.inspect,
    train.train,
    export.export,
    evaluate.evaluate,
    audit.audit,
    edit.edit,
    serve.serve,
    serve.store,
    serve.build,
    data.data,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _top(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Classify sequences, and see why. This is no medical device."""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    """Exit status: 0 done, 1 some input failed, 2 wrong call."""
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    warnings.simplefilter("always", InputWarning)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that drafts are removed
    collect_seldom()
    keep_freed_memory()
    atexit.register(gc.freeze)  # or Python would search every module for garbage as it ends
    try:
        app(prog_name="protoserve")
    except ProtoserveError as error:
        say(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAINING_PACKAGES:
            raise
        say(f"this command needs {error.name}. Install protoserve with its `train` extra.")
        sys.exit(1)
    except BrokenPipeError:
        os._exit(0)
    except OSError as error:
        say(f"{error.filename or 'protoserve'}: {error.strerror or error}.")
        sys.exit(1)
