"""The operating system, and environment variables: temporary ones, and a child process's."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dvcray.errors import InputError


def require_supported_system() -> None:
    """Decoders and Ray's workers inherit file descriptors, which Windows cannot pass on."""
    if sys.platform == "win32":
        raise InputError(
            "dvcray does not run on Windows itself. Run `wsl --install`, and install dvcray in the "
            "Linux that WSL gives you; your files are under /mnt/c there"
        )


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Sets these variables for the length of the block. Changes to any others are kept."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def import_path() -> str:
    """Leaves out other copies of dvcray, such as the one that MLflow puts first for a model."""
    own = Path(__file__).resolve().parents[1]
    packages = {place: Path(place, "dvcray").resolve() for place in sys.path}
    return os.pathsep.join(
        place
        for place, package in packages.items()
        if package == own or not (package / "__init__.py").is_file() or "-packages" in place
    )
