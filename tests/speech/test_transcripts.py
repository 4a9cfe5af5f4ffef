import json
import os
from pathlib import Path

import numpy as np
import pytest

import dvcray
from dvcray import Event, InputError
from dvcray.features.record import VideoFeatures
from dvcray.features.spec import FeatureSpec
from dvcray.features.table import FeatureTable
from dvcray.features.table_writer import TableWriter
from dvcray.speech.embedder import SentenceEmbedder
from dvcray.speech.sentences import sentences_of
from dvcray.speech.transcripts import read_newest, read_transcript
from dvcray.storage.location import Location
from dvcray.text.encoder import TextEncoder
from tests.release.surface import printed_json

INPUTS = Path(__file__).parent / "inputs"
CUES = [(1.0, 3.0, "Chop the onion"), (3.0, 4.0, "finely."), (9.0, 10.5, "Fry it à point.")]
SENTENCES = [Event(1, 4, "Chop the onion finely."), Event(9, 10.5, "Fry it à point.")]
SRT = "".join(
    f"{n}\n00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n\n"
    for n, (start, end, text) in enumerate(CUES, 1)
)
FORMS = {
    "a.srt": "\ufeff" + SRT.replace("\n", "\r\n"),
    "a.vtt": f"WEBVTT\n\n{SRT}00:00:11.000 --> 00:00:15.000\n[Music]\n",
    "whisper.json": {"segments": [{"start": a, "end": b, "text": f" {t}"} for a, b, t in CUES]},
    "transformers.json": {"chunks": [{"timestamp": [a, b], "text": t} for a, b, t in CUES]},
    "cpp.json": {
        "transcription": [
            {"offsets": {"from": 1000 * a, "to": 1000 * b}, "text": t} for a, b, t in CUES
        ]
    },
}


def save(file, content):
    file.parent.mkdir(exist_ok=True)
    file.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return Location.of(file)


@pytest.mark.parametrize("name", FORMS)
def test_each_format_gives_the_same_sentences(tmp_path, name):
    assert read_transcript(save(tmp_path / name, FORMS[name])) == SENTENCES


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        ([(0, 4, "Stir it. Taste it")], [(0, "Stir it."), (2, "Taste it")]),
        ([(0, 4, "Ask Dr. Lee for 2.5 oz. of salt.")], [(0, "Ask Dr. Lee for 2.5 oz. of salt.")]),
        ([(0, 4, "切ります。炒めます。")], [(0, "切ります。"), (2, "炒めます。")]),
        ([(5, 6, "later"), (0, 1, "now")], [(0, "now"), (5, "later")]),
        ([(0, 4, "a b"), (4, 8, "c d"), (8, 12, "e f")], [(0, "a b c d"), (8, "e f")]),
        ([(0, 1, "♪ ♪"), (1, 2, "(laughs)"), (2, 3, ""), (3, 4, ">> Hi [Applause]")], [(3, "Hi")]),
    ],
)
def test_cues_become_sentences(cues, expected):
    found = sentences_of(Event(*cue) for cue in cues)
    assert [(round(each.start_seconds), each.sentence) for each in found] == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"text": "no times"}, "not Whisper's JSON"),
        ({"segments": [{"start": "0:01", "end": 2, "text": "a"}]}, "segment 1 needs a start"),
        ({"segments": [{"start": float("nan"), "end": 2, "text": "a"}]}, "segment 1 needs"),
        ({"segments": [{"start": 3, "end": 2, "text": "a"}]}, "times go forwards"),
        ({"segments": [7]}, "segment 1 needs"),
    ],
)
def test_a_bad_transcript_is_explained(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        read_transcript(save(tmp_path / "a.json", content))


def test_transcripts_alone_make_a_table(tmp_path, encoder):
    for name, content in {
        "a.en.srt": SRT,
        "a.en.json": FORMS["whisper.json"],
        "a.info.json": {"title": "Rice"},
        "b.wav.json": FORMS["cpp.json"],
        "mute.vtt": "WEBVTT\n",
        "lost.vtt": "WEBVTT\n",
        "torn.srt": "1\n00:00:01 -> 00:00:02\nhi\n",
    }.items():
        save(tmp_path / "said" / name, content)
    video = {"duration": 30, "timestamps": [[0, 1]], "sentences": ["a"]}
    labels = save(tmp_path / "labels.json", {"v_a": video, "v_mute": video})
    arguments = "import-transcripts", tmp_path / "said", "--out", tmp_path / "table"
    arguments += "--annotations", labels, "--max-failed", 2
    printed = printed_json(*map(str, arguments), "--text-encoder", str(encoder))
    assert printed["written"] == 3
    lost, torn = (each["reason"] for each in printed["failed"])
    assert "duration is unknown" in lost
    assert "line 2" in torn
    table = FeatureTable.open(tmp_path / "table")
    assert table.durations == {"a": 30, "b": 10.5, "mute": 30}
    first, mute = table.read(["a", "mute"])
    assert first.speech.texts == tuple(each.sentence for each in SENTENCES)
    expected = TextEncoder(str(encoder), "").embed(first.speech.texts)
    np.testing.assert_allclose(first.speech.features, expected, atol=2e-3)
    assert mute.is_blank
    assert printed_json(*map(str, arguments))["skipped"] == 3

    save(tmp_path / "said" / "a.fr.srt", SRT)
    with pytest.raises(InputError, match="both for the video 'a'"):
        dvcray.import_transcripts(tmp_path / "said", tmp_path / "table")


def test_a_corrected_transcript_keeps_what_was_measured_of_its_sound(tmp_path, encoder):
    embedder = SentenceEmbedder(str(encoder), None)
    with TableWriter(Location.of(tmp_path / "table")) as writer:
        writer.use_spec(FeatureSpec((embedder.spec,)))
        writer.add(VideoFeatures("pod", 60.0, "pod.mp3", {"speech": embedder.stream_of([])}))
    dvcray.import_transcripts(str(save(tmp_path / "pod.srt", SRT)), tmp_path / "table")
    [row] = FeatureTable.open(tmp_path / "table").read(["pod"])
    assert (row.duration_seconds, row.source, len(row.speech)) == (60, "pod.mp3", 2)
    assert not row.has_pixels


def test_transcripts_join_the_videos_of_a_table(toy, tmp_path, encoder, caplog):
    before = FeatureTable.open(toy.table)
    [old] = before.read(["val0"])
    save(tmp_path / "said" / "v_val0.srt", SRT)
    save(tmp_path / "said" / "other.srt", SRT)
    dvcray.import_transcripts(tmp_path / "said", toy.table, text_encoder=encoder)
    assert "1 videos, such as 'other', will have speech alone" in caplog.text
    [new] = FeatureTable.open(toy.table).read(["val0"])
    assert (new.duration_seconds, new.source) == (old.duration_seconds, old.source)
    np.testing.assert_array_equal(new.first_stream.features, old.first_stream.features)
    assert len(new.speech) == 2
    assert dvcray.import_features(toy.folder / "arrays", toy.table, fps=1).skipped == 17
    assert dvcray.inspect(toy.table)["videos_without"] == {"features": 1, "speech": 16}


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "tyre.vtt": [
            (0.5, 1.7, "Pump up the tyre."),
            (3, 3.9, "Oil the chain."),
            (6, 7.2, "Now check both brakes."),
        ],
        "diarized.srt": [
            (1, 5, "Sand the shelf until it is smooth."),
            (6, 8, "Then paint it green."),
        ],
        "meeting.vtt": [
            (1, 6, "We open the budget and look at the figures for March."),
            (2, 2.5, "Right."),
        ],
        "kite.sbv": [(0.5, 3, "Unroll the kite."), (3.4, 7.25, "Tie the line to the bridle.")],
    }.items(),
)
def test_transcripts_as_other_programs_write_them(name, expected):
    assert read_transcript(Location.of(INPUTS / name)) == [Event(*each) for each in expected]


