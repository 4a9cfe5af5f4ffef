"""A sweep's record of its trials: all that resuming needs, as JSON."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from dvcray.json_files import read_json, require_format, write_json
from dvcray.storage import Location
from dvcray.validation import validate

_FILE = "sweep.json"
_FORMAT, _FORMAT_VERSION = "dvcray sweep", 1

Status = Literal["unfinished", "finished", "stopped", "failed"]


@dataclass
class Trial:
    """One setting, with one seed."""

    number: int
    setting: dict[str, Any]
    seed: int
    may_stop: bool
    """Whether ASHA judges it."""
    status: Status = "unfinished"
    run_id: str | None = None
    curve: list[tuple[float, float]] = field(default_factory=list)
    """At each validation: the percentage of its epochs done, and its best checkpoint's merit."""
    scores: dict[str, float] = field(default_factory=dict)
    """Of its best checkpoint."""
    error: str | None = None


@dataclass
class Ledger:
    trials: list[Trial] = field(default_factory=list)
    num_draws: int = 0
    """Turns taken round the grid, whether or not they gave a new setting."""
    finished: bool = False

    @classmethod
    def read(cls, folder: Location) -> Self:
        file = folder / _FILE
        if not file.is_file():
            return cls()
        document = read_json(file)
        require_format(document, _FORMAT, _FORMAT_VERSION, file)
        return validate(cls, document.get("state"), str(file))

    def write(self, folder: Location) -> None:
        header = {"format": _FORMAT, "format_version": _FORMAT_VERSION}
        write_json(folder / _FILE, header | {"state": dataclasses.asdict(self)}, indent=1)

    def by_setting(self) -> list[list[Trial]]:
        groups: dict[str, list[Trial]] = {}
        for trial in self.trials:
            groups.setdefault(repr(trial.setting), []).append(trial)
        return list(groups.values())
