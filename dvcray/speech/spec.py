"""Which networks and files made a table's speech. It imports no torch."""

from collections.abc import Mapping

from dvcray.features.spec import DEFAULT_TEXT_ENCODER, FeatureSpec
from dvcray.features.staleness import IMPORTED
from dvcray.runtime.hub import absolute_name
from dvcray.storage.location import Location, PathLike


def transcript_stamp(twins: Mapping[Location, str], duration_seconds: float | None) -> str:
    """`twins` has the stamp of each format's file. The first is named, to tell namesakes apart."""
    return f"{IMPORTED} {'+'.join(twins.values())} {duration_seconds} {next(iter(twins)).uri}"


def transcript_in(stamp: str) -> Location | None:
    words = stamp.split(" ", 3)
    return Location(words[3]) if words[0] == IMPORTED and words[3:] else None


def text_encoder_for(table: FeatureSpec | None, asked: PathLike | None) -> tuple[str, str | None]:
    """Gives a name and a revision. A table goes on with the weights that it began with."""
    own = table.speech if table else None
    name = absolute_name(str(asked or (own.backbone if own else DEFAULT_TEXT_ENCODER)))
    return name, own.revision if own and own.backbone == name else None
