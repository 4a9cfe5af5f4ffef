"""Dense video captioning on Ray. Each command is a function of the same name here."""

from importlib import import_module
from typing import TYPE_CHECKING

from dvcray.errors import DvcrayError, InputError

__version__ = "0.3.0.dev0"

__all__ = [
    "Batch",
    "Captioner",
    "DvcrayError",
    "Event",
    "Example",
    "InputError",
    "MatchedQueries",
    "ModelConfig",
    "ModelInputs",
    "ModelSpec",
    "PDVCConfig",
    "PDVCSpec",
    "Phase",
    "TrainingSetup",
    "VideoFeatures",
    "caption",
    "compare",
    "convert",
    "demo",
    "doctor",
    "evaluate",
    "extract",
    "ground",
    "import_features",
    "import_transcripts",
    "inspect",
    "predict",
    "program",
    "promote",
    "report",
    "rollback",
    "search",
    "sweep",
    "train",
    "ui",
]

# Imported on first use, so that a command loads Ray, torch or MLflow only if it needs them.
_HOMES = {
    "Event": "events",
    "caption": "api.caption",
    "compare": "api.compare",
    "convert": "api.convert",
    "demo": "api.demo",
    "doctor": "api.doctor",
    "evaluate": "api.evaluate",
    "extract": "api.extract",
    "ground": "api.ground",
    "import_features": "api.import_features",
    "import_transcripts": "api.import_transcripts",
    "inspect": "api.inspect",
    "predict": "api.predict",
    "program": "api.program",
    "promote": "api.promote",
    "report": "api.report",
    "rollback": "api.rollback",
    "search": "api.search",
    "sweep": "api.sweep",
    "train": "api.train",
    "ui": "api.ui",
    # For packages that add a kind of model.
    "Batch": "models.interface",
    "Captioner": "models.interface",
    "Example": "models.interface",
    "MatchedQueries": "models.pdvc.matched",
    "ModelConfig": "models.spec",
    "ModelInputs": "models.spec",
    "ModelSpec": "models.spec",
    "PDVCConfig": "models.pdvc.config",
    "PDVCSpec": "models.pdvc.spec",
    "Phase": "models.interface",
    "TrainingSetup": "models.spec",
    "VideoFeatures": "features.record",
}

if TYPE_CHECKING:
    from dvcray.api.caption import caption
    from dvcray.api.compare import compare
    from dvcray.api.convert import convert
    from dvcray.api.demo import demo
    from dvcray.api.doctor import doctor
    from dvcray.api.evaluate import evaluate
    from dvcray.api.extract import extract
    from dvcray.api.ground import ground
    from dvcray.api.import_features import import_features
    from dvcray.api.import_transcripts import import_transcripts
    from dvcray.api.inspect import inspect
    from dvcray.api.predict import predict
    from dvcray.api.program import program
    from dvcray.api.promote import promote
    from dvcray.api.report import report
    from dvcray.api.rollback import rollback
    from dvcray.api.search import search
    from dvcray.api.sweep import sweep
    from dvcray.api.train import train
    from dvcray.api.ui import ui
    from dvcray.events import Event
    from dvcray.features.record import VideoFeatures
    from dvcray.models.interface import Batch, Captioner, Example, Phase
    from dvcray.models.pdvc.config import PDVCConfig
    from dvcray.models.pdvc.matched import MatchedQueries
    from dvcray.models.pdvc.spec import PDVCSpec
    from dvcray.models.spec import ModelConfig, ModelInputs, ModelSpec, TrainingSetup
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'dvcray' has no attribute {name!r}")
        import_module("dvcray.runtime.environment").require_supported_system()
        return getattr(import_module(f"dvcray.{_HOMES[name]}"), name)

    def __dir__():
        return [*__all__, "__version__"]
