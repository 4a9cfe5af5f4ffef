"""Dense video captioning on Ray. Each command is a function of the same name here."""

from importlib import import_module
from typing import Any

from dvcray.errors import DvcrayError, InputError
from dvcray.events import Event

__version__ = "0.1.0"

# Imported on first use, so that a command loads Ray, torch or MLflow only if it needs them.
_HOMES = {
    "compare": "dvcray.metrics.evaluation",
    "evaluate": "dvcray.metrics.evaluation",
    "extract": "dvcray.stages.extract",
    "import_features": "dvcray.features.importing",
}

__all__ = ["DvcrayError", "Event", "InputError"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dvcray' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
