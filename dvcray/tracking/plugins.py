"""Lets a registered model carry the package that adds its kind, which no index may have."""

import re
import shutil
from collections.abc import Collection
from importlib import import_module
from pathlib import Path

from dvcray.models.registry import GROUP, plugin_of


def copy_plugins(kinds: Collection[str], destination: Path) -> list[Path]:
    return sorted({path for kind in kinds for path in _copy_plugin(kind, destination)})


def _copy_plugin(kind: str, destination: Path) -> list[Path]:
    """Copies the package's code, with metadata by which its entry point is found on `sys.path`."""
    entry = plugin_of(kind)
    if entry is None or entry.dist is None:
        return []
    module = import_module(entry.module.partition(".")[0])
    if hasattr(module, "__path__"):
        code = destination / module.__name__
        for folder in module.__path__:
            ignored = shutil.ignore_patterns("__pycache__")
            shutil.copytree(folder, code, ignore=ignored, dirs_exist_ok=True)
    else:
        code = Path(shutil.copy(str(module.__file__), destination))
    name, version = entry.dist.name, entry.dist.version
    metadata = destination / f"{re.sub(r'[-.]', '_', name)}-{version}.dist-info"
    metadata.mkdir(exist_ok=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    # One package may add both a model's kind and its segmenter's.
    entries = (
        f"{each.name} = {each.value}\n" for each in entry.dist.entry_points.select(group=GROUP)
    )
    (metadata / "entry_points.txt").write_text("".join([f"[{GROUP}]\n", *entries]))
    return [code, metadata]


def plugin_requirements(kind: str) -> list[str]:
    """Lists what the package depends on, apart from dvcray, which the model carries too."""
    entry = plugin_of(kind)
    required = entry.dist.requires if entry and entry.dist else None
    return [
        each
        for each in required or ()
        if "extra ==" not in each and not re.match(r"dvcray(?![\w.-])", each, re.I)
    ]
