"""The one place where results reach up to the report, and only when a picture is asked for."""

from collections.abc import Mapping
from typing import Any, Protocol

from protoserve.bundle import Bundle
from protoserve.bundle.manifest import Prototype


class Pictures(Protocol):
    def explanation_svg(
        self,
        explanation: dict[str, Any],
        source: Any,
        prototypes: Mapping[str, Prototype],
        width: int,
    ) -> str: ...

    def model_svg(self, bundle: Bundle) -> str: ...

    def model_page(self, bundle: Bundle) -> str: ...

    def notebook_table(self, rows: list[dict[str, Any]], total: int) -> str: ...


def pictures() -> Pictures:
    import protoserve.report

    return protoserve.report
