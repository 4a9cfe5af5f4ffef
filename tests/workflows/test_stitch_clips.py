import json

import numpy as np
import pyarrow.parquet
import pytest

import dvcray
from workflows.stitch_clips import stitch


def make_clips(folder, num_clips=40, fps=1):
    """Clip N lasts N + 1 seconds, and each of its rows holds N and the row's second."""
    (folder / "arrays").mkdir()
    for clip in range(num_clips):
        np.save(folder / "arrays" / f"video{clip}", [[clip, second] for second in range(clip + 1)])
    dvcray.import_features(folder / "arrays", folder / "clips", fps=fps, backbone="some/backbone")
    sentences = [
        {"video_id": f"video{clip}", "caption": f"{word} {clip}"}
        for clip in range(num_clips - 1)
        for word in ("clip", "café")
    ]
    (folder / "captions.json").write_text(json.dumps({"sentences": sentences}))
    return folder / "clips", folder / "captions.json"


def test_events_are_pieces_of_their_captions_clips_and_splits_share_no_clip(tmp_path, caplog):
    out = tmp_path / "set"
    stitch(*make_clips(tmp_path), out, num_train=30, num_val=10, seed=0)
    assert "under 4 s long: 4" in caplog.text
    assert dvcray.inspect(out / "features")["spec"] == dvcray.inspect(tmp_path / "clips")["spec"]

    videos = {row["id"]: row for row in pyarrow.parquet.read_table(out / "features").to_pylist()}
    used = {"train": set(), "val": set()}
    for split, num_videos in {"train": 30, "val": 10}.items():
        labels = json.loads((out / f"{split}.json").read_text())
        assert len(labels) == num_videos
        for video_id, video in labels.items():
            starts, ends = zip(*video["timestamps"], strict=True)
            assert (*starts, videos[video_id]["duration"]) == (0, *ends)
            clips = [int(sentence.split()[1]) for sentence in video["sentences"]]
            assert 3 <= len(set(clips)) == len(clips) <= 6
            for clip, start, end in zip(clips, starts, ends, strict=True):
                rows = videos[video_id]["features"][start:end]
                assert 4 <= len(rows) <= 16
                assert rows == [[clip, rows[0][1] + second] for second in range(end - start)]
            used[split].update(clips)
    assert not used["train"] & used["val"]


def test_the_seed_fixes_the_set_and_an_earlier_set_is_not_replaced(tmp_path):
    clips = make_clips(tmp_path)
    for name, seed in {"a": 0, "b": 0, "c": 1}.items():
        stitch(*clips, tmp_path / name, 3, 1, seed)
    with pytest.raises(dvcray.InputError, match="it exists"):
        stitch(*clips, tmp_path / "a", 3, 1, 1)
    a, b, c = ((tmp_path / name / "train.json").read_text() for name in "abc")
    assert a == b != c


@pytest.mark.parametrize(
    ("clips", "text", "message"),
    [
        ({"num_clips": 20}, None, "16 usable clips are too few"),
        ({"fps": 2}, None, "--fps 1"),
        ({}, '{"video1": ["a dog runs"]}', "not in MSR-VTT's format"),
        ({}, "video_id,caption", "captions.json: Expecting value"),
    ],
)
def test_unfit_input_is_refused_before_anything_is_written(tmp_path, clips, text, message):
    table, captions = make_clips(tmp_path, **clips)
    if text:
        captions.write_text(text)
    with pytest.raises(dvcray.InputError, match=message):
        stitch(table, captions, tmp_path / "set", 3, 1, 0)
    assert not (tmp_path / "set").exists()
