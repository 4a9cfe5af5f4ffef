from benchmarks.folds import folds_of
from dvcray.training.splits import load_splits
from tests.toy_set import ToySet


def test_each_training_video_is_held_out_once_and_validation_is_left_alone(tmp_path):
    toy = ToySet.make(tmp_path, train=40)
    labels = toy.labels("train")
    labels["train1"]["sentences"][0] = "a zebra runs."
    toy.relabel("train", labels)
    splits = load_splits(toy.config().data)
    videos = {video.id: video for video in splits.table.read(splits.train)}

    held_out = []
    for fold in folds_of(splits, videos, min_word_count=1):
        (references,) = fold.val
        assert fold.train.keys() <= splits.train.keys() - references.keys()
        assert ("zebra" in fold.vocabulary.words) == ("train1" in fold.train)
        held_out += references
    assert sorted(held_out) == sorted(splits.train)
