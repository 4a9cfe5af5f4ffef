import json
import unicodedata

import pytest

import dvcray
from dvcray import Event, InputError
from dvcray.annotations.files import read_annotations
from dvcray.events import match_ids
from dvcray.metrics.language import is_english
from dvcray.outputs.captions import render
from dvcray.text.vocabulary import Vocabulary
from dvcray.training.splits import load_splits

EVENTS = {
    "007": (Event(1.5, 62.3, "Olá, café."), Event(70, 3725, "a < b")),
    "b c": (Event(0, 4, 'He says "no"'),),
}
ROWS = [(key, e.start_seconds, e.end_seconds, e.sentence) for key in EVENTS for e in EVENTS[key]]
VIDEOS = {
    key: {
        "timestamps": [[e.start_seconds, e.end_seconds] for e in events],
        "sentences": [e.sentence for e in events],
    }
    for key, events in EVENTS.items()
}
HEADER = "video,start,end,sentence\n"
FORMS = {
    "plain.csv": HEADER + '007,1.5,62.3,"Olá, café."\n007,70,3725,a < b\nb c,0,4,"He says ""no"""',
    "excel.CSV": "\ufeffsep=;\r\nKitchen labels;;;\r\n;;;\r\n"
    "Caption;File Name;Start Time (s);END;\r\nOlá, café.;007.MP4;1,5;62,300;\r\n;;;\r\n"
    'a < b;007.MP4;70;3\xa0725;\r\nHe says "no";b c.mov;0;4;',
    "clocks.tsv": "id\tvideo_id\tfrom\tto\ttext\n1\t007\t0:01.5\t00:01:02,300\tOlá, café.\n"
    '2\t007\t1:10\t1:02:05\ta < b\n3\tb c\t0\t4 s\t He says "no" \n',
    "lengths.csv": "path, start_ms, duration_ms, description\nclips/007.mp4, 1500, 60800, "
    '"Olá, café."\nclips/007.mp4, 70000, 3655000, a < b\nC:\\clips\\b c.mp4, 0, 4000, He says "no"',
    "charades.txt": "".join("{} {} {}##{}\n".format(*row) for row in ROWS),
    "events.jsonl": "\n".join(
        json.dumps({"video": key, "timestamp": [start, end], "caption": text})
        for key, start, end, text in ROWS
    ),
    "videos.jsonl": "\n\n".join(json.dumps({"id": key} | video) for key, video in VIDEOS.items()),
    "list.json": json.dumps([{"video_id": key} | video for key, video in VIDEOS.items()]),
    "named.json": json.dumps({f"{key}.mp4": video for key, video in VIDEOS.items()}),
}


def events_in(source, subset=None):
    return {key: video.events for key, video in read_annotations(source, subset).items()}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_events(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name].encode())
    assert events_in(tmp_path / name) == EVENTS


def test_subtitles_beside_videos_give_the_same_events(tmp_path, caplog):
    (tmp_path / "day 1").mkdir()
    (tmp_path / "unlabelled.mp4").touch()
    (tmp_path / "day 1" / "007.pt-BR.SRT").write_bytes(
        "\ufeff1\r\n00:00:01,500 --> 00:01:02,300\r\n{\\an8}<i>Olá,</i>\r\ncafé.\r\n"
        "2\r\n00:01:10,000 --> 01:02:05,000\r\na < b\r\n\r\n".encode()
    )
    (tmp_path / "b c.vtt").write_text(
        "WEBVTT\nKind: captions\n\nNOTE not\na cue\n\nintro\n00:00.000 --> 00:04.000 align:start\n"
        "<v Ann>He says &quot;no&quot;\n\nNOTE the end\n"
    )
    assert events_in(tmp_path) == EVENTS
    assert "1 videos, such as 'unlabelled', have no subtitles" in caplog.text
    assert dvcray.inspect(tmp_path)["events"] == 3
    (tmp_path / "day 1" / "007.vtt").touch()
    with pytest.raises(InputError, match="both for the video '007'"):
        events_in(tmp_path)


@pytest.mark.parametrize("form", ["csv", "vtt"])
def test_our_own_output_is_read_back(tmp_path, form):
    events = {"-a": (Event(1, 2, "=1+1 <b>bold</b> --> & so"),)}
    (tmp_path / f"-a.{form}").write_text(render(events, form))
    assert events_in(tmp_path / f"-a.{form}") == events


def test_a_subset_follows_the_files_role_unless_it_is_named(tmp_path):
    video = {"duration": 9, "annotations": [{"segment": [1, 2], "id": 0, "sentence": "stir"}]}
    database = {"a": video | {"subset": "training"}, "b": video | {"subset": "validation"}}
    (file := tmp_path / "all.json").write_text(json.dumps({"database": database}))
    assert events_in(file, "train") == {"a": (Event(1, 2, "stir"),)}
    assert list(events_in(file, "val")) == ["b"]
    assert list(events_in(f"{file}#training", "val")) == ["a"]
    assert list(events_in(file)) == ["a", "b"]
    with pytest.raises(InputError, match="no subset 'test'; its subsets are train, val"):
        events_in(file, "test")


