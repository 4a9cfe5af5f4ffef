"""A sweep's record of its trials: all that resuming needs, as JSON."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from dvcray.config.validation import validate
from dvcray.storage.formats import StoredFormat
from dvcray.storage.location import Location

_FILE = "sweep.json"
_FORMAT = StoredFormat("dvcray sweep", 1)

Status = Literal["unfinished", "finished", "stopped", "failed"]


@dataclass
class Trial:
    """One setting, with one seed."""

    number: int
    setting: dict[str, Any]
    seed: int
    may_stop: bool
    """Whether ASHA may stop it."""
    status: Status = "unfinished"
    run_id: str | None = None
    curve: list[tuple[float, float]] = field(default_factory=list)
    """The percentage of epochs done and the best objective so far, at each validation."""
    scores: dict[str, float] = field(default_factory=dict)
    """The validation scores of its best checkpoint."""
    error: str | None = None


@dataclass
class SweepState:
    trials: list[Trial] = field(default_factory=list)
    num_draws: int = 0
    """Turns taken round the grid, whether or not they gave a new setting."""
    finished: bool = False

    @classmethod
    def read(cls, folder: Location) -> Self:
        file = folder / _FILE
        if not file.is_file():
            return cls()
        return validate(cls, _FORMAT.read(file).get("state"), str(file))

    def write(self, folder: Location) -> None:
        _FORMAT.write(folder / _FILE, {"state": dataclasses.asdict(self)}, indent=1)

    def by_setting(self) -> list[list[Trial]]:
        groups: dict[str, list[Trial]] = {}
        for trial in self.trials:
            groups.setdefault(repr(trial.setting), []).append(trial)
        return list(groups.values())
