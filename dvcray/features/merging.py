"""Joins what a job makes with what a table has: streams into its spec, and into a video's row."""

import re
from collections.abc import Collection
from dataclasses import replace

from dvcray.errors import InputError
from dvcray.features.record import Stream, VideoFeatures
from dvcray.features.spec import DEFAULT_TEXT_ENCODER, FeatureSpec
from dvcray.runtime.hub import absolute_name
from dvcray.storage.location import PathLike

_COLUMNS = re.compile(r"id|duration|source|.*_(times|ends|texts)")


def joined_spec(table: FeatureSpec, made: FeatureSpec, source: str) -> FeatureSpec:
    """A job makes streams that the table has, or else only new ones."""
    if set(made.names) & set(table.names):
        # Streams that were imported together stay together, since their models have no masks.
        together = {stream.name for stream in table.streams if not stream.is_optional}
        if together & set(made.names) and together - set(made.names):
            table.only(together).require_within(made, source)
        made.require_within(table, source)
        if table.speech and made.speech and made.speech.transcriber:
            speech = replace(table.speech, transcriber=made.speech.transcriber)
            return FeatureSpec((*table.streams[:-1], speech))
        return table
    for name in made.names:
        require_stream_name(name)
    streams = [*table.streams, *(replace(stream, is_optional=True) for stream in made.streams)]
    return FeatureSpec(tuple(sorted(streams, key=lambda stream: stream.is_speech)))


def text_encoder_for(table: FeatureSpec | None, asked: PathLike | None) -> tuple[str, str | None]:
    """Gives a name and a revision. A table goes on with the weights that it began with."""
    own = table.speech if table else None
    name = absolute_name(str(asked or (own.backbone if own else DEFAULT_TEXT_ENCODER)))
    return name, own.revision if own and own.backbone == name else None


def require_stream_name(name: str) -> None:
    if not re.fullmatch(r"[\w-]{1,50}", name) or _COLUMNS.fullmatch(name):
        raise InputError(
            f"{name!r:.60} cannot name a stream: use up to 50 letters, digits, '_' or '-', and no "
            "name of a table's other columns"
        )


def leads(made: Collection[str], kept: Collection[str], spec: FeatureSpec) -> bool:
    """Whether a job has a video's first stream, which decides its duration and its source."""
    return next(name for name in spec.names if name in made or name in kept) in made


def joined_video(
    made: VideoFeatures, old: VideoFeatures | None, kept: Collection[str], spec: FeatureSpec
) -> VideoFeatures:
    """`kept` names the streams that were made for the `old` row."""
    known = {**(old.streams if old else {}), **made.streams}
    streams = {each.name: known.get(each.name, Stream.empty(each)) for each in spec.streams}
    return replace(old if old and not leads(made.streams, kept, spec) else made, streams=streams)
