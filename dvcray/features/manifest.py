"""The file that says which rows of which part files are a table's live videos."""

import re
from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

from dvcray.errors import InputError
from dvcray.features.spec import FeatureSpec
from dvcray.json_files import read_json, require_format, write_json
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


@dataclass
class Manifest:
    spec: FeatureSpec
    parts: dict[str, int]
    """Each live part file's number of rows, superseded ones included."""
    videos: dict[str, Entry]

    @classmethod
    def read(cls, table: Location) -> Self:
        file = table / MANIFEST_NAME
        document = read_json(file)
        require_format(document, _FORMAT, _FORMAT_VERSION, file)
        fields = {key: document.get(key) for key in ("spec", "parts", "videos")}
        manifest = validate(cls, fields, str(file))
        named = {entry.part for entry in manifest.videos.values()}.union(manifest.parts)
        for part in named:
            if part not in manifest.parts or not is_part_name(part):
                raise InputError(f"{file}: {part!r} is not one of this table's part files")
        return manifest

    def write(self, table: Location) -> None:
        document = {"format": _FORMAT, "format_version": _FORMAT_VERSION}
        content = {"spec": asdict(self.spec), "parts": self.parts, "videos": self.videos}
        write_json(table / MANIFEST_NAME, document | content)

    def parts_with_superseded_rows(self) -> dict[str, list[str]]:
        """Each such part, with the ids that are still live in it."""
        live = defaultdict(list)
        for video_id, entry in self.videos.items():
            live[entry.part].append(video_id)
        return {part: live[part] for part, rows in self.parts.items() if len(live[part]) < rows}


def is_part_name(name: str) -> bool:
    """Strict, since a writer deletes the parts that the manifest does not name."""
    return re.fullmatch(r"part-[0-9a-f]{32}\.parquet", name) is not None
