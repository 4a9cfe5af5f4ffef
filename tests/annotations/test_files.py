import json
from collections import Counter

import pytest

import dvcray
from dvcray import Event, InputError
from dvcray.annotations.files import read_annotations
from dvcray.annotations.mending import mend_events

VIDEO = {"duration": 9, "timestamps": [[1, "2.5"]], "sentences": ["Olá, café."]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_as_editors_save_it(tmp_path, encoding):
    text = json.dumps({"007": VIDEO}, ensure_ascii=False, indent=1).replace("\n", "\r\n")
    (tmp_path / "labels.json").write_bytes(text.encode(encoding))
    assert read_annotations(tmp_path / "labels.json")["007"].events == (
        Event(1, 2.5, "Olá, café."),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1, column 1: not valid JSON"),
        ('{"results": {"a": [{}]}}', "video 'a', event 1 has no 'timestamp'"),
        ("[]", "no videos found"),
        ('{"a": {}, "a": {}}', "the key 'a' appears twice"),
        ('{"a": {"duration": 3}}', "video 'a' has no 'timestamps'"),
        (json.dumps({"a": VIDEO | {"duration": 0}}), "video 'a': the duration is 0"),
        (json.dumps({"a": VIDEO | {"sentences": []}}), "1 timestamps but 0 sentences"),
        (json.dumps({"a": VIDEO | {"timestamps": [[0, "NaN"]]}}), "event 1: 'NaN' is not a finite"),
        (json.dumps({"a": VIDEO | {"timestamps": [0]}}), "event 1: a timestamp is"),
        (json.dumps({"a": VIDEO | {"sentences": [None]}}), "event 1: a sentence is text"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    (tmp_path / "labels.json").write_text(text)
    with pytest.raises(InputError, match=f"labels.json: .*{message}"):
        read_annotations(tmp_path / "labels.json")


def test_each_mend_is_made_and_counted():
    tally = Counter()
    events = [
        Event(8, 10.01, "long"),
        Event(5, 2, "reversed"),
        Event(3, 3, "instant"),
        Event(11, 12, "after the end"),
        Event(0, 1, " ... "),
        Event(0, 1, "fine"),
    ]
    assert mend_events(events, 10, tally) == (
        Event(0, 1, "fine"),
        Event(2, 5, "reversed"),
        Event(8, 10, "long"),
    )
    assert list(tally.values()) == [1] * 5


def test_an_end_that_rounding_moved_is_clipped_and_not_counted():
    events = [Event(0, 33.667, "rounded"), Event(1, 33.7, "late")]
    mended = mend_events(events, 33.666667, tally := Counter(), slack_seconds=0.001)
    assert [event.end_seconds for event in mended] == [33.666667] * 2
    assert tally == {"clipped to the video": 1}


def test_the_dirt_of_activitynet_is_found(shared_data):
    facts = dvcray.inspect(shared_data / "activitynet" / "val_1.json")
    assert (facts["videos"], facts["events"]) == (4917, 17505)
    assert facts["mended_in_training"] == {"clipped to the video": 134}
