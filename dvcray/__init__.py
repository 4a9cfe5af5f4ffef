"""Dense video captioning on Ray. Each command is a function of the same name here."""

from importlib import import_module
from typing import TYPE_CHECKING

from dvcray.errors import DvcrayError, InputError

__version__ = "0.1.0"

__all__ = [
    "DvcrayError",
    "Event",
    "InputError",
    "caption",
    "compare",
    "demo",
    "evaluate",
    "extract",
    "ground",
    "import_features",
    "inspect",
    "predict",
    "program",
    "promote",
    "report",
    "rollback",
    "sweep",
    "train",
    "ui",
]

# Imported on first use, so that a command loads Ray, torch or MLflow only if it needs them.
_HOMES = {
    "Event": "events",
    "caption": "captioning",
    "compare": "metrics.evaluation",
    "demo": "stages.demo",
    "evaluate": "metrics.evaluation",
    "extract": "stages.extract",
    "ground": "grounding",
    "import_features": "features.importing",
    "inspect": "inspection",
    "predict": "stages.predict",
    "program": "scripts",
    "promote": "stages.promote",
    "report": "reporting",
    "rollback": "stages.promote",
    "sweep": "stages.sweep",
    "train": "stages.train",
    "ui": "tracking.ui",
}

if TYPE_CHECKING:
    from dvcray.captioning import caption
    from dvcray.events import Event
    from dvcray.features.importing import import_features
    from dvcray.grounding import ground
    from dvcray.inspection import inspect
    from dvcray.metrics.evaluation import compare, evaluate
    from dvcray.reporting import report
    from dvcray.scripts import program
    from dvcray.stages.demo import demo
    from dvcray.stages.extract import extract
    from dvcray.stages.predict import predict
    from dvcray.stages.promote import promote, rollback
    from dvcray.stages.sweep import sweep
    from dvcray.stages.train import train
    from dvcray.tracking.ui import ui
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'dvcray' has no attribute {name!r}")
        return getattr(import_module(f"dvcray.{_HOMES[name]}"), name)

    def __dir__():
        return [*__all__, "__version__"]
