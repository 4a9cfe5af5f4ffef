"""Completes a feature table from videos, and reads one into a pipeline."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from dvcray.features.naming import StampedVideos, record_moves, require_no_namesake
from dvcray.features.result import Failure, TableUpdate
from dvcray.features.spec import DEFAULT_TRANSCRIBER, FeatureSpec, StreamSpec
from dvcray.features.staleness import IMPORTED, file_stamp_in, is_stale, stream_stamp
from dvcray.features.table import FeatureTable
from dvcray.features.table_writer import TableWriter
from dvcray.pipeline.decoding import raw_video
from dvcray.pipeline.executor import Resources, StageExecutor
from dvcray.pipeline.stage import CpuStage, Record
from dvcray.pipeline.streams import Producer, Producers
from dvcray.runtime.groups import in_groups
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extraction:
    """How a command makes features."""

    executor: StageExecutor
    resources: Resources
    producers: Producers
    bundled: Path | None = None
    """A model's own copy of its backbone."""

    def complete(
        self, writer: TableWriter, videos: StampedVideos, streams: Sequence[StreamSpec]
    ) -> TableUpdate:
        """Makes each of these streams for the videos that lack it, or whose file has changed.

        The videos have the table's ids. It loads nothing if the table is up to date.
        """
        record_moves(writer, videos)
        due = {
            stream: {
                key: each for key, each in videos.items() if is_stale(writer, key, stream, each[1])
            }
            for stream in streams
        }
        due = {stream: own for stream, own in due.items() if own}
        for stream, own in due.items():
            for key, (file, _) in own.items():
                require_no_namesake(writer, key, str(file), [stream.name])
        producers = [self.producers.of(stream, self.bundled) for stream in due]
        _warn_of_streams_left_stale(writer, videos, {stream.name for stream in due})
        failed: dict[str, Failure] = {}
        for producer, own in zip(producers, due.values(), strict=True):
            writer.use_spec(FeatureSpec((producer.stream,)))
            if left := {key: each for key, each in own.items() if key not in failed}:
                failed |= self._add(writer, left, producer)
        num_due = len(set().union(*due.values()))
        return TableUpdate(
            num_due - len(failed), len(videos) - num_due, (*sorted(failed.values()),)
        )

    def complete_for(
        self, features: FeatureSpec, table: Location, videos: StampedVideos
    ) -> tuple[Failure, ...]:
        """Gives a table the streams that a model reads. Its speech keeps the table's Whisper."""
        with TableWriter(table) as writer:
            streams, own = list(features.streams), writer.spec
            if own and (shared := set(features.names) & set(own.names)):
                features.only(shared).require_within(own, str(table))
            if speech := features.speech:
                name = (own and own.speech and own.speech.transcriber) or speech.transcriber
                streams[-1] = replace(speech, transcriber=name or DEFAULT_TRANSCRIBER)
            extraction = replace(self, resources=replace(self.resources, shared_output=table))
            return extraction.complete(writer, videos, streams).failed

    def _add(
        self, writer: TableWriter, videos: StampedVideos, producer: Producer
    ) -> dict[str, Failure]:
        """Writes each video as it finishes, and returns those that failed."""
        stream, failed, num_rows = producer.stream, {}, 0
        log.info(f"Extracting {len(videos):,} videos: {stream}")
        records = [raw_video(key, file) for key, (file, _) in videos.items()]
        results = self.executor.run(producer.stages, records, self.resources)
        started = time.monotonic()
        with closing(results), Progress("Extracting", len(videos)) as progress:
            for record in results:
                if isinstance(record.value, Failure):
                    failed[record.video_id] = record.value
                else:
                    writer.add(record.value, stream_stamp(videos[record.video_id][1], stream))
                    num_rows += len(record.value.streams[stream.name])
                progress.advance()
        seconds = time.monotonic() - started
        rate = f"{num_rows / seconds:,.1f} a second"
        log.info(f"{num_rows:,} {producer.unit} in {seconds:,.0f} s, {rate}")
        return failed


def _warn_of_streams_left_stale(writer: TableWriter, videos: StampedVideos, due: set[str]) -> None:
    """Names the streams of a changed video that were made from its old file, and stay so."""
    stale = defaultdict(list)
    for key, (_, stamp) in videos.items():
        files = {name: file_stamp_in(each) for name, each in writer.stamps(key).items()}
        old = {files[name] for name in due & files.keys()} - {stamp, IMPORTED}
        for name in (name for name in files.keys() - due if files[name] in old):
            stale[name].append(key)
    for name, ids in stale.items():
        log.warning(
            f"{len(ids):,} videos, such as {ids[0]!r}, have changed since their stream {name!r} "
            "was made; extract that again too"
        )


def table_records(
    table: FeatureTable, ids: Iterable[str], files: Mapping[str, Location]
) -> list[Record]:
    """Makes the inputs of `ReadTable`. `files` overrules the table on where videos are."""
    entries = table.subset(ids).entries
    return [Record(key, str(files.get(key) or e.file or ""), e) for key, e in entries.items()]


class ReadTable(CpuStage):
    """Turns a video's entry in the table's index into its features."""

    def __init__(self, table: FeatureTable, batch_size: int = 1) -> None:
        self._table, self.batch_size = table.subset(()), batch_size

    def paths(self, records: Sequence[Record]) -> Mapping[str, Sequence[Location]]:
        return {"the table": [self._table.location]}

    def process(self, record: Record) -> Iterator[Record]:
        return self([record])

    def __call__(self, records: Iterable[Record]) -> Iterator[Record]:
        for group in in_groups(records, self.batch_size):
            entries = {record.video_id: record.value for record in group}
            for record, video in zip(group, self._table.of(entries).read(entries), strict=True):
                source, checksum = record.source or video.source, record.value.checksum
                stamp = next(iter(record.value.stamps.values())) if video.has_pixels else ""
                video = replace(video, source=source, source_stamp=stamp, source_checksum=checksum)
                yield replace(record, source=source, value=video)
