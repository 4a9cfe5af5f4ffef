"""Carries a person's corrections from one report to the next.

The browser saves a video's corrections with that video's keys, and a report finds them by any one
of its own. An id alone is no key, since unrelated projects share ids such as `IMG_0001`.
"""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from dvcray.annotations.files import read_labels_or_predictions
from dvcray.events import AnnotatedVideo, match_ids
from dvcray.storage.json_files import read_json
from dvcray.storage.location import Location, PathLike


@dataclass(frozen=True)
class Review:
    """What a downloaded label file says of a video, besides its events."""

    accepted: list[bool] | None = None
    """Which events are accepted, if the video is partly reviewed."""
    keys: tuple[str, ...] = ()
    prefers_model: bool = False
    """Whether the new model's events replace these, unless a person has worked on them."""


def read_labels(source: PathLike) -> tuple[dict[str, AnnotatedVideo], dict[str, Review]]:
    """Of a downloaded file, `FILE#reviewed` reads every video, since some are partly reviewed."""
    file = Location.of(source)
    if prefers_model := file.name.endswith("#reviewed") and not file.is_file():
        file = Location(file.uri.removesuffix("#reviewed"))
    is_json = file.name.lower().endswith(".json") and file.is_file()
    document = read_json(file) if is_json else None
    if not isinstance(document, dict) or not all(
        isinstance(entry, dict) and "timestamps" in entry for entry in document.values()
    ):
        return read_labels_or_predictions(source), {}
    videos = read_labels_or_predictions(file)
    return videos, {
        key: _review(document[name], prefers_model)
        for key, name in match_ids(videos, document).items()
    }


def _review(entry: dict[str, Any], prefers_model: bool) -> Review:
    accepted, keys = entry.get("accepted"), entry.get("report_keys")
    size = len(entry["timestamps"])
    if accepted is not None and not (isinstance(accepted, list) and len(accepted) == size):
        # Events were added or removed in a text editor, so the flags cannot be matched to events.
        accepted = [False] * size
    return Review(accepted, tuple(map(str, keys)) if isinstance(keys, list) else (), prefers_model)


def add_review(entry: dict[str, Any], review: Review) -> None:
    """Chooses the events that a video's corrections begin from, and adds its storage keys."""
    labels = entry.get("labels")
    predicted = next((own["events"] for own in entry["models"] if own["events"] is not None), None)

    def key_of(rows: Any) -> str:
        return _key(entry["id"], sorted(rows), None)

    if labels is not None and not entry["is_reviewed"]:
        if review.accepted is not None:
            entry["accepted"] = review.accepted
        elif labels and review.keys and key_of(labels) not in review.keys:
            # It was downloaded untouched, and then changed in a text editor.
            entry["accepted"] = [False] * len(labels)
        elif review.prefers_model and predicted is not None:
            del entry["labels"], entry["is_reviewed"]
            # Without keys, the file does not say whether a person has changed these events.
            if not review.keys and sorted(labels) != sorted(predicted):
                entry["earlier_labels"] = labels
    # An empty list of events does not identify a video, so it gives no key.
    keys = [*(key_of(rows) for rows in (labels, predicted) if rows), *review.keys]
    entry["keys"] = list(dict.fromkeys(keys))
    if labels and not review.keys:
        entry["is_keyless_in_file"] = True
    entry["version_1_key"] = _key(
        entry["id"], entry.get("labels", predicted), entry.get("is_reviewed")
    )


def add_page_key(
    entry: dict[str, Any], page: Location, video: Location | None, predictions: Location
) -> None:
    """Lets a report find the corrections of the one that it replaces, whatever the new model says.

    It is the same video if its file has the same checksum or, with no file, if the predictions are
    in the same folder.
    """
    origin = predictions.uri.removesuffix(predictions.name)
    if video:
        origin = video.sampled_checksum() if video.is_local else video.uri
    if (key := _key(entry["id"], page.uri, origin)) not in entry["keys"]:
        entry["keys"].insert(0, key)


def _key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
