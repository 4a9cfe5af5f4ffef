"""What turns a phase's results on held-out videos into scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from dvcray.events import Event

if TYPE_CHECKING:
    from dvcray.storage.location import Location


@dataclass(frozen=True)
class SplitScores:
    """The scores of one set of weights on one split."""

    scores: dict[str, float]
    signature: str


class Evaluator(Protocol):
    @property
    def events(self) -> Mapping[str, tuple[Event, ...]]:
        """The videos to evaluate on, each with the events of its example."""

    def statistics(self, results: Mapping[str, Any]) -> Mapping[str, Any]:
        """Reduces one rank's results to statistics, by video."""

    def aggregate(self, statistics: Mapping[str, Any]) -> SplitScores:
        """Turns the statistics of all ranks into scores."""

    def save(self, results: Mapping[str, Any], file: "Location") -> None:
        """Writes the results of all ranks to a file."""
