"""Self-contained HTML pages."""

from typing import Any

import jinja2
from markdown_it import MarkdownIt

from protoserve.bundle import Bundle
from protoserve.pictures import STATIC
from protoserve.pictures.content import model_content

# Each script that a page loads, and its modules in the order in which they need one another.
SCRIPTS = {
    "protoserve.js": ["protoserve"],
    "report.js": [
        f"report/{name}"
        for name in [
            "dom",
            "times",
            "clock",
            "charts",
            "trace",
            "numbers",
            "rules",
            "amending",
            "variability",
            "summary",
            "waves",
            "diary",
            "focus",
            "corrections",
            "episodes",
            "days",
            "signoff",
            "viewer",
            "findings",
            "groups",
            "print",
            "recording",
            "audit",
            "comparison",
            "show",
        ]
    ],
    "ui.js": ["ui/choosing", "ui/series", "ui/monitor", "ui/forms"],
}


def script(name: str) -> str:
    modules = ((STATIC / f"{one}.js").read_text(encoding="utf-8") for one in SCRIPTS[name])
    return "".join(['"use strict";\n', *modules])


def _rendered(card: str) -> str:
    """Markup in it stays text, and a link is its words alone: the page has nothing beside it."""
    markdown = MarkdownIt("js-default").disable("image")
    for rule in ("link_open", "link_close"):
        markdown.add_render_rule(rule, lambda *_: "")
    return str(markdown.render(card))


def page(content: dict[str, Any]) -> str:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(STATIC), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    scripts = script("protoserve.js") + script("report.js")
    return environment.get_template("page.html").render(content=content, scripts=scripts)


def model_page(bundle: Bundle) -> str:
    return page({**model_content(bundle), "card": _rendered(bundle.card)})
