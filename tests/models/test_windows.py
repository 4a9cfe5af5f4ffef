from dataclasses import replace

import numpy as np
import pytest

from dvcray.events import Event
from dvcray.models.windows import Windows
from tests.models.tiny_sgr import make_video

WINDOWS = Windows(length_seconds=20, above_seconds=45)


def test_only_a_far_longer_video_is_cut_and_its_windows_cover_it():
    assert Windows.fitting([20] * 199 + [5000]) == Windows(20, 30)
    assert WINDOWS.starts(make_video(45)) == []
    assert WINDOWS.starts(make_video(47)) == [0, 9, 18, 27]


def test_a_window_has_the_rows_of_its_time():
    video = make_video(47)
    [stream] = WINDOWS.crop(video, 9).streams.values()
    np.testing.assert_array_equal(stream.features, video.streams["features"].features[9:29])
    assert stream.times_seconds[[0, -1]].tolist() == [0.5, 19.5]


@pytest.mark.parametrize("seed", range(20))
def test_a_captioner_that_is_right_in_each_window_is_right_in_the_whole(seed):
    edges = np.random.default_rng(seed).integers(2, 10, 30).cumsum().tolist()
    truth = [Event(a, b, f"{a}", 1.0) for a, b in zip([0, *edges], edges, strict=False)]
    starts = WINDOWS.starts(make_video(edges[-1]))
    found = [
        [
            replace(
                e, start_seconds=max(e.start_seconds - s, 0), end_seconds=min(e.end_seconds - s, 20)
            )
            for e in truth
            if e.end_seconds > s and e.start_seconds < s + 20
        ]
        for s in starts
    ]
    merged = WINDOWS.merge(starts, found)
    assert [e.sentence for e in merged] == [e.sentence for e in truth]
    assert [e.end_seconds for e in merged] == pytest.approx(edges)


def test_an_event_that_two_windows_claim_is_kept_once():
    found = [[Event(10, 19, "unsure", 0.4)], [Event(1, 10, "sure", 0.9)]]
    assert WINDOWS.merge([0, 10], found) == [Event(11, 20, "sure", 0.9)]
