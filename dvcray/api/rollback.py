"""`rollback`: gives an alias back to its earlier holder."""

from dvcray.errors import InputError
from dvcray.tracking.aliases import Alias
from dvcray.tracking.decisions import Decision


def rollback(name: str, *, alias: str = "champion", dry_run: bool = False) -> Decision:
    """Give the alias back to the version that held it before. Again, it goes one further back."""
    target = Alias(name, alias)
    if not (holders := target.holders()):
        raise InputError(f"{target}: no version holds this alias")
    earlier = [version for version in holders[:-1] if target.has_version(version)]
    while earlier[-1:] == holders[-1:]:
        earlier.pop()
    if not earlier:
        raise InputError(f"{target}: no earlier holder is left; version {holders[-1]} keeps it")
    reason = f"it held the alias before version {holders[-1]}"
    decision = Decision(
        name, alias, earlier[-1], holders[-1], "rolled back", reason, dry_run=dry_run
    )
    if not dry_run:
        target.move(holders, earlier)
        for version in (earlier[-1], holders[-1]):
            target.record(version, decision.to_json())
    return decision
