"""Puts the content, the style and the script into one file that needs no network."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any

# In the order in which they run, as one script.
_SCRIPTS = (
    "dom",
    "address",
    "words",
    "times",
    "drafts",
    "storage",
    "labels",
    "tracks",
    "errors",
    "summary",
    "timeline",
    "video",
    "edits",
    "editor",
    "keys",
    "pointer",
    "columns",
    "list",
    "main",
)


def render_page(content: dict[str, Any]) -> bytes:
    folder = files(__package__)
    page, style = ((folder / f"page.{kind}").read_text("utf-8") for kind in ("html", "css"))
    parts = ((folder / "script" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    script = "\n".join(['"use strict";', *parts])
    return (
        Template(page)
        .substitute(
            style=style,
            script=script,
            # The browser runs this one script, and nothing that a caption might smuggle in.
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            content=json.dumps(content, separators=(",", ":")).replace("<", "\\u003c"),
        )
        .encode()
    )
