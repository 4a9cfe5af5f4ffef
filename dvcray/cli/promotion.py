"""`promote` and `rollback`."""

from typing import Annotated

import typer

import dvcray
from dvcray.cli.shared import DeviceOption, JsonOption, WorkersOption, api_arguments, print_result

NameArgument = Annotated[str, typer.Argument(help="A registered model's name.")]
AliasOption = Annotated[str, typer.Option(help="The alias to move.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Decide, but change nothing.")]


def promote(
    context: typer.Context,
    name: NameArgument,
    version: Annotated[int, typer.Option(min=1, help="The candidate.")],
    alias: AliasOption = "champion",
    references: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE...", help="Annotations.", show_default="the candidate's own"),
    ] = None,
    features: Annotated[
        str | None, typer.Option(help="A feature table.", show_default="the candidate's own")
    ] = None,
    metric: Annotated[str, typer.Option(help="A score, or a sum of scores.")] = "meteor+soda_c",
    minimum: Annotated[float | None, typer.Option("--min", help="The least to accept.")] = None,
    dry_run: DryRunOption = False,
    force: Annotated[bool, typer.Option("--force", help="Promote whatever the scores.")] = False,
    device: DeviceOption = "auto",
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move an alias to a version, if it beats the holder or, with none, the blind baseline."""
    decision = dvcray.promote(**api_arguments(context))
    print_result(decision.to_json(), str(decision), as_json)
    if decision.outcome == "refused":
        raise typer.Exit(3)


def rollback(
    name: NameArgument,
    alias: AliasOption = "champion",
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Give an alias back to the version that held it before."""
    decision = dvcray.rollback(name, alias=alias, dry_run=dry_run)
    print_result(decision.to_json(), str(decision), as_json)
