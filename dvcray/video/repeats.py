"""Spares the backbone the frames that look like the last one that it saw."""

from enum import IntEnum

import numpy as np
import numpy.typing as npt
from PIL import Image

from dvcray.video.sampling import Pixels

# Chosen on videos with known cuts, as the loosest that finds them as well as every frame does.
_MAX_DISTANCE = 0.35
_MAX_STEPS = 4
_LAYOUT_WEIGHT = 3


class Role(IntEnum):
    CHANGED = 0
    DUE = 1
    """It looks the same, but a small action may have begun."""
    SKIPPED = 2


class RepeatFinder:
    """Takes one video's frames in order."""

    def __init__(self) -> None:
        self._seen: npt.NDArray[np.float64] | None = None
        self._steps = 0

    def role_of(self, frame: Pixels) -> Role:
        look, self._steps = _look_of(frame), self._steps + 1
        has_changed = self._seen is None or np.linalg.norm(look - self._seen) > _MAX_DISTANCE
        if not has_changed and self._steps < _MAX_STEPS:
            return Role.SKIPPED
        self._seen, self._steps = look, 0
        return Role.CHANGED if has_changed else Role.DUE


def fill_skipped(features: npt.NDArray[np.float16], roles: npt.NDArray[np.int8]) -> None:
    """Interpolates in place, except ahead of a change, which must stay as sudden as it was."""
    seen = np.flatnonzero(roles != Role.SKIPPED).tolist()
    for first, after in zip(seen, [*seen[1:], len(roles)], strict=True):
        last = after if after < len(roles) and roles[after] == Role.DUE else first
        shares = np.arange(after - first)[:, None] / (after - first)
        features[first:after] = (1 - shares) * features[first] + shares * features[last]


def _look_of(frame: Pixels) -> npt.NDArray[np.float64]:
    """A histogram of 64 colours, and a picture of 7 x 7."""
    small = Image.fromarray(frame).resize((28, 28), Image.Resampling.BOX)
    colours = np.asarray(small).reshape(-1, 3) // 64 @ [16, 4, 1]
    histogram = np.sqrt(np.bincount(colours, minlength=64) / len(colours))
    layout = np.asarray(small.reduce(4)).ravel() / 255
    return np.concatenate([histogram, _LAYOUT_WEIGHT * layout / np.sqrt(len(layout))])
