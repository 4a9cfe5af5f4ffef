import json

import pytest

import dvcray
from dvcray import InputError
from dvcray.events import AnnotatedVideo, Event
from dvcray.metrics.blind import BlindBaseline

USUAL = "a person opens the door."
ODD = ["zebras juggle", "the kettle boils over", "snow falls on the hill"]


def habitual(count, prefix="t"):
    """Each has the usual event in its first fifth, and an odd one in its last half."""
    return {
        f"{prefix}{number}": {
            "duration": (seconds := 20 + 10 * number),
            "timestamps": [[0, seconds / 5], [seconds / 2, seconds]],
            "sentences": [USUAL, ODD[number % 3]],
        }
        for number in range(count)
    }


def evaluate(folder, training, references):
    files = {"found": {"results": {key: [] for key in references}}}
    for name, content in (files | {"train": training, "val": references}).items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return dvcray.evaluate(
        folder / "found.json", folder / "val.json", blind_from=folder / "train.json"
    )


def test_it_learns_the_usual_spans_and_sentence(tmp_path):
    evaluation = evaluate(tmp_path, habitual(6), habitual(3, "v"))
    assert evaluation.blind.spans == ((0, 0.2), (0.5, 1))
    assert evaluation.blind.sentence == USUAL
    assert (evaluation.blind.scores["f1"], evaluation.scores["f1"]) == (100, 0)
    assert evaluation.to_json()["blind"]["sentence"] == USUAL


def test_the_references_teach_it_nothing(tmp_path):
    others = {"v": {"duration": 100, "timestamps": [[25, 45]], "sentences": ["zebras juggle"]}}
    blind = evaluate(tmp_path, habitual(6), others).blind
    assert (blind.spans, blind.sentence) == (((0, 0.2), (0.5, 1)), USUAL)
    assert blind.scores["f1"] == blind.scores["meteor"] == 0


def test_the_order_of_the_videos_does_not_matter():
    videos = [
        AnnotatedVideo(str(number), 10, (Event(number, number + 2, sentence),))
        for number, sentence in enumerate(ODD)
    ]
    assert BlindBaseline.fit(videos) == BlindBaseline.fit(videos[::-1])


def test_dirty_training_labels_are_mended_aloud(tmp_path, caplog):
    training = habitual(6)
    for video in training.values():
        video["timestamps"][0].reverse()
    assert evaluate(tmp_path, training, habitual(3, "v")).blind.spans == ((0, 0.2), (0.5, 1))
    assert "6 with start and end swapped" in caplog.text


def test_it_says_what_may_skew_it(tmp_path, caplog):
    labels = habitual(3)
    for video in labels.values():
        del video["duration"]
    assert evaluate(tmp_path, labels, labels).blind.scores["f1"] == 100
    assert "3 videos ('t0', 't1', 't2') are among the references" in caplog.text
    assert "train.json: no duration for 3 videos" in caplog.text
    assert "the references: no duration for 3 videos" in caplog.text


@pytest.mark.parametrize("order", [1, -1])
def test_a_duration_counts_from_whichever_reference_file_has_it(tmp_path, order):
    evaluate(tmp_path, habitual(6), habitual(1, "v"))
    (tmp_path / "short.csv").write_text("video,start,end,sentence\nv0,0,1,a door\n")
    references = [tmp_path / "short.csv", tmp_path / "val.json"][::order]
    found = dvcray.evaluate(tmp_path / "found.json", references, blind_from=tmp_path / "train.json")
    assert found.blind.scores["f1"] == 100


def test_a_swapped_span_in_a_video_of_no_duration_is_mended(tmp_path):
    training = {"t": {"timestamps": [[10, 0]], "sentences": [USUAL]}}
    assert evaluate(tmp_path, training, habitual(1, "v")).blind.spans == ((0, 1),)


def test_labels_with_no_events_are_refused(tmp_path):
    empty = {"t": {"duration": 9, "timestamps": [[4, 4]], "sentences": [USUAL]}}
    with pytest.raises(InputError, match=r"train\.json: it has no events"):
        evaluate(tmp_path, empty, habitual(1, "v"))


def test_on_charades_it_finds_the_spans_of_the_reference_baseline(shared_data, tmp_path):
    training, references = (
        json.loads((shared_data / "charades-sta" / f"{split}.json").read_text())
        for split in ("train", "val")
    )
    blind = evaluate(tmp_path, training, references).blind
    assert blind.spans == ((0, 0.35), (0.6, 1))
    assert blind.scores["f1"] == pytest.approx(30.55, abs=0.01)
