"""The `sweep` section of a config."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from dvcray.config.settings import Settings, positive

_FORMS = ("grid", "choice", "uniform", "log_uniform")

Several = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Seed = Annotated[int, Field(ge=0, lt=2**32)]


@dataclass(frozen=True)
class Dimension(Settings):
    """The values of one config key. Exactly one of the first four is given."""

    grid: tuple[Any, ...] | None = None
    """Values that are all tried."""
    choice: tuple[Any, ...] | None = None
    """Optuna picks among them."""
    uniform: tuple[float, float] | None = None
    log_uniform: tuple[float, float] | None = None
    """Both ends are included. A key that takes whole numbers gets whole numbers."""
    when: dict[str, Annotated[tuple[Any, ...], Several]] = field(default_factory=dict)
    """The key is set only where each of these earlier keys has one of these values."""

    def __post_init__(self) -> None:
        if sum(getattr(self, form) is not None for form in _FORMS) != 1:
            raise ValueError(f"give exactly one of {', '.join(_FORMS)}")
        if not self.examples:
            raise ValueError("the list of values is empty")
        if self.bounds and self.bounds[0] >= self.bounds[1]:
            raise ValueError(f"the range from {self.bounds[0]:g} to {self.bounds[1]:g} is empty")
        if self.log_uniform and self.log_uniform[0] <= 0:
            raise ValueError("a log_uniform range must begin above 0")
        if any(self.examples.count(value) > 1 for value in self.examples):
            raise ValueError("a value is listed twice")

    @property
    def bounds(self) -> tuple[float, float] | None:
        return self.uniform or self.log_uniform

    @property
    def examples(self) -> tuple[Any, ...]:
        """Every listed value, or the ends of the range."""
        return self.grid or self.choice or self.bounds or ()


@dataclass(frozen=True)
class EarlyStopping(Settings):
    """ASHA."""

    after_fraction: float = field(default=0.25, metadata={"ge": 0.01, "lt": 1})
    """The share of a trial's epochs that come before the first cut."""
    keep_one_in: float = field(default=2.0, metadata={"gt": 1})
    """ASHA's reduction factor. The next cut comes after this many times as many epochs."""


def _by_dotted_key(space: Any) -> Any:
    """An override such as `sweep.space.model.width={...}` arrives nested. Null removes a key."""

    def flattened(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in values.items():
            nests = isinstance(value, dict) and value and not value.keys() & {*_FORMS, "when"}
            if nests and all(isinstance(each, dict | None) for each in value.values()):
                yield from flattened(value, f"{prefix}{key}.")
            elif isinstance(value, list):
                raise ValueError(
                    f"{prefix}{key}: put the list in {{grid: [...]}} or {{choice: [...]}}"
                )
            else:
                yield prefix + key, value

    if not isinstance(space, dict):
        return {} if space is None else space
    return {key: value for key, value in dict(flattened(space, "")).items() if value is not None}


@dataclass(frozen=True)
class SweepConfig(Settings):
    space: Annotated[dict[str, Dimension], BeforeValidator(_by_dotted_key)] = field(
        default_factory=dict
    )
    """The dimensions by config key. Those under `tuner.` are of the tuner trained first."""
    variants: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    """Named sets of values by config key. Each is tried, as on a grid."""
    samples: int = field(default=8, metadata={"gt": 0, "le": 10_000})
    """Settings that Optuna draws at each point of the grid."""
    seeds: Annotated[tuple[Seed, ...], Several] = ()
    """The seeds that each setting is trained with. By default, the config's own."""
    rank_by: str | None = None
    """A validation score, or a sum of them. By default, what picks a captioner's checkpoint, and
    `video_recall_at_10` for a tuner."""
    early_stopping: EarlyStopping | None = field(default_factory=EarlyStopping)
    concurrency: Annotated[int, Field(gt=0)] | None = None
    """The most trials at once. By default, as many as fit."""
    trials_per_gpu: int = positive(1)

    def __post_init__(self) -> None:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds: one is listed twice, which would understate the spread")


@dataclass(frozen=True)
class SweepSection(Settings):
    """Gives the keys their full names in messages."""

    sweep: SweepConfig
