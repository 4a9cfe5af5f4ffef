"""Puts the content, the style and the script into one file that needs no network."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any

# The scripts run as one. Only these two depend on their place in it.
_ORDER = {"dom.js": -1, "main.js": 1}


def render_page(content: dict[str, Any]) -> bytes:
    folder = files(__package__)
    page, style = ((folder / f"page.{kind}").read_text("utf-8") for kind in ("html", "css"))
    parts = [file for file in (folder / "script").iterdir() if file.name.endswith(".js")]
    parts.sort(key=lambda file: (_ORDER.get(file.name, 0), file.name))
    script = "\n".join(['"use strict";', *(file.read_text("utf-8") for file in parts)])
    html = Template(page).substitute(
        style=style,
        script=script,
        # The browser runs this one script, and nothing that a caption might smuggle in.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        content=json.dumps(content, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return html.encode()