def test_no_video_is_left_out_of_the_subsets_unannounced(tmp_path, caplog):
    caplog.set_level("INFO")
    file, rows = tmp_path / "a.csv", "video,start,end,text,split\na,0,1,x,train\n"
    file.write_text(rows)
    read_annotations(file, "val")
    assert "used for 'val', but its subset is 'train'" in caplog.text
    file.write_text(rows + "b,0,1,x,trian")
    read_annotations(file, "train")
    assert "videos: train 1, trian 1" in caplog.text
    file.write_text(rows + "b,0,1,x,")
    with pytest.raises(InputError, match="video 'b' has no subset"):
        read_annotations(file, "train")


@pytest.mark.parametrize(
    ("rows", "duration"),
    [
        ("a,2,5,x,3\na,5,9,y,4", None),
        ("a,0,5.4,x,5\nb,9,3,y,6", None),
        ("a,2,5,x,30\na,5,9,y,30\nb,,,,7", 30),
    ],
)
def test_a_duration_column_may_be_the_events_or_the_videos(tmp_path, rows, duration):
    (tmp_path / "a.csv").write_text(f"video,start,end,sentence,duration\n{rows}")
    assert read_annotations(tmp_path / "a.csv")["a"].duration_seconds == duration


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", HEADER + 'a,0,"1,234",x', "line 2, end: '1,234' could be a decimal or"),
        ("a.csv", "video;start;end;sentence\na;0,5;1.234;x", "'1.234' could be a decimal or"),
        ("a.csv", HEADER + "a,0,1,one, two", "line 2 has more cells than the header"),
        ("a.csv", HEADER + 'a,0,1,"open\na,1,2,x', "line 2: .*check its quotation marks"),
        ("a.csv", HEADER + "a,0,1,x\n,1,2,y", "line 3: the video's id is empty"),
        ("a.csv", HEADER + "a,0,,x", "line 2 has no end"),
        ("a.csv", HEADER + "a,0,00:00:01:12,x", "'00:00:01:12' is not a time"),
        ("a.csv", HEADER + "a,0,1.2.3,x", "'1.2.3' is not a time"),
        ("a.csv", HEADER + "a.mp4,0,1,x\na.avi,0,1,x", "a.avi and a.mp4 have one id"),
        ("a.csv", HEADER + "a,0,1,", "sentence is empty, here and in every row"),
        ("a.csv", HEADER, "no videos found"),
        ("a.csv", "video,start,end\na,0,1", "no header names a column for the sentence"),
        ("a.csv", "video,start,end,caption,sentence\n", "'caption' or 'sentence' could be"),
        ("a.csv", "video,start,end,text,split\na,0,1,x,train\na,1,2,y,val", "may be in only one"),
        ("a.csv", HEADER + "a,0,1," + "x" * 200_000, "line 2: field larger than"),
        ("a.txt", "a 0 1##x\na 2##y", "line 2: .* is not ID START END##SENTENCE"),
        ("a.jsonl", '{"video": "a", "start": 0}', "line 1 has no end or sentence"),
        ("a.jsonl", "{}\n{", "line 2: column 2: not valid JSON"),
        ("a.jsonl", "[" * 100_000, "not readable as JSON"),
        ("a.json", "{}\n{}", "name it .jsonl"),
        ("a.srt", "1\n0:01 --> 0:02\nx\n\n2\n0:03 -> 0:04\ny", "line 6: .* is not START --> END"),
        ("a.srt", "1\n0:01 --> 0:02\nx\n\n2\n0:03 0:04\ny", "line 6: .* is not START --> END"),
        ("a.srt", "1\n0:01 --> 0:02\nx\n\n2\n00:0", "line 6: .* is not START --> END"),
        ("a.vtt", "0:01 --> 0:02\nx\n\n00: 03 --> 00: 04\ny", "line 4: .* is not START --> END"),
        ("a.csv", "video,start,end,text,,\na,0,1,one, two,", "line 2 has more cells"),
        ("a.csv", HEADER + 'a,0,1,"Hi\nb,1,2,a board of 12"', "line 2: a cell runs on over"),
        ("a.xlsx", "", "not readable as a workbook"),
        ("a.ods", "", "save it as .xlsx or CSV"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_bytes(text.encode())
    with pytest.raises(InputError, match=message):
        read_annotations(tmp_path / name)


def test_ids_match_across_lost_zeros_and_encodings_of_accents_unless_that_is_ambiguous():
    decomposed = unicodedata.normalize("NFD", "café")
    matches = match_ids(["7", "café", "8", "a.mp4"], ["007", decomposed, "08", "008", "a"])
    assert matches == {"7": "007", "café": decomposed, "a.mp4": "a"}


def as_table(toy, split, scale=1):
    rows = [
        f"{key}.mp4,{start * scale},{end * scale},{sentence}\n"
        for key, video in toy.labels(split).items()
        for (start, end), sentence in zip(video["timestamps"], video["sentences"], strict=True)
    ]
    (toy.folder / f"{split}.csv").write_text(HEADER + "".join(rows))
    return toy.folder / f"{split}.csv"


def test_a_table_with_no_durations_is_the_same_data_as_its_json(toy):
    configs = [toy.config(), toy.config({"data.val": as_table(toy, "val")})]
    assert len({load_splits(config.data).fingerprint for config in configs}) == 1
    facts = dvcray.inspect(toy.folder / "val.csv", features=toy.table)
    assert (facts["videos_with_features"], facts["unlabelled_videos_in_table"]) == (5, 12)
    assert facts["hours"] == dvcray.inspect(toy.folder / "val.json")["hours"]


@pytest.mark.parametrize(
    ("scale", "cause"), [(1000, "milliseconds"), (25, "frames"), (1 / 86_400, "fractions of a day")]
)
@pytest.mark.parametrize("split", ["train", "val"])
def test_times_in_another_unit_are_refused(toy, split, scale, cause):
    with pytest.raises(InputError, match=f"{split}.csv: most events end .*{cause}"):
        load_splits(toy.config({f"data.{split}": as_table(toy, split, scale)}).data)


@pytest.mark.parametrize(
    "sentence",
    [
        "el niño añade aceite a la sartén.",
        "ein mann schneidet große zwiebeln.",
        "un homme coupe des légumes dans la cuisine.",
        "мужчина режет лук.",
        "男人在切洋葱。",
        "ผู้ชายหั่นหัวหอม.",
        "आदमी प्याज़ काटता है.",
    ],
)
def test_other_languages_keep_their_letters_and_are_not_taken_for_english(sentence):
    sentence = unicodedata.normalize("NFC", sentence)
    vocabulary = Vocabulary.from_sentences([unicodedata.normalize("NFD", sentence)])
    assert vocabulary.decode(vocabulary.encode(sentence)) == sentence
    assert not is_english([sentence])


def test_real_captions_are_english(shared_data):
    for name in ("youcook2/val.json", "charades-sta/val.json", "untrimmed/captions.json"):
        assert is_english(
            [e.sentence for own in events_in(shared_data / name).values() for e in own]
        )


def test_checkpoints_of_another_language_are_chosen_by_timing(toy):
    from tests.local import load_inputs

    labels = toy.labels("train")
    for video in labels.values():
        video["sentences"] = ["der Hund läuft schnell"] * len(video["sentences"])
    toy.relabel("train", labels)
    config = toy.config()
    assert load_inputs(config).config.selection == ["f1"]


@pytest.mark.parametrize(
    "text",
    [
        "video,start,end\na,1.5,4\n",
        "File;Start (s);Duration\na.mp4;1,5;2,5\nTotal;;2,5\n",
        HEADER + "a,1.5,4,\n",
    ],
)
def test_a_table_of_spans_alone_serves_only_where_no_sentence_is_needed(tmp_path, text):
    (file := tmp_path / "spans.csv").write_text(text)
    assert read_annotations(file, needs_sentences=False)["a"].events == (Event(1.5, 4, ""),)
    with pytest.raises(InputError, match="sentence"):
        read_annotations(file)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("spans.json", '{"a": {"timestamps": [[1.5, 4]]}}'),
        ("spans.json", '[{"video": "a", "timestamps": [[1.5, 4]]}]'),
        ("spans.json", '[{"video": "a", "segment": [1.5, 4]}]'),
        ("spans.jsonl", '{"video": "a", "start": 1.5, "end": 4}'),
    ],
)
def test_json_of_spans_alone_serves_only_where_no_sentence_is_needed(tmp_path, name, text):
    (file := tmp_path / name).write_text(text)
    assert read_annotations(file, needs_sentences=False)["a"].events == (Event(1.5, 4, ""),)
    with pytest.raises(InputError, match="sentence"):
        read_annotations(file)


def test_a_folder_may_hold_spans_alone(tmp_path):
    (tmp_path / "a.csv").write_text("video,start,end\na,1.5,4\n")
    assert read_annotations(tmp_path, needs_sentences=False)["a"].events == (Event(1.5, 4, ""),)


def test_a_playlist_whose_entries_are_no_list_is_refused(tmp_path):
    (file := tmp_path / "a.json").write_text('{"id": "a", "_type": "playlist", "entries": 5}')
    with pytest.raises(InputError, match="'entries' must be a list of videos, not 5"):
        read_annotations(file)


def test_a_decimal_comma_in_a_table_of_spans_is_not_taken_for_a_column(tmp_path):
    (file := tmp_path / "spans.csv").write_text("video,start,end\na,1,5,7\n")
    with pytest.raises(InputError, match="line 2 has more cells than the header"):
        read_annotations(file, needs_sentences=False)
