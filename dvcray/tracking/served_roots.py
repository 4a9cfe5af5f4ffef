"""Confines a served model to the folders and S3 prefixes that its owner names."""

import os
from dataclasses import dataclass
from typing import Self

from dvcray.errors import InputError
from dvcray.storage.location import Location

_VARIABLE = "DVCRAY_SERVE_FROM"


@dataclass(frozen=True)
class ServedRoots:
    roots: tuple[Location, ...] | None
    """None allows any path."""

    @classmethod
    def from_environment(cls) -> Self:
        if (text := os.environ.get(_VARIABLE)) is None:
            return cls(None)
        if not (names := [name.strip() for name in text.split(",") if name.strip()]):
            raise InputError(f"{_VARIABLE} is empty; list folders or s3:// prefixes, or unset it")
        return cls(tuple(_resolved(Location.of(name)) for name in names))

    def admit(self, path: object) -> Location:
        """Gives the file that a request names. A refusal does not tell whether the file exists."""
        if not isinstance(path, str) or not path.strip() or "\0" in path:
            raise InputError(f"{path!r:.60} is not a video's path")
        file = _resolved(Location.of(path))
        if self.roots is not None:
            # Some S3 servers resolve `..` in a key.
            is_plain = ".." not in file.uri.split("/")
            if not (is_plain and any(file.uri.startswith(str(root / "")) for root in self.roots)):
                raise InputError(f"{path}: this is outside what the server may read")
        if not file.is_file():
            raise InputError(f"{path}: no such file")
        return file


def _resolved(place: Location) -> Location:
    return Location(os.path.realpath(place)) if place.is_local else place
