"""YouCook2's original form: `{"database": {id: {duration, subset, annotations}}}`.

COIN's has `annotation` for `annotations`. It and ActivityNet's actions have `label` for `sentence`.
"""

from typing import Any

from dvcray.annotations.activitynet import parse_video
from dvcray.annotations.subsets import Gatherer, Subsets
from dvcray.errors import InputError


def parse_youcook2(database: dict[str, Any], source: str) -> Subsets:
    gatherer = Gatherer()
    for video_id, entry in database.items():
        place = f"{source}: video {video_id!r}"
        events = (
            entry.get("annotations", entry.get("annotation")) if isinstance(entry, dict) else None
        )
        if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
            raise InputError(f"{place} has no list of 'annotations', each a segment and a sentence")
        columns = {
            "timestamps": [event.get("segment") for event in events],
            "sentences": [event.get("sentence", event.get("label")) for event in events],
        }
        subset = str(entry.get("subset") or "")
        gatherer.add(place, video_id, *parse_video(entry | columns, place), subset)
    return gatherer.subsets()
