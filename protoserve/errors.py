"""Errors whose message names the input, the cause and the cure."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_PACKAGES = {"markdown_it": "markdown-it-py", "quickjs": "quickjs-ng"}  # by module, where unlike


class ProtoserveError(Exception):
    """Anything that the caller can put right."""


class UsageError(ProtoserveError, ValueError):
    """The call itself is wrong, whatever the inputs hold."""


class BundleError(ProtoserveError):
    """A bundle or a training run cannot be opened or written."""


class InputError(ProtoserveError, ValueError):
    """An input cannot be read or scored. `row` is its place in a list of inputs, if it has one."""

    def __init__(self, reason: str, row: int | None = None) -> None:
        super().__init__(reason if row is None else f"inputs[{row}]: {reason}")
        self.reason = reason
        self.row = row


class MissingPackage(ProtoserveError, ImportError):
    """protoserve-slim is installed, and the call needs more."""


class InputWarning(UserWarning):
    """An input was scored, but something about it needs a look."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote."""
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Round the import of an optional library."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{what} needs {error.name}. Install protoserve with its `{extra}` extra."
        ) from None


@contextmanager
def beyond_slim(what: str) -> Iterator[None]:
    """Round the use of a library that protoserve has, and protoserve-slim has not."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        package = _PACKAGES.get(module, module)
        raise MissingPackage(
            f"{what} needs {package}, which protoserve-slim leaves out. Run `pip install "
            f"{package}`, or install protoserve in place of protoserve-slim."
        ) from None


@contextmanager
def prefixed(source: object) -> Iterator[None]:
    """Have an `InputError` name its source, once."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(source)):
            raise
        raise InputError(f"{source}: {error}") from None


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """The list has the message of each `InputWarning`, once the block has ended."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
        yield messages
    messages += dict.fromkeys(str(one.message) for one in caught if one.category is InputWarning)
