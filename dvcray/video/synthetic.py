"""Renders videos in which coloured shapes do describable things, with their true captions."""

from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from random import Random

import av
from PIL import Image, ImageDraw

from dvcray.events import AnnotatedVideo, Event

_SIDE_PIXELS = 112
_FRAMES_PER_SECOND = 6
_BACKGROUND = (24, 24, 28)
_COLOURS = {
    "red": (230, 45, 45),
    "green": (40, 200, 70),
    "blue": (50, 100, 245),
    "yellow": (245, 220, 40),
}
_SHAPES = ("circle", "square", "triangle")
_ACTIONS = ("grows", "shrinks", "splits in two", "fades away")


@dataclass(frozen=True)
class _Scene:
    colour: str
    shape: str
    action: str
    seconds: int
    centre: tuple[float, float]
    """The shape's centre, in fractions of the picture's side."""

    def frame(self, progress: float) -> Image.Image:
        radius, offsets, opacity = 0.24, [0.0], 1.0
        if self.action == "grows":
            radius = 0.10 + 0.30 * progress
        elif self.action == "shrinks":
            radius = 0.40 - 0.30 * progress
        elif self.action == "splits in two":
            radius, offsets = 0.16, [side * (0.08 + 0.2 * progress) for side in (-1, 1)]
        else:
            opacity = 0.8 - 0.65 * progress
        pairs = zip(_COLOURS[self.colour], _BACKGROUND, strict=True)
        fill = tuple(round(own * opacity + behind * (1 - opacity)) for own, behind in pairs)

        # Drawn large and scaled down, for smooth edges.
        side = 2 * _SIDE_PIXELS
        image = Image.new("RGB", (side, side), _BACKGROUND)
        pen = ImageDraw.Draw(image)
        for offset in offsets:
            centre = (self.centre[0] + offset) * side, self.centre[1] * side
            if self.shape == "circle":
                pen.circle(centre, radius * side, fill)
            else:
                corners = 4 if self.shape == "square" else 3
                pen.regular_polygon((*centre, 1.2 * radius * side), corners, fill=fill)
        return image.reduce(2)


def render_shapes_video(file: Path) -> AnnotatedVideo:
    """Writes an MP4 of two to four scenes. The file's name seeds it, and is its id."""
    scenes = _plan(Random(file.stem))
    # An interrupted render must not be taken for a video, and a finished one need not be redone.
    if not file.exists():
        draft = file.with_suffix(".part")
        _encode(scenes, draft)
        draft.replace(file)
    ends = list(accumulate(scene.seconds for scene in scenes))
    events = (
        Event(end - scene.seconds, end, f"a {scene.colour} {scene.shape} {scene.action}.")
        for scene, end in zip(scenes, ends, strict=True)
    )
    return AnnotatedVideo(file.stem, ends[-1], tuple(events))


def _plan(random: Random) -> list[_Scene]:
    return [
        _Scene(
            colour,
            random.choice(_SHAPES),
            random.choice(_ACTIONS),
            random.randint(4, 8),
            (random.uniform(0.46, 0.54), random.uniform(0.46, 0.54)),
        )
        for colour in random.sample(list(_COLOURS), random.randint(2, 4))
    ]


def _encode(scenes: list[_Scene], file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", _FRAMES_PER_SECOND, {"preset": "ultrafast"})
        stream.width = stream.height = _SIDE_PIXELS
        for scene in scenes:
            num_frames = scene.seconds * _FRAMES_PER_SECOND
            for index in range(num_frames):
                frame = av.VideoFrame.from_image(scene.frame(index / (num_frames - 1)))
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
