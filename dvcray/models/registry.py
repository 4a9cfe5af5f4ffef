"""Finds a kind's `ModelSpec`: built in, or added by a package's `dvcray.models` entry point."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Annotated, Any

from dvcray.config.validation import ChosenBy
from dvcray.errors import InputError
from dvcray.models.spec import ModelConfig, ModelSpec

GROUP = "dvcray.models"
_DEFAULT_KIND = "pdvc"
_BUILT_IN = {
    "pdvc": "dvcray.models.pdvc.spec:PDVCSpec",
    "pretrained": "dvcray.models.pretrained.spec:PretrainedSpec",
    "sgr": "dvcray.models.sgr.spec:SGRSpec",
    "tuner": "dvcray.models.tuner.spec:TunerSpec",
    "writer": "dvcray.models.writer.spec:WriterSpec",
}


def spec_of(config: ModelConfig) -> ModelSpec[Any]:
    return _spec_class(config.kind)(config)


def default_model_config() -> ModelConfig:
    return _spec_class(_DEFAULT_KIND).config_class(_DEFAULT_KIND)


def plugin_of(kind: str) -> EntryPoint | None:
    """Finds the entry point by which another package adds this kind. A built-in kind has none."""
    if kind in _BUILT_IN:
        return None
    found = {each.value: each for each in entry_points(group=GROUP, name=kind)}
    if not found:
        known = ", ".join(sorted({*_BUILT_IN, *entry_points(group=GROUP).names}))
        raise ValueError(
            f"the kind {kind!r:.60} is not one of {known}; if a package adds it, install that"
        )
    if len(found) > 1:
        raise InputError(f"{' and '.join(found)} both add the kind {kind!r}; uninstall one")
    return found.popitem()[1]


@cache
def _spec_class(kind: str) -> type[ModelSpec[Any]]:
    entry = plugin_of(kind) or EntryPoint(kind, _BUILT_IN[kind], GROUP)
    place = f"the kind {kind!r}, from {entry.value}"
    try:
        spec = entry.load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"{place}, cannot be loaded: {error}") from error
    if not (isinstance(spec, type) and issubclass(spec, ModelSpec)):
        raise InputError(f"{place}, is not a subclass of dvcray.ModelSpec")
    if getattr(getattr(spec, "config_class", None), "kind", None) != kind:
        raise InputError(f"{place}, needs a config_class whose `kind` defaults to {kind!r}")
    if "__dataclass_fields__" not in vars(spec.config_class):
        raise InputError(f"{place}, needs @dataclass(frozen=True) on its config_class")
    return spec


def _config_class(values: Any) -> type:
    if not isinstance(values, dict | ModelConfig):
        raise ValueError(f"give a mapping such as {{kind: pdvc}}, not {values!r:.60}")
    kind = values.get("kind", _DEFAULT_KIND) if isinstance(values, dict) else values.kind
    return _spec_class(str(kind)).config_class


AnyModelConfig = Annotated[ModelConfig, ChosenBy(_config_class)]
"""The type of a field that holds the config of any kind."""
