"""Extracts videos into a feature table, for `extract` and for commands that are given videos."""

import logging
import time
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from dvcray.distributed import extract_job, forking, session
from dvcray.distributed.nodes import require_shared
from dvcray.distributed.planning import WorkerPlan
from dvcray.distributed.session import embedded_cores, ray_session, user_errors_unwrapped
from dvcray.features.record import VideoFeatures
from dvcray.features.result import Failure
from dvcray.features.spec import DEFAULT_TRANSCRIBER, FeatureSpec, StreamSpec
from dvcray.features.table_writer import TableWriter
from dvcray.runtime.progress import Progress
from dvcray.speech.spec import IMPORTED, file_stamp_in, stream_stamp
from dvcray.storage.location import Location
from dvcray.video.decoder import DEADLINE_SECONDS
from dvcray.video.discovery import StampedVideos
from dvcray.video.featurizer import backbone_stream, image_stream
from dvcray.video.sampling import Framing

log = logging.getLogger(__name__)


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
        failed: list[Failure] = []
        with TableWriter(table) as writer, ExitStack() as kept:
            shared = [name for name in features.names if writer.spec and name in writer.spec.names]
            if writer.spec and shared:
                features.only(shared).require_within(writer.spec, str(table))
            for stream in features.streams:
                paths = {failure.path for failure in failed}
                due = {
                    key: (file, stamp)
                    for key, (file, stamp) in videos.items()
                    if str(file) not in paths and not _has(writer, key, stream, stamp)
                }
                if not due:
                    continue
                for key, (file, _) in due.items():
                    writer.require_no_namesake(key, str(file), [stream.name])
                made, framing = _loaded(stream, self.bundled)
                writer.use_spec(FeatureSpec((made,)))
                kept.enter_context(session.ray_session())
                failed += replace(self, shared_output=table).add(writer, due, made, framing)
        return tuple(sorted(failed))

    def add(
        self,
        writer: TableWriter,
        videos: StampedVideos,
        stream: StreamSpec,
        framing: Framing | None,
    ) -> tuple[Failure, ...]:
        """Starts or joins Ray, and writes each video as it finishes. Returns those that failed.

        Speech has no `framing`.
        """
        files, failed = {key: file for key, (file, _) in videos.items()}, []
        forking.preload(*forking.FOR_PRETRAINED)
        with ray_session(), user_errors_unwrapped():
            plan = extract_job.plan_backbones(self.device, self.workers, self.gpus_per_worker)
            names = filter(None, (stream.backbone, stream.transcriber))
            folders = [Location.of(name) for name in names if Path(name).is_dir()]
            written = {"the features": self.shared_output} if self.shared_output else {}
            require_shared({"the videos": files.values(), "the backbone": folders}, written)
            log.info(f"Extracting {len(files):,} videos: {stream}")
            started, num_rows = time.monotonic(), 0
            outcomes = self._outcomes(files, stream, framing, plan)
            with closing(outcomes), Progress("Extracting", len(files)) as progress:
                for outcome in outcomes:
                    if isinstance(outcome, Failure):
                        failed.append(outcome)
                    else:
                        writer.add(outcome, stream_stamp(videos[outcome.id][1], stream.transcriber))
                        num_rows += len(outcome.streams[stream.name])
                    progress.advance()
            seconds = time.monotonic() - started
        unit = "sentences" if framing is None else "clips" if framing.num_frames > 1 else "frames"
        log.info(f"{num_rows:,} {unit} in {seconds:,.0f} s, {num_rows / seconds:,.1f} a second")
        return tuple(sorted(failed))

    def _outcomes(
        self,
        files: Mapping[str, Location],
        stream: StreamSpec,
        framing: Framing | None,
        plan: WorkerPlan,
    ) -> Generator[VideoFeatures | Failure]:
        options = plan, self.precision, self.deadline_seconds
        if framing:
            bundled = self.bundled if embedded_cores() else None
            return extract_job.extracted_videos(files, stream, framing, *options, bundled)
        from dvcray.distributed.speech_job import transcribed_videos

        log.info(f"Transcribing on {plan.device}; {plan}")
        return transcribed_videos(files, stream, *options)


def _has(writer: TableWriter, video_id: str, stream: StreamSpec, stamp: str) -> bool:
    if (made := writer.stamps(video_id).get(stream.name)) is None:
        return False
    if stream.is_speech:
        return file_stamp_in(made) in (stamp, IMPORTED)
    return made == stamp or not stream.backbone or writer.has_imported(video_id)


def _loaded(stream: StreamSpec, bundled: Path | None) -> tuple[StreamSpec, Framing | None]:
    if not stream.is_speech:
        return backbone_stream(image_stream(FeatureSpec((stream,))), bundled)
    from dvcray.speech.listener import speech_stream

    transcriber = stream.transcriber or DEFAULT_TRANSCRIBER
    return speech_stream(transcriber, str(stream.backbone), stream.revision), None
