"""Dense video captioning on Ray. Each command is a function of the same name here."""

import ast
from importlib import import_module
from pathlib import Path

from dvcray.errors import DvcrayError as DvcrayError
from dvcray.errors import InputError as InputError

__version__ = "0.3.0.dev0"

# `__init__.pyi` lists the public names. Each is imported on first use, so that a command loads Ray,
# torch or MLflow only if it needs them.
_STUB = ast.parse(Path(__file__).with_suffix(".pyi").read_text()).body
_HOMES = {
    name.name: line.module
    for line in _STUB
    if isinstance(line, ast.ImportFrom)
    for name in line.names
}
__all__ = sorted(_HOMES)


def __getattr__(name):
    if name not in _HOMES:
        raise AttributeError(f"module 'dvcray' has no attribute {name!r}")
    import_module("dvcray.runtime.environment").require_supported_system()
    return getattr(import_module(f"dvcray.{_HOMES[name]}"), name)


def __dir__():
    return [*__all__, "__version__"]