def said(tmp_path, *cues):
    """Each cue lasts until the next."""
    blocks = (f"00:0{n}.000 --> 00:0{n + 1}.000\n{cue}\n" for n, cue in enumerate(cues))
    return [e.sentence for e in read_transcript(save(tmp_path / "a.vtt", "\n".join(blocks)))]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("[SPEAKER_00]: ", "[SPEAKER_01]: "),
        ("[SPEAKER_00] ", "[SPEAKER_01] "),
        ("SPEAKER_00: ", "SPEAKER_01: "),
        ("Speaker A: ", "Speaker B: "),
        ("(speaker 0) ", "(speaker 1) "),
        ("<v.loud Ann Lee>", "<v Bo>"),
        ("<v Ann>Ann: ", "<v Bo>Bo: "),
        ("Ann Lee (she/her): ", "bo's iPhone: "),
        ("Dr. Ann Lee: ", "Bo: "),
        (">> ANN: ", ">> BO: "),
    ],
)
def test_each_speakers_sentences_stay_whole_and_lose_their_labels(tmp_path, first, second):
    cues = f"{first}We open", f"{first}the budget", f"{second}Right, and", f"{second}the plan."
    assert said(tmp_path, *cues) == ["We open the budget", "Right, and the plan."]


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["- Is it\n- Yes.", "Good."], ["Is it", "Yes.", "Good."]),
        (["<v Ann>Is it</v> <v Bo>Yes</v>", "it is."], ["Is it", "Yes it is."]),
        (["ANN: Sand it", "well.", "BO: No."], ["Sand it well.", "No."]),
        (["Pump", "Pump up", "Pump up the tyre.", "Oil it."], ["Pump up the tyre.", "Oil it."]),
        (["Ask Prof.", "Lee for 2 tbsp.", "of oil."], ["Ask Prof. Lee for 2 tbsp. of oil."]),
        (['She said "stop."', "then she left."], ['She said "stop."', "then she left."]),
    ],
)
def test_turns_and_sentences_need_not_end_with_cues(tmp_path, cues, expected):
    assert said(tmp_path, *cues) == expected


