"""Recognises the public feature sets by their names, and groups their arrays into videos."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from dvcray.errors import InputError
from dvcray.features.arrays import FRAME_RATE, TIMESTAMPS, StoredArray
from dvcray.features.spec import DEFAULT_STREAM


@dataclass(frozen=True)
class StreamLayout:
    name: str
    suffix: str = ""
    """What follows the id in the array's name."""
    fps: float | None = None
    is_audio: bool = False
    has_row_per_frame: bool = False


@dataclass
class VideoArrays:
    """A video's arrays, each by the name of its stream."""

    features: dict[str, StoredArray] = field(default_factory=dict)
    timestamps: dict[str, StoredArray] = field(default_factory=dict)
    frame_rates: dict[str, StoredArray] = field(default_factory=dict)

    @property
    def stamps(self) -> list[str]:
        kinds = self.features, self.timestamps, self.frame_rates
        return [array.stamp for arrays in kinds for array in arrays.values()]


_PLAIN = (StreamLayout(DEFAULT_STREAM),)
_TSP = (StreamLayout(DEFAULT_STREAM, fps=15 / 16),)
_TSN = (StreamLayout("resnet", "_resnet", 2.0), StreamLayout("bn", "_bn", 2.0))
_I3D = (
    StreamLayout("rgb", "_rgb", 1 / 2.56),
    StreamLayout("flow", "_flow", 1 / 2.56),
    StreamLayout("vggish", "", 1 / 0.96, is_audio=True),
)

# The video_features program saves ID_BACKBONE, and for most backbones ID_timestamps_ms and ID_fps.
_RESNETS = [f"resnet{depth}" for depth in (18, 34, 50, 101, 152)]
_BACKBONES = (
    *(
        StreamLayout(name, f"_{name}", has_row_per_frame=True)
        for name in ("clip", "resnet", *_RESNETS, "timm", "raft", "pwc")
    ),
    *(StreamLayout(name, f"_{name}") for name in ("r21d", "r21d_rgb", "s3d")),
    *_I3D[:2],
    replace(_I3D[2], suffix="_vggish"),
)
_UNTIMED_SUFFIXES = ("_r21d", "_r21d_rgb", "_s3d", "_vggish")
_KNOWN_SUFFIXES = tuple(backbone.suffix for backbone in _BACKBONES)
_SIDE_SUFFIXES = (f"_{TIMESTAMPS}", f"_{FRAME_RATE}")


def group_by_video(
    arrays: Sequence[StoredArray],
) -> tuple[list[StreamLayout], dict[str, VideoArrays]]:
    """The streams that are present, and each video's arrays."""
    program_layout = _video_features_layout({array.name for array in arrays})
    layout = program_layout or _published_layout(arrays)
    sides = {
        (array.container, array.name): array
        for array in arrays
        if program_layout and array.name.endswith(_SIDE_SUFFIXES)
    }
    videos: dict[str, VideoArrays] = defaultdict(VideoArrays)
    for array in arrays:
        if (array.container, array.name) in sides:
            continue
        stream = next((each for each in layout if array.name.endswith(each.suffix)), None)
        if stream is None:
            # Left with no stream, it is reported as a video that lacks them all.
            videos[array.name].features.setdefault("", array)
            continue
        video_id = array.name.removesuffix(stream.suffix)
        video = videos[video_id]
        if (rival := video.features.setdefault(stream.name, array)) != array:
            raise InputError(f"{rival} and {array} both have the id {video_id!r}; leave one out")
        for kind, found in ((TIMESTAMPS, video.timestamps), (FRAME_RATE, video.frame_rates)):
            if side := sides.get((array.container, f"{video_id}_{kind}")):
                found[stream.name] = side
    for side in sides.values():
        videos.setdefault(_id_of_side(side.name), VideoArrays({"": side}))
    present = {name for video in videos.values() for name in video.features}
    streams = [stream for stream in layout if stream.name in present]
    _leave_untimed(streams, videos.values())
    return streams, dict(videos)


def side_file_names(file_name: str) -> list[str]:
    """Names the files that the video_features program would have saved beside this one."""
    for suffix in _KNOWN_SUFFIXES:
        if (video_id := file_name.removesuffix(f"{suffix}.npy")) != file_name:
            return [f"{video_id}{side}.npy" for side in _SIDE_SUFFIXES]
    return []


def _leave_untimed(streams: Sequence[StreamLayout], videos: Collection[VideoArrays]) -> None:
    """Side files are never sound's, and belong first to the backbones known to save them."""
    untimed = {each.name for each in streams if each.suffix in _UNTIMED_SUFFIXES}
    audio = {each.name for each in streams if each.is_audio}
    for video in videos:
        for sides in (video.timestamps, video.frame_rates):
            for name in audio | (untimed if sides.keys() - untimed else set()):
                sides.pop(name, None)


def _published_layout(arrays: Sequence[StoredArray]) -> tuple[StreamLayout, ...]:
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


def _video_features_layout(names: Collection[str]) -> tuple[StreamLayout, ...]:
    """The streams that the video_features program saved, or none if these are not its names."""
    sides = {name for name in names if name.endswith(_SIDE_SUFFIXES)}
    timed_ids = {_id_of_side(name) for name in sides if name.endswith(TIMESTAMPS)}
    suffixes = {_suffix_of(name, timed_ids) for name in names if name not in sides}
    # Videos called `high_fps` or `intro_clip` do not make a folder this program's.
    has_sides = any(_id_of_side(side) + each in names for side in sides for each in _KNOWN_SUFFIXES)
    is_untimed = None not in suffixes and not suffixes.isdisjoint(_UNTIMED_SUFFIXES)
    present = {suffix for suffix in suffixes if suffix is not None}
    if not (has_sides or is_untimed or (timed_ids and present)):
        return ()
    # The rate of the published I3D features says nothing of those that come with their own.
    known = [
        each if each.is_audio or not sides else replace(each, fps=None)
        for each in _BACKBONES
        if each.suffix in present
    ]
    others = sorted(present.difference(_KNOWN_SUFFIXES), key=lambda suffix: (-len(suffix), suffix))
    layout = [*known, *(StreamLayout(suffix[1:] or DEFAULT_STREAM, suffix) for suffix in others)]
    if "" in present and "_rgb" in present and "_vggish" not in present:
        layout[-1] = _I3D[2]
    if len(layout) == 1 and layout[0].name not in (each.name for each in _I3D):
        # As `extract` names it, so that a model takes the tables of both.
        return (replace(layout[0], name=DEFAULT_STREAM),)
    return tuple(layout)


def _suffix_of(name: str, timed_ids: Collection[str]) -> str | None:
    """A known backbone's, or else whatever follows the longest id that has timestamps."""
    known = next((suffix for suffix in _KNOWN_SUFFIXES if name.endswith(suffix)), None)
    if known and (name not in timed_ids or name.removesuffix(known) in timed_ids):
        return known
    video_id = name
    while video_id and video_id not in timed_ids:
        video_id = video_id.rpartition("_")[0]
    return name.removeprefix(video_id) if video_id else None


def _id_of_side(name: str) -> str:
    return next(name.removesuffix(each) for each in _SIDE_SUFFIXES if name.endswith(each))
