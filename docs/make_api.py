"""Write the API reference from the docstrings: `python docs/make_api.py`."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import protoserve
import protoserve_export
import protoserve_training

PAGE = Path(__file__).with_name("api.md")
_MODULES = (protoserve, protoserve.ecg, protoserve_training, protoserve_export)
_MADE_BY_USERS = ("Client", "Stream", "Classifier")
_LEFT_OUT = ("_", "model_", "set_", "example", "facts", "with_example", "to_html", "push_many")


def _call(name: str, function: Any) -> str:
    """Its signature, without the types."""
    parameters = inspect.signature(function).parameters.values()
    shown = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return f"{name}{inspect.Signature(shown)}"


def _docstring(value: Any) -> str:
    return " ".join((value.__doc__ or "").split())


def _members(owner: type) -> Iterator[str]:
    for name in vars(owner):
        member = getattr(owner, name)
        is_code = inspect.isroutine(member) or isinstance(member, property)
        if is_code and member.__doc__ and not name.startswith(_LEFT_OUT):
            title = _call(name, member) if callable(member) else name
            yield f"- `{title}`: {_docstring(member)}"


def reference() -> str:
    parts = ["# Python API", "This page is made from the docstrings by `docs/make_api.py`."]
    for module in _MODULES:
        parts += [f"## `{module.__name__}`", _docstring(module)]
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value):
                continue
            is_called = inspect.isroutine(value) or name in _MADE_BY_USERS
            parts += [f"### `{_call(name, value) if is_called else name}`", _docstring(value)]
            if inspect.isclass(value):
                parts.append("\n".join(_members(value)))
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
