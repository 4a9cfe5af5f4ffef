"""Captions raw videos in this process, with networks that are loaded once."""

import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from dvcray.errors import InputError
from dvcray.features.result import Failure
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
        producers = producers or Producers(hardware)
        stages = producers.stages(model.card.features, model.bundled_backbone)
        self._pipeline = LocalPipeline([*stages, *event_stages(model)], hardware)
        # A server runs requests in threads, and each stage has one decoder or one network.
        self._lock = threading.Lock()

    def caption(self, videos: Mapping[str, Location | bytes]) -> Iterator[Record]:
        """Yields each video's events or its failure, as it finishes. Batches span videos."""
        with self._lock, tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
            folders = {key: Path(scratch, str(number)) for number, key in enumerate(videos)}
            for record in with_warnings_logged(self._pipeline(self._records(videos, folders))):
                shutil.rmtree(folders[record.video_id], ignore_errors=True)
                yield record

    def _records(
        self, videos: Mapping[str, Location | bytes], folders: Mapping[str, Path]
    ) -> Iterator[Record]:
        for number, (key, video) in enumerate(videos.items(), 1):
            source = key if isinstance(video, bytes) else str(video)
            title = f"{Path(source).name} ({number} of {len(videos)})"
            try:
                record = raw_video(key, _on_this_disk(video, folders[key]), self._has_masks)
            except OSError as error:
                record = Record(key, source, Failure(source, f"cannot be read: {error}"))
            yield replace(record, source=source, title=title)


def _on_this_disk(video: Location | bytes, folder: Path) -> Location:
    """Several stages decode a video, so one that is not on this disk is copied here once."""
    if isinstance(video, Location) and video.is_local:
        return video
    folder.mkdir()
    if isinstance(video, bytes):
        (copy := folder / "video").write_bytes(video)
    else:
        video.download_to(copy := folder / video.name)
    return Location.of(copy)
