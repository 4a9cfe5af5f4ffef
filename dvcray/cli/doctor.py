"""`doctor`."""

from typing import Annotated

import typer

import dvcray
from dvcray.cli.printing import DeviceOption, JsonOption, print_json


def doctor(
    storage: Annotated[
        str | None,
        typer.Option(help="Where checkpoints will go.", show_default="in the workspace"),
    ] = None,
    device: DeviceOption = "auto",
    workers: Annotated[
        int | None, typer.Option(min=1, help="Workers to bring up.", show_default="2")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check this machine or cluster, and say how to mend what fails. A failure exits 3."""
    result = dvcray.doctor(storage=storage, device=device, workers=workers)
    print_json(result.to_json()) if as_json else print(*result.checks, sep="\n")
    if not result.passed:
        raise typer.Exit(3)
