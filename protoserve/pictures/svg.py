"""Static SVG, drawn by the web component's own script in an embedded JavaScript engine."""

from collections.abc import Mapping
from typing import Any

import orjson

from protoserve.bundle import Bundle
from protoserve.bundle.manifest import Prototype
from protoserve.errors import beyond_slim
from protoserve.pictures import STATIC
from protoserve.pictures.content import model_content


def _draw(picture: str, content: dict[str, Any], width: int) -> str:
    with beyond_slim("A picture"):
        import quickjs

    arguments = orjson.dumps(
        [picture, content, width], default=lambda array: array.tolist()
    ).decode()
    engine = quickjs.Context()
    engine.eval((STATIC / "protoserve.js").read_text(encoding="utf-8"))
    draw = engine.eval("(json) => [protoserve.draw(...JSON.parse(json))]")
    return str(orjson.loads(draw(arguments).json())[0])  # it cannot hand over a long string itself


def explanation_svg(
    explanation: dict[str, Any], source: Any, prototypes: Mapping[str, Prototype], width: int
) -> str:
    named = {near["id"] for evidence in explanation["evidence"] for near in evidence["prototypes"]}
    known = [prototype.model_dump() for name, prototype in prototypes.items() if name in named]
    return _draw(
        "explanation", {"explanation": explanation, "input": source, "prototypes": known}, width
    )


def model_svg(bundle: Bundle) -> str:
    return _draw("model", model_content(bundle), 960)
