"""Label Studio's tasks, and the labelling config that they are for."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from dvcray.annotations.label_studio import EVENT_LABEL, frames_of
from dvcray.events import AnnotatedVideo, Event


def labelling_config(fps: float) -> str:
    return f"""<View>
  <TimelineLabels name="events" toName="video">
    <Label value="{EVENT_LABEL}" background="#1559c0"/>
  </TimelineLabels>
  <Video name="video" value="$video" frameRate="{fps:.10g}" height="400" timelineHeight="160"/>
  <TextArea name="sentence" toName="video" perRegion="true" required="true" editable="true"
            maxSubmissions="1" placeholder="What happens in the selected region?"/>
</View>
"""


def task_of(video: AnnotatedVideo, url: str, fps: float) -> dict[str, Any]:
    """A model's events are a prediction to correct, and a person's a finished annotation."""
    # The data comes back in the export, which is how a reader knows the rate.
    data: dict[str, Any] = {"video": url, "video_id": video.id, "fps": fps}
    if video.duration_seconds:
        data["duration"] = video.duration_seconds
    labels: dict[str, Any] = {"result": _results(video.events, fps)}
    if not video.is_model_labelled:
        return {"data": data, "annotations": [labels]}
    if known := [event.confidence for event in video.events if event.confidence is not None]:
        labels["score"] = min(max(fmean(known), 0.0), 1.0)
    return {"data": data, "predictions": [labels | {"model_version": "dvcray"}]}


def _results(events: Sequence[Event], fps: float) -> list[dict[str, Any]]:
    """A region's label and its text are two results with one id."""
    results = []
    for number, event in enumerate(events, 1):
        first, last = frames_of(event, fps)
        for name, kind, value in (
            ("events", "timelinelabels", {"timelinelabels": [EVENT_LABEL]}),
            ("sentence", "textarea", {"text": [event.sentence]}),
        ):
            tags = {"id": f"event{number}", "from_name": name, "to_name": "video", "type": kind}
            results.append(tags | {"value": {"ranges": [{"start": first, "end": last}], **value}})
    return results
