"""What one trial trains: a model, and before it perhaps a tuner."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

from dvcray.config.files import apply_overrides, merge, parents_of, read_config
from dvcray.config.validation import validate
from dvcray.errors import InputError
from dvcray.training.config import RunConfig


@dataclass(frozen=True)
class Chain:
    model: RunConfig
    tuner: RunConfig | None

    @classmethod
    def of(cls, values: dict[str, Any], source: str) -> Self:
        """Here `tuner` may be a tuner's config, where `train` takes only a trained one."""
        if not isinstance(values.get("tuner"), dict):
            return cls(validate(RunConfig, values, source), None)
        model = validate(RunConfig, values | {"tuner": None}, source)
        tuner = validate(RunConfig, _tuner_values(values["tuner"], model), f"{source}: tuner")
        if not model.spec.takes_tuner or tuner.spec.writes_captions:
            raise InputError(
                f"{source}: a chain is a captioner's config with a tuner's config under `tuner`, "
                "such as tuner: {extends: small/tuner}"
            )
        return cls(model, tuner)

    @property
    def runs(self) -> list[RunConfig]:
        return [self.tuner, self.model] if self.tuner else [self.model]

    def value_of(self, key: str) -> Any:
        """Gives a dotted key's value, after defaults and conversion."""
        value: Any = self if key.startswith("tuner.") else self.model
        for part in key.split("."):
            value = getattr(value, part, None)
        return value


def _tuner_values(own: dict[str, Any], model: RunConfig) -> dict[str, Any]:
    """The tuner follows its captioner in data, seed and hardware, unless it says otherwise."""
    inherited = {
        "seed": model.seed,
        "storage": model.storage,
        "data.features": model.data.features,
        "data.train": model.data.train,
        "data.val": model.data.val,
        "trainer.device": model.trainer.device,
        "trainer.workers": model.trainer.workers,
        "trainer.precision": model.trainer.precision,
    }
    parent: dict[str, Any] = reduce(merge, map(read_config, parents_of(own, "tuner")), {})
    rest = {key: value for key, value in own.items() if key != "extends"}
    return merge(apply_overrides(parent, inherited), rest)
