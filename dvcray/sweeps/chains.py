"""What one trial trains: a model, and before it perhaps a tuner."""

from dataclasses import dataclass
from typing import Any, Self

from dvcray.config.validation import validate
from dvcray.training.config import RunConfig
from dvcray.training.dependencies import config_of


@dataclass(frozen=True)
class Chain:
    model: RunConfig
    tuner: RunConfig | None

    @classmethod
    def of(cls, values: dict[str, Any], source: str) -> Self:
        """A tuner's config may differ from trial to trial, so each trial trains its own."""
        if not isinstance(values.get("tuner"), dict):
            return cls(validate(RunConfig, values, source), None)
        model = validate(RunConfig, values | {"tuner": None}, source)
        return cls(model, config_of("tuner", values["tuner"], model, source))

    @property
    def runs(self) -> list[RunConfig]:
        return [self.tuner, self.model] if self.tuner else [self.model]

    def value_of(self, key: str) -> Any:
        """Gives a dotted key's value, after defaults and conversion."""
        value: Any = self if key.startswith("tuner.") else self.model
        for part in key.split("."):
            value = getattr(value, part, None)
        return value
