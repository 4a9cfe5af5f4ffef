import numpy as np
import pytest

from dvcray.annotations.subsets import Entry, gather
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


def labels(*paths):
    return list(gather(Entry("labels", path, []) for path in paths)[""])


TOGETHER = {"2023/a": "/v/2023/a.mp4", "2024/a": "/v/2024/a.mp4"}
IN_TURN = {"a": "/v/2023/a.mp4", "2024/a": "/v/2024/a.mp4"}
CARDS = {"DCIM/a": "/v/2023/DCIM/a.mp4", "2024/DCIM/a": "/v/2024/DCIM/a.mp4"}


@pytest.mark.parametrize(
    ("paths", "files", "expected", "doubt"),
    [
        (["2024/a.mp4", "2023/a.mp4"], TOGETHER, ["2024/a", "2023/a"], ""),
        (["2024/a.mp4", "./2023/a.mp4"], IN_TURN, ["2024/a", "a"], ""),
        ([r"C:\films\2024\a.MP4"], IN_TURN, ["2024/a"], ""),
        (["2023/a", "2024/a"], IN_TURN, ["a", "2024/a"], ""),
        (["a", "2024/a.mp4"], IN_TURN, ["a", "2024/a"], ""),
        (["2023/a.mp4", "2024/a.mp4"], {"a": "/v/2024/a.mp4"}, [None, "a"], ""),
        (["2024/DCIM/a.mp4", "2023/DCIM/a.mp4"], CARDS, ["2024/DCIM/a", "DCIM/a"], ""),
        (["2025/a.mp4"], IN_TURN, [None], ""),
        (["2025/DCIM/a.mp4"], {"2024/DCIM/a": "/v/2024/DCIM/a.mp4"}, [None], ""),
        (["a"], {"2024/a": "/v/2024/a.mp4"}, [None], ""),
        (["a"], TOGETHER, [None], "'a' could be '2023/a' or '2024/a', and is left out"),
        (["a.mp4"], TOGETHER, [None], "'a' could be"),
        (["DCIM/a.mp4"], CARDS, [None], "could be"),
        (["a"], IN_TURN, ["a"], "'a' is taken for 'v/2023/a'"),
        (["2024/a.mp4"], {"a": "/v/2023/a.mp4"}, ["a"], "'2024/a' is taken for 'v/2023/a'"),
        (["2023/a.mp4", "2024/a.mp4"], {"a": ""}, [None, None], "'a' could be"),
        (["2023/a.mp4", "2024/a.mp4"], {"a": "", "2024/a": ""}, ["a", "2024/a"], "is taken for"),
    ],
)
def test_labels_find_their_own_among_namesakes(paths, files, expected, doubt, caplog):
    ids = labels(*paths)
    matches = match_ids(ids, files, files.get)
    assert [matches.get(key) for key in ids] == expected
    assert doubt in caplog.text
    assert bool(doubt) == bool(caplog.text)


def test_a_path_leaves_the_id_of_a_video_without_a_namesake():
    assert labels("clips/a.mp4", "x/b.mp4", "y/b.mp4") == ["a", "x/b", "y/b"]


def test_predictions_find_references_that_name_one_namesake_by_path():
    assert match_ids(TOGETHER, labels("/elsewhere/2024/a.mp4")) == {"2024/a": "a"}
