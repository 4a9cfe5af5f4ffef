"""Options and output that the commands share. Results go to stdout, all else to stderr."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace an output that is edited, or not dvcray's.")
]
FreshOption = Annotated[bool, typer.Option("--fresh", help="Start anew; do not resume.")]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu or cuda.")]
PrecisionOption = Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.")]
WorkersOption = Annotated[
    int | None, typer.Option(min=1, help="Model workers.", show_default="fit the cluster")
]


def print_json(document: Any) -> None:
    print(json.dumps(document, ensure_ascii=False, indent=2))


def print_rows(rows: Sequence[tuple[str, str]]) -> None:
    """Two aligned columns."""
    width = max(len(left) for left, _ in rows)
    for left, right in rows:
        print(f"{left:{width}}   {right}".rstrip())
