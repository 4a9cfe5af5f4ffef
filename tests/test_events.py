import numpy as np
import pytest

from dvcray.events import match_ids, temporal_iou


def test_temporal_iou():
    iou = temporal_iou(np.array([[0.0, 4.0]]), np.array([[0.0, 4], [2, 6], [4, 5], [1, 1]]))
    assert iou[0] == pytest.approx([1, 1 / 3, 0, 0])


def test_an_exact_id_wins_and_none_is_given_twice():
    assert match_ids(["v_a", "b", "c"], ["a", "v_b"]) == {"v_a": "a", "b": "v_b"}
    assert match_ids(["v_a", "a"], ["a"]) == {"a": "a"}


@pytest.mark.parametrize(
    "pairs",
    [
        {"v_a": "v_v_a", "b": "v_b"},
        {"v_a": "v_v_a", "a": "v_a"},
        {"v_a.mp4": "v_v_a", "7": "v_007"},
        {"v_a": "v_a", "v_v_a": "v_v_a", "b": "v_b"},
    ],
)
def test_an_id_may_itself_begin_with_the_prefix(pairs):
    assert match_ids(pairs, pairs.values()) == pairs
    assert match_ids(pairs.values(), pairs) == {theirs: ours for ours, theirs in pairs.items()}


def test_two_prefixes_are_another_video():
    assert match_ids(["a"], ["v_v_a"]) == {}
