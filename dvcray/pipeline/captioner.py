"""Captions raw videos in this process, with networks that are loaded once."""

import tempfile
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from dvcray.errors import InputError
from dvcray.models.folder import TrainedModel
from dvcray.pipeline.decoding import raw_video
from dvcray.pipeline.events import event_stages, with_warnings_logged
from dvcray.pipeline.executor import LocalPipeline
from dvcray.pipeline.stage import Record
from dvcray.pipeline.streams import Producers
from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import Location


class VideoCaptioner:
    def __init__(
        self, model: TrainedModel, hardware: Hardware, producers: Producers | None = None
    ) -> None:
        """`producers` may have loaded the backbone already."""
        if model.card.spec.needs_segments:
            raise InputError(
                f"the model {model.card.name!r} only describes given segments; "
                "use it with `predict --segments`"
            )
        self._has_masks = model.card.features.has_masks
        stages = (producers or Producers(hardware)).stages(
            model.card.features, model.bundled_backbone
        )
        self._pipeline = LocalPipeline([*stages, *event_stages(model)], hardware)
        # A server runs requests in threads, and each stage has one decoder or one network.
        self._lock = threading.Lock()

    def caption(self, videos: Mapping[str, Location | bytes]) -> Iterator[Record]:
        """Yields each video's events or its failure, as it finishes. Batches span videos."""
        with self._lock, tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
            copies = {key: Path(scratch, str(number)) for number, key in enumerate(videos)}
            records = (
                self._fetched(key, video, copies[key], f"({number} of {len(videos)})")
                for number, (key, video) in enumerate(videos.items(), 1)
            )
            for record in with_warnings_logged(self._pipeline(records)):
                for copy in copies[record.video_id].glob("*"):
                    copy.unlink()
                yield record

    def _fetched(self, key: str, video: Location | bytes, folder: Path, position: str) -> Record:
        """Several stages decode a video, so one that is not on this disk is copied here once."""
        name = video.name if isinstance(video, Location) else "video"
        is_here = isinstance(video, Location) and video.is_local
        record = raw_video(key, Location.of(video if is_here else folder / name), self._has_masks)  # type: ignore[arg-type]
        source = str(video) if isinstance(video, Location) else key
        record = replace(record, source=source, title=f"{Path(source).name} {position}")
        if not is_here:
            folder.mkdir()
            try:
                if isinstance(video, Location):
                    video.download_to(folder / name)
                else:
                    (folder / name).write_bytes(video)
            except OSError as error:
                return record.failed(f"cannot be read: {error}")
        return record
