"""The file that says which rows of which part files are a table's live videos."""

import json
import re
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Self

from dvcray.errors import InputError
from dvcray.features.spec import FeatureSpec
from dvcray.json_files import read_json, require_format
from dvcray.storage import Location
from dvcray.validation import validate

# Parquet readers pass over names that begin with an underscore.
MANIFEST_NAME = "_manifest.json"
_FORMAT = "dvcray feature table"
_FORMAT_VERSION = 1


class Entry(NamedTuple):
    """Where a video's row is, and all that can be known without reading it."""

    part: str
    row_group: int
    duration_seconds: float
    num_bytes: int
    digest: str
    stamp: str
    """The state of the source when it was read, by which a later job sees that it changed."""


class Seal(NamedTuple):
    """A part file as it was when last known to be sound."""

    crc32: int
    stamp: str
    """Its size and modification time."""


@dataclass
class Manifest:
    spec: FeatureSpec
    parts: dict[str, int]
    """Each live part file's number of rows, superseded ones included."""
    videos: dict[str, Entry]
    seals: dict[str, Seal] = field(default_factory=dict)
    """By part. Earlier versions wrote none."""

    @classmethod
    def read(cls, table: Location) -> Self:
        file = table / MANIFEST_NAME
        document = read_json(file)
        require_format(document, _FORMAT, _FORMAT_VERSION, file)
        fields = {key: document.get(key) for key in ("spec", "parts", "videos")}
        manifest = validate(cls, fields | {"seals": document.get("seals", {})}, str(file))
        named = {entry.part for entry in manifest.videos.values()}.union(manifest.parts)
        for part in named:
            if part not in manifest.parts or not is_part_name(part):
                raise InputError(f"{file}: {part!r} is not one of this table's part files")
        return manifest

    def to_bytes(self) -> bytes:
        header = {"format": _FORMAT, "format_version": _FORMAT_VERSION, "spec": asdict(self.spec)}
        content = {"parts": self.parts, "videos": self.videos, "seals": self.seals}
        return json.dumps(header | content, ensure_ascii=False).encode() + b"\n"

    def videos_by_part(self) -> dict[str, dict[str, Entry]]:
        """Each part's live videos, of which there may be none."""
        live: dict[str, dict[str, Entry]] = {part: {} for part in self.parts}
        for video_id, entry in self.videos.items():
            live[entry.part][video_id] = entry
        return live


def is_part_name(name: str) -> bool:
    """Strict, since a writer deletes the parts that the manifest does not name."""
    return re.fullmatch(r"part-[0-9a-f]{32}\.parquet", name) is not None