@pytest.mark.parametrize(
    "cues",
    [
        ["Step 1: Chop.", "Step 2: Fry."],
        ["Remember: it is hot.", "Stir it.", "WARNING: it spits."],
        ["You need this: salt.", "Meet at 10:30."],
        ["Stop.", "Stop.", "Stop. Now."],
        ["-5 is cold."],
    ],
)
def test_what_only_looks_like_a_label_or_a_repeat_stays(tmp_path, cues):
    assert " ".join(said(tmp_path, *cues)) == " ".join(cues)


@pytest.mark.parametrize("speakers", [("A", "B", "A"), (0, 1, 0), (None,) * 3])
def test_an_interjection_does_not_break_a_sentence(tmp_path, speakers):
    cues = (1, 4, "We look at"), (2, 2.5, "Right."), (4, 6, "the figures.")
    rows = [
        {"start": start, "end": end, "text": text, "speaker": speaker}
        for (start, end, text), speaker in zip(cues, speakers, strict=True)
    ]
    expected = [Event(1, 6, "We look at the figures."), Event(2, 2.5, "Right.")]
    assert read_transcript(save(tmp_path / "a.json", rows)) == expected


def speech_in(table):
    [row] = FeatureTable.open(table).read(["talk"])
    return row.speech.texts[-1]


def test_of_formats_that_differ_the_newest_is_read(tmp_path, encoder, caplog):
    folder, table = tmp_path / "said", tmp_path / "table"
    for name in ("talk.vtt", "talk.srt"):
        os.utime(save(folder / name, SRT).path, (0, 0))
    dvcray.import_transcripts(folder, table, text_encoder=encoder)
    assert "differ" not in caplog.text
    save(folder / "talk.srt", SRT.replace("Fry", "Boil"))
    assert dvcray.import_transcripts(folder, table).written == 1
    assert speech_in(table) == "Boil it à point."
    assert "reading talk.srt, which is the newer" in caplog.text
    twins = Location.of(folder / "talk.vtt"), save(folder / "talk.srt", "1\n0:01 -> 0:02\nhi")
    with pytest.raises(InputError, match=r"talk.srt: line 2"):
        read_newest(twins)


@pytest.mark.parametrize("has_sound", [False, True])
def test_a_namesake_does_not_replace_a_transcript(tmp_path, encoder, caplog, has_sound):
    table, first, second = (tmp_path / n for n in ("table", "day 1/talk.srt", "day2/talk.srt"))
    if has_sound:
        embedder = SentenceEmbedder(str(encoder), None)
        with TableWriter(Location.of(table)) as writer:
            writer.use_spec(FeatureSpec((embedder.spec,)))
            writer.add(VideoFeatures("talk", 60.0, "talk.mp3", {"speech": embedder.stream_of([])}))
    dvcray.import_transcripts(str(save(first, SRT)), table, text_encoder=encoder)
    save(second, SRT.replace("Fry", "Bake"))
    with pytest.raises(InputError, match=r"day 1/talk.srt and .*day2/talk.srt are both for"):
        dvcray.import_transcripts(second, table)
    dvcray.import_transcripts(str(save(first, SRT.replace("Fry", "Boil"))), table)
    moved = first.parent.rename(tmp_path / "moved")
    dvcray.import_transcripts(moved, table)
    assert speech_in(table) == "Boil it à point."
    assert "replaces" not in caplog.text
    (moved / "talk.srt").unlink()
    dvcray.import_transcripts(second, table)
    assert speech_in(table) == "Bake it à point."
    assert "moved/talk.srt, which is gone" in caplog.text


def test_namesakes_that_are_imported_together_are_two_videos(tmp_path, encoder):
    folder, table = tmp_path / "said", tmp_path / "table"
    folder.mkdir()
    dvcray.import_transcripts(str(save(folder / "day1/talk.srt", SRT)), table, text_encoder=encoder)
    save(folder / "day2/talk.srt", SRT.replace("Fry", "Bake"))
    assert dvcray.import_transcripts(folder, table).written == 1
    save(folder / "day2/talk.srt", SRT.replace("Fry", "Boil"))
    assert dvcray.import_transcripts(folder / "day2", table).written == 1
    rows = FeatureTable.open(table).read(FeatureTable.open(table).durations)
    said = {row.id: row.speech.texts[-1] for row in rows}
    assert said == {"talk": "Fry it à point.", "day2/talk": "Boil it à point."}


def test_a_transcript_finds_its_video_among_namesakes_by_its_folder(tmp_path, encoder):
    embedder, table = SentenceEmbedder(str(encoder), None), tmp_path / "table"
    with TableWriter(Location.of(table)) as writer:
        writer.use_spec(FeatureSpec((embedder.spec,)))
        for key, source in {
            "talk": "/pods/day1/talk.mp3",
            "day2/talk": "/pods/day2/talk.mp3",
        }.items():
            writer.add(VideoFeatures(key, 60.0, source, {"speech": embedder.stream_of([])}))
    dvcray.import_transcripts(str(save(tmp_path / "day2/talk.srt", SRT)), table)
    rows = FeatureTable.open(table).read(["talk", "day2/talk"])
    assert [len(row.speech) for row in rows] == [0, 2]
