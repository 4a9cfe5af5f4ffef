"""The one way in for annotation files."""

from dvcray.annotations.activitynet import parse_activitynet
from dvcray.events import AnnotatedVideo
from dvcray.json_files import read_json
from dvcray.storage import Location, PathLike


def read_annotations(file: PathLike) -> dict[str, AnnotatedVideo]:
    """The videos by id, as published. `annotations.mending` makes them fit to train on."""
    location = Location.of(file)
    return parse_activitynet(read_json(location), str(location))
