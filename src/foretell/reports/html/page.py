"""Joins the template, styles, scripts and a report's data into one file."""

from __future__ import annotations

import base64
import hashlib
import html
import json
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

Json = dict[str, Any]

# The scripts share one scope, and at load time each uses only what earlier ones define.
_SCRIPTS = (
    "dom",
    "model",
    "layout",
    "viewport",
    "drawing",
    "graph",
    "listing",
    "answers",
    "details",
    "charts",
    "main",
)


def page(data: Json) -> str:
    dagre = _read("vendor/dagre.min.js")
    script = '"use strict";\n' + "\n".join(_read(f"assets/{name}.js") for name in _SCRIPTS)
    # With no "<" in it, the data can neither end its element nor open a comment.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    body = Template(_read("assets/body.html")).substitute(
        licence=html.escape(_read("vendor/dagre.LICENSE")), data=text, dagre=dagre, script=script
    )
    return document(data["title"], body, scripts=(dagre, script))


def document(title: str, body: str, scripts: Sequence[str] = ()) -> str:
    """A whole page around the markup `body`, in which only `scripts` may run."""
    style = _read("assets/page.css")
    allowed = " ".join(map(_digest, scripts)) or "'none'"
    policy = (
        f"default-src 'none'; script-src {allowed}; "
        f"style-src {_digest(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    return Template(_read("assets/page.html")).substitute(
        policy=policy, title=html.escape(title), style=style, body=body
    )


def figure(label: str, value: str, note: str = "", *, warns: bool = False) -> Json:
    """One of the large figures that head the page."""
    return {"label": label, "value": value, "note": note, "warns": warns}


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
