"""The header by which each stored JSON document names its format and version."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dvcray.errors import InputError
from dvcray.storage.json_files import read_json, write_json
from dvcray.storage.location import Location


@dataclass(frozen=True)
class StoredFormat:
    name: str
    version: int
    """The newest version, which is the one that is written."""

    @property
    def header(self) -> dict[str, Any]:
        return {"format": self.name, "format_version": self.version}

    def content_of(self, document: Any, file: Location) -> dict[str, Any]:
        """Strips the header, and refuses another format or a version that is too new."""
        version = document.get("format_version") if isinstance(document, dict) else None
        if not isinstance(version, int) or document.get("format") != self.name:
            raise InputError(f"{file}: this is not a {self.name}")
        if version > self.version:
            raise InputError(
                f"{file}: this {self.name} has format version {version}, and this dvcray reads up "
                f"to {self.version}; upgrade dvcray"
            )
        header = self.header
        return {key: value for key, value in document.items() if key not in header}

    def read(self, file: Location) -> dict[str, Any]:
        return self.content_of(read_json(file), file)

    def write(self, file: Location, content: Mapping[str, Any], indent: int | None = None) -> None:
        write_json(file, {**self.header, **content}, indent)
