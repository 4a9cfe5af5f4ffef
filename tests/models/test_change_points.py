from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dvcray.events import Event
from dvcray.features.record import Stream, VideoFeatures
from dvcray.models.describers.config import DescriberConfig
from dvcray.models.describers.keyframes import keyframe_times
from dvcray.models.interface import Example
from dvcray.models.segmenters.change_points import find_events

WIDTH = 96


def video_of(rows, fps=1):
    times = ((np.arange(len(rows)) + 0.5) / fps).astype(np.float32)
    return VideoFeatures("v", len(rows) / fps, "", {"features": Stream(rows.astype("f2"), times)})


def shots(seconds, contrast=1.0, fps=1, seed=0):
    """Features that share a background, and differ between shots by `contrast`."""
    random = np.random.default_rng(seed)
    looks = random.normal(size=(len(seconds), WIDTH)).repeat([round(s * fps) for s in seconds], 0)
    noise = 0.4 * random.normal(size=looks.shape)
    return random.normal(size=WIDTH) + contrast * (looks + noise)


def starts(video, granularity="normal"):
    return [event.start_seconds for event in find_events(video, granularity)]


@pytest.mark.parametrize("contrast", [3, 0.1], ids=["hard cuts", "one room"])
@pytest.mark.parametrize("fps", [0.5, 1, 8])
def test_changes_are_found_whatever_their_size_and_the_rate(contrast, fps):
    assert starts(video_of(shots([6, 14, 8, 30], contrast, fps), fps)) == [0, 6, 20, 28]


def test_a_quiet_scene_is_divided_beside_loud_ones():
    rows = np.concatenate([shots([10] * 10, 3), shots([20] * 10, 0.1, seed=1)])
    assert {180, 200, 220, 240, 260, 280} <= set(starts(video_of(rows)))


@pytest.mark.parametrize("rows", [shots([50]), np.ones((50, WIDTH)), np.zeros((50, WIDTH))])
def test_noise_and_stillness_are_one_event(rows):
    assert find_events(video_of(rows), "normal") == [Event(0, 50, "", 1.0)]


def test_chapters_join_events_and_fine_events_part_them():
    topics = np.random.default_rng(9).normal(size=(3, WIDTH)).repeat([96, 200, 120], 0)
    video = video_of(topics + shots([8] * 52, 0.7))
    assert starts(video, "chapters") == [0, 96, 296]
    assert set(starts(video)) >= {0, 96, 296}
    brief = video_of(shots([10, 1, 10, 10], 3))
    assert starts(brief, "fine") == [0, 10, 11, 21]
    assert len(starts(brief)) == 3


def test_a_sharper_cut_is_surer():
    rows = np.concatenate([shots([10, 10], 0.7), shots([10], 1, seed=1)])
    soft, _, sharp = find_events(video_of(rows), "normal")
    assert 0.5 < soft.confidence < sharp.confidence < 1


@given(
    st.lists(st.integers(1, 90), min_size=1, max_size=5),
    st.sampled_from([0.01, 0.3, 1, 5]),
    st.sampled_from(["fine", "normal", "chapters"]),
)
def test_events_tile_the_video(rows_per_shot, fps, granularity):
    video = video_of(shots(rows_per_shot), fps)
    events = find_events(video, granularity)
    assert events[0].start_seconds == 0
    assert events[-1].end_seconds == pytest.approx(video.duration_seconds, abs=1e-3)
    assert all(first.end_seconds == second.start_seconds for first, second in pairwise(events))
    assert all(e.start_seconds < e.end_seconds and 0 <= e.confidence <= 1 for e in events)


def test_an_event_gets_several_frames_only_if_it_is_long_and_moves():
    config, event = DescriberConfig(max_frames=3, seconds_per_frame=5), Event(0, 30, "")
    moving, still = Example(video_of(shots([10] * 3))), Example(video_of(shots([30])))
    assert [time // 10 for time in keyframe_times(moving, event, config)] == [0, 1, 2]
    assert len(keyframe_times(still, event, config)) == 1
    assert len(keyframe_times(moving, Event(6, 14, ""), config)) == 1
    assert keyframe_times(moving, Event(3.6, 3.7, ""), config) == [3.5]
    assert keyframe_times(moving, Event(40, 50, ""), config) == [29.5]
