"""The rule by which an alias moves, and the record of each use of it."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from dvcray.metrics.results import Difference

Outcome = Literal["promoted", "refused", "unchanged", "rolled back"]


@dataclass(frozen=True)
class Evidence:
    """A challenger and the champion, scored by one scorer on the same videos."""

    metric: str
    signature: str
    features_fingerprint: str
    num_videos: int
    score: float
    rival_score: float | None
    gain: Difference | None
    """The gain over the champion, with its 95% paired bootstrap interval."""
    warnings: tuple[str, ...] = ()
    blind_score: float | None = None
    """The blind baseline's score, which a trained model must beat where there is no champion."""


@dataclass(frozen=True)
class Decision:
    name: str
    alias: str
    version: int
    """The challenger, or the version that a rollback restored."""
    rival: int | None
    """The version that held the alias before."""
    outcome: Outcome
    reason: str
    evidence: Evidence | None = None
    minimum: float | None = None
    forced: bool = False
    dry_run: bool = False

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        outcome = f"would be {self.outcome}" if self.dry_run else self.outcome
        return f"{self.name}@{self.alias}: version {self.version} {outcome}: {self.reason}"


def weigh(evidence: Evidence, rival: int | None, minimum: float | None) -> tuple[bool, str]:
    """Decides whether the challenger earns the alias, and why."""
    found = f"{evidence.metric} is {evidence.score:.2f} on {evidence.num_videos:,} videos"
    if minimum is not None and not evidence.score >= minimum:
        return False, f"{found}, below the minimum of {minimum:g}"
    if evidence.blind_score is not None and not evidence.score > evidence.blind_score:
        return False, (
            f"{found}, no better than the {evidence.blind_score:.2f} of a blind baseline, which "
            "never sees the video"
        )
    if (gain := evidence.gain) is None:
        return True, f"{found}, and it has no rival"
    loss = "worse than" if gain.high < 0 else "not clearly better than"
    outcome = "better than" if gain.low > 0 else loss
    return gain.low > 0, (
        f"{found}, {outcome} version {rival}'s {evidence.rival_score:.2f} "
        f"({gain.difference:+.2f}; 95% interval {gain.low:+.2f} to {gain.high:+.2f})"
    )
