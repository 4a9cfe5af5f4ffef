"""The packages that a registered model lists, for the environment that serves it."""

import importlib.metadata
from collections.abc import Collection
from importlib.metadata import EntryPoint
from importlib.util import find_spec

from dvcray.tracking.plugins import plugin_requirements

# All that serving can import, whatever the kind. MLflow adds itself.
_IMPORTED = (
    "av",
    "chardet",
    "decord2",
    "huggingface-hub",
    "numpy",
    "pandas",
    "peft",
    "pillow",
    "pyarrow",
    "pydantic",
    "pydantic-core",
    "pysubs2",
    "pyyaml",
    "requests",
    "safetensors",
    "scipy",
    "sentencex",
    "silero-vad",
    "torch",
    "tqdm",
    "transformers",
    "urllib3",
)
# transformers imports these for some networks, and does not depend on them.
_FOR_TRANSFORMERS = ("sentencepiece", "timm", "torchvision")


def requirements_of(plugins: Collection[EntryPoint]) -> list[str]:
    """Pins the versions that made the model, and adds what the model's plugins need."""
    names = (*_IMPORTED, *filter(find_spec, _FOR_TRANSFORMERS))
    # A local version, such as torch's +cpu, is on no index.
    pinned = [f"{name}=={importlib.metadata.version(name).partition('+')[0]}" for name in names]
    return sorted({*pinned, *(each for entry in plugins for each in plugin_requirements(entry))})
