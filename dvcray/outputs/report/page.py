"""Puts the content, the style and the script into one file that needs no network."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any


def render_page(content: dict[str, Any]) -> bytes:
    page, style, script = (
        (files(__package__) / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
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
