"""Extracts videos into a feature table, for `extract` and for commands that are given videos."""

import logging
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from dvcray.distributed import extract_job
from dvcray.distributed.nodes import require_shared
from dvcray.distributed.session import embedded_cores, ray_session, user_errors_unwrapped
from dvcray.features.result import Failure
from dvcray.features.spec import FeatureSpec, StreamSpec
from dvcray.features.table_writer import TableWriter
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location
from dvcray.video.decoder import DEADLINE_SECONDS
from dvcray.video.featurizer import backbone_stream, image_stream
from dvcray.video.sampling import Framing

log = logging.getLogger(__name__)

StampedVideos = Mapping[str, tuple[Location, str]]


@dataclass(frozen=True)
class Extraction:
    device: str = "auto"
    workers: int | None = None
    precision: str = "auto"
    gpus_per_worker: float = 1.0
    deadline_seconds: float = DEADLINE_SECONDS
    bundled: Path | None = None
    """A model's own copy of its backbone, which only an embedded Ray's workers can see."""
    shared_output: Location | None = None
    """Where the table lies, if workers will go on to read it. Better refused now than then."""

    def complete(
        self, table: Location, videos: StampedVideos, features: FeatureSpec
    ) -> tuple[Failure, ...]:
        """Adds what a table lacks of a model's features. Imported rows count as up to date."""
        with TableWriter(table) as writer:
            if writer.spec:
                features.require_match(writer.spec, str(table))
            due = {
                key: (file, stamp)
                for key, (file, stamp) in videos.items()
                if not (writer.is_current(key, stamp) or writer.has_imported(key))
            }
            if not due:
                return ()
            for key, (file, _) in due.items():
                writer.require_no_namesake(key, str(file))
            stream, framing = backbone_stream(image_stream(features), self.bundled)
            writer.use_spec(FeatureSpec((stream,)))
            return replace(self, shared_output=table).add(writer, due, stream, framing)

    def add(
        self, writer: TableWriter, videos: StampedVideos, stream: StreamSpec, framing: Framing
    ) -> tuple[Failure, ...]:
        """Starts or joins Ray, and writes each video as it finishes. Returns those that failed."""
        files, failed = {key: file for key, (file, _) in videos.items()}, []
        with ray_session(), user_errors_unwrapped():
            plan = extract_job.plan_backbones(self.device, self.workers, self.gpus_per_worker)
            name, bundled = str(stream.backbone), self.bundled if embedded_cores() else None
            folders = [Location.of(name)] if Path(name).is_dir() else []
            written = {"the features": self.shared_output} if self.shared_output else {}
            require_shared({"the videos": files.values(), "the backbone": folders}, written)
            log.info(f"Extracting {len(files):,} videos: {stream}")
            started, num_frames = time.monotonic(), 0
            outcomes = extract_job.extracted_videos(
                files, stream, framing, plan, self.precision, self.deadline_seconds, bundled
            )
            with closing(outcomes), Progress("Extracting", len(files)) as progress:
                for outcome in outcomes:
                    if isinstance(outcome, Failure):
                        failed.append(outcome)
                    else:
                        writer.add(outcome, stamp=videos[outcome.id][1])
                        num_frames += len(outcome.streams[stream.name].features)
                    progress.advance()
            seconds = time.monotonic() - started
        log.info(f"{num_frames:,} frames in {seconds:,.0f} s, {num_frames / seconds:,.1f} a second")
        return tuple(sorted(failed))
