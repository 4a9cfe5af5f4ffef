"""What a job that fills a table did."""

from dataclasses import asdict, dataclass
from typing import Any

from dvcray.errors import InputError


@dataclass(frozen=True, order=True)
class Failure:
    path: str
    reason: str


@dataclass(frozen=True)
class TableUpdate:
    written: int
    skipped: int
    """Videos that the table already had, unchanged."""
    failed: tuple[Failure, ...]
    max_failed: int = 0
    pruned: tuple[str, ...] | None = None
    """The ids of the videos that were dropped, if pruning was asked for."""

    @property
    def too_many_failed(self) -> bool:
        return len(self.failed) > self.max_failed

    def to_json(self) -> dict[str, Any]:
        failed = [asdict(failure) for failure in self.failed]
        pruned = {} if self.pruned is None else {"pruned": list(self.pruned)}
        return {"written": self.written, "skipped": self.skipped, "failed": failed} | pruned


class UnusableFile(InputError):
    """One video cannot be read. A job over many lists it, and goes on."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.failure = Failure(path, reason)

    def __str__(self) -> str:
        return f"{self.failure.path}: {self.failure.reason}"
