"""The file that says which rows of which part files are a table's live videos."""

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

from dvcray.config.validation import validate
from dvcray.errors import InputError
from dvcray.features.spec import FeatureSpec
from dvcray.storage.formats import StoredFormat
from dvcray.storage.location import Location

# Parquet readers pass over names that begin with an underscore.
MANIFEST_NAME = "_manifest.json"
_FORMAT = StoredFormat("dvcray feature table", 3)


class Entry(NamedTuple):
    """Where a video's row is, and all that can be known without reading it."""

    part: str
    row_group: int
    duration_seconds: float
    num_bytes: int
    digest: str
    stamps: dict[str, str]
    """For each stream that was made, the state of its source, by which a job sees a change."""
    file: str | None = None
    """Where the video was last found, or "" for imported rows. Versions 1 and 2 do not say."""
    checksum: str = ""
    """The file's `sampled_checksum` when its first stream was made. Versions 1 and 2 have none."""


class Seal(NamedTuple):
    """A part file as it was when last known to be sound."""

    crc32: int
    stamp: str
    """The file's size and modification time."""


@dataclass
class Manifest:
    spec: FeatureSpec
    parts: dict[str, int]
    """Each live part file's number of rows, superseded ones included."""
    videos: dict[str, Entry]
    seals: dict[str, Seal] = field(default_factory=dict)
    """Each part's seal, by its name. Version 0.1.0 wrote none."""

    @classmethod
    def read(cls, table: Location) -> Self:
        file = table / MANIFEST_NAME
        document = _FORMAT.read(file)
        fields = {key: document.get(key) for key in ("spec", "parts", "videos")}
        if isinstance(videos := fields["videos"], dict):
            names = validate(FeatureSpec, fields["spec"], f"{file}: spec").names
            fields["videos"] = {key: _with_stamps(entry, names) for key, entry in videos.items()}
        manifest = validate(cls, fields | {"seals": document.get("seals", {})}, str(file))
        named = {entry.part for entry in manifest.videos.values()}.union(manifest.parts)
        for part in named:
            if part not in manifest.parts or not is_part_name(part):
                raise InputError(f"{file}: {part!r} is not one of this table's part files")
        return manifest

    def to_bytes(self) -> bytes:
        header = _FORMAT.header | {"spec": asdict(self.spec)}
        content = {"parts": self.parts, "videos": self.videos, "seals": self.seals}
        return json.dumps(header | content, ensure_ascii=False).encode() + b"\n"

    def videos_by_part(self) -> dict[str, dict[str, Entry]]:
        """Groups the live videos by part. A part may have none."""
        live: dict[str, dict[str, Entry]] = {part: {} for part in self.parts}
        for video_id, entry in self.videos.items():
            live[entry.part][video_id] = entry
        return live


def _with_stamps(entry: Any, streams: list[str]) -> Any:
    """Version 1 has one stamp for all of a video's streams."""
    is_old = isinstance(entry, list) and len(entry) == 6 and isinstance(entry[-1], str)
    return [*entry[:-1], dict.fromkeys(streams, entry[-1])] if is_old else entry


def is_part_name(name: str) -> bool:
    """Strict, since a job deletes the parts that the manifest does not name."""
    return re.fullmatch(r"part-[0-9a-f]{32}\.parquet", name) is not None
