"""`doctor`."""

from typing import Annotated

import typer

import dvcray
from dvcray.cli.shared import DeviceOption, JsonOption, print_result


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
    print_result(result.to_json(), "\n".join(map(str, result.checks)), as_json)
    if not result.passed:
        raise typer.Exit(3)
