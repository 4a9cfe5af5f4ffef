"""`demo`: the whole pipeline on rendered videos, in a few minutes on a laptop."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dvcray.annotations.activitynet import as_activitynet
from dvcray.api.caption import caption
from dvcray.api.extract import extract
from dvcray.api.train import TrainResult, train
from dvcray.distributed.session import ray_session
from dvcray.errors import DvcrayError
from dvcray.events import Event
from dvcray.outputs.predictions import as_records
from dvcray.runtime.progress import Progress
from dvcray.storage.json_files import write_json
from dvcray.storage.location import Location
from dvcray.storage.workspace import make_workspace
from dvcray.video.synthetic import render_shapes_video

log = logging.getLogger(__name__)

_NUM_VIDEOS = {"train": 240, "val": 24}
_BACKBONE = "facebook/dinov2-small"
_IMAGE_PIXELS = 70


@dataclass(frozen=True)
class DemoResult:
    training: TrainResult
    video: str
    """The path of a video that neither trained nor chose the model."""
    truth: list[Event]
    predicted: list[Event]

    def to_json(self) -> dict[str, Any]:
        events = {"truth": as_records(self.truth), "predicted": as_records(self.predicted)}
        return self.training.to_json() | {"video": self.video} | events


def demo() -> DemoResult:
    """Render videos of shapes, extract features, train PDVC, and caption an unseen video."""
    folder = make_workspace() / "demo"
    log.info(f"1/4 Rendering videos of shapes in {folder}")
    _render(folder)
    unseen = folder / "unseen.mp4"
    truth = render_shapes_video(unseen)

    with ray_session():
        log.info(f"2/4 Extracting features with {_BACKBONE}")
        table = folder / "features"
        extracted = extract(folder / "videos", table, backbone=_BACKBONE, image_size=_IMAGE_PIXELS)
        if extracted.failed:
            raise DvcrayError(f"some of the demo's videos failed; delete {folder} and try again")
        log.info("3/4 Training PDVC")
        data = {f"data.{split}": folder / f"{split}.json" for split in _NUM_VIDEOS}
        data["data.features"] = table
        trained = train("small/demo", data, out=folder / "model", overwrite=True)

    log.info(f"4/4 Captioning an unseen video with {trained.model_uri}")
    [predicted] = caption(trained.model_uri, unseen).events.values()
    return DemoResult(trained, str(unseen), list(truth.events), predicted)


def _render(folder: Path) -> None:
    with Progress("Rendering", sum(_NUM_VIDEOS.values())) as progress:
        for split, count in _NUM_VIDEOS.items():
            videos = []
            for number in range(count):
                videos.append(render_shapes_video(folder / "videos" / f"{split}_{number:03}.mp4"))
                progress.advance()
            write_json(Location.of(folder / f"{split}.json"), as_activitynet(videos))
