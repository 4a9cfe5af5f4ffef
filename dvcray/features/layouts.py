"""Recognises the public feature sets by their names, and groups their arrays into videos."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dvcray.errors import InputError
from dvcray.features.arrays import StoredArray
from dvcray.features.spec import DEFAULT_STREAM


@dataclass(frozen=True)
class StreamLayout:
    name: str
    suffix: str = ""
    """What follows the id in the array's name."""
    fps: float | None = None
    is_audio: bool = False


_PLAIN = (StreamLayout(DEFAULT_STREAM),)
_TSP = (StreamLayout(DEFAULT_STREAM, fps=15 / 16),)
_TSN = (StreamLayout("resnet", "_resnet", 2.0), StreamLayout("bn", "_bn", 2.0))
_I3D = (
    StreamLayout("rgb", "_rgb", 1 / 2.56),
    StreamLayout("flow", "_flow", 1 / 2.56),
    StreamLayout("vggish", "", 1 / 0.96, is_audio=True),
)


def group_by_video(
    arrays: Sequence[StoredArray],
) -> tuple[list[StreamLayout], dict[str, dict[str, StoredArray]]]:
    """The streams that are present, and each video's arrays by stream."""
    layout = _layout_of(arrays)
    videos: dict[str, dict[str, StoredArray]] = defaultdict(dict)
    for array in arrays:
        stream = next((each for each in layout if array.name.endswith(each.suffix)), None)
        if stream is None:
            # Left with no stream, it is reported as a video that lacks them all.
            videos[array.name].setdefault("", array)
            continue
        video_id = array.name.removesuffix(stream.suffix)
        if (rival := videos[video_id].setdefault(stream.name, array)) != array:
            raise InputError(f"{rival} and {array} both have the id {video_id!r}; leave one out")
    present = {name for streams in videos.values() for name in streams}
    return [stream for stream in layout if stream.name in present], dict(videos)


def _layout_of(arrays: Sequence[StoredArray]) -> tuple[StreamLayout, ...]:
    names = {array.name for array in arrays}
    for layout in (_TSN, _I3D):
        first, second = (
            {name.removesuffix(stream.suffix) for name in names if name.endswith(stream.suffix)}
            for stream in layout[:2]
        )
        # One video called `cash_flow` does not make a folder I3D.
        if first & second or len(first) + len(second) == len(names):
            return layout
    return _TSP if all("-tsp_on_" in array.file.name for array in arrays) else _PLAIN
