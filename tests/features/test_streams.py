import multiprocessing
import os
import signal
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dvcray.errors import InputError
from dvcray.features import table_writer
from dvcray.features.damage import check_parts
from dvcray.features.manifest import Manifest
from dvcray.features.record import Stream, VideoFeatures, nearest_rows
from dvcray.features.spec import FeatureSpec, StreamSpec
from dvcray.features.table import FeatureTable
from dvcray.features.table_writer import TableWriter
from dvcray.models.sgr.snippets import Grid
from dvcray.models.windows import crop
from dvcray.storage.location import Location
from tests.features.made import SPEC, assert_same, video, write

SPEECH = StreamSpec("speech", 2, is_speech=True, is_optional=True)


def speech(*sentences):
    """From (start, end, text). The nth sentence's vector is all n."""
    starts, ends, texts = zip(*sentences, strict=True)
    vectors = np.arange(1, len(texts) + 1, dtype=np.float16).repeat(2).reshape(-1, 2)
    return Stream(vectors, np.float32(starts), np.float32(ends), texts)


def rows_at(times):
    return Stream(np.arange(1, len(times) + 1, dtype=np.float16)[:, None], np.float32(times))


def add_speech(folder, ids):
    with TableWriter(Location.of(folder)) as writer:
        writer.use_spec(FeatureSpec((SPEECH,)))
        for key in ids:
            writer.add(VideoFeatures(key, 2.0, f"{key}.vtt", {"speech": speech((1, 2, key))}), "t")


def test_sparse_speech_lands_at_its_times():
    said = speech((80, 82, "Now add the salt to it."), (82.5, 83, "Stir."), (95, 96, "Done, yes."))
    rows = VideoFeatures("a", 100.0, "", {"speech": said}, has_masks=True).resampled(100)
    assert rows.shape == (100, FeatureSpec((SPEECH,)).width)
    vectors, _, mask, starts, pace = rows.T
    assert {int(n): vectors[n] for n in np.flatnonzero(vectors)} == {80: 1, 81: 1, 82: 2, 95: 3}
    assert np.flatnonzero(mask).tolist() == np.flatnonzero(pace).tolist() == [80, 81, 82, 95]
    assert np.flatnonzero(starts).tolist() == [80, 82, 95]


def test_a_subtitle_that_stays_through_a_silence_does_not_fill_it():
    rows = VideoFeatures("a", 60.0, "", {"speech": speech((10, 50, "Stir it."))}).resampled(60)
    assert np.flatnonzero(rows[:, 0]).tolist() == [10, 11]


@pytest.mark.parametrize("times", [[10.5, 11.5, 12.5], [0.5, 1.5, 2.5, 3.5, 90.5, 99.5]])
def test_rows_with_gaps_land_at_their_times_for_pdvc_and_sgr(times):
    sparse = VideoFeatures("a", 100.0, "", {"features": rows_at(times)})
    expected = np.zeros(100)
    expected[np.int64(times)] = np.arange(1, len(times) + 1)
    np.testing.assert_array_equal(sparse.resampled(100)[:, 0], expected)
    grid = Grid(11, 100.0)
    snippets = sparse.aligned(grid.edges_seconds, grid.pool)[:, 0]
    assert set(np.flatnonzero(snippets)) == {round(time / 10) for time in times}


@given(
    st.integers(1, 5000),
    st.sampled_from([0.39, 15 / 16, 1, 2, 29.97]),
    st.floats(0, 1),
    st.floats(0, 1),
    st.integers(1, 200),
)
def test_even_rows_are_resampled_by_index_as_pdvc_does(num_rows, fps, phase, spare, num_frames):
    stream = rows_at(((np.arange(num_rows) + phase) / fps).round(3))
    even = VideoFeatures("a", (num_rows + spare) / fps, "", {"features": stream})
    expected = stream.features[nearest_rows(num_rows, num_frames)]
    np.testing.assert_array_equal(even.resampled(num_frames), expected)


def test_even_rows_that_end_early_are_stretched_unless_there_is_a_mask():
    early = VideoFeatures("a", 100.0, "", {"features": rows_at(np.arange(85) + 0.5)})
    assert early.resampled(100)[-1].tolist() == [85]
    assert replace(early, has_masks=True).resampled(100)[84:86].tolist() == [[85, 1], [0, 0]]


def test_a_window_keeps_the_speech_in_it_and_no_other():
    said = speech((5, 6, "Early."), (19, 22, "Across the window's edge."), (50, 51, "Late."))
    whole = VideoFeatures("a", 100.0, "", {"speech": said})
    inside = crop(whole, (20, 40)).speech
    assert (inside.texts, inside.times_seconds, inside.ends_seconds) == (said.texts[1:2], [-1], [2])
    assert not len(crop(whole, (60, 80)).speech)


def test_a_table_gains_a_stream_that_some_videos_lack(tmp_path):
    write(tmp_path, map(video, "abc"))
    before = FeatureTable.open(tmp_path)
    add_speech(tmp_path, "bd")
    table = FeatureTable.open(tmp_path)
    assert table.spec.names == ["rgb", "sound", "speech"]
    assert [each.speech.texts for each in table.read("abd")] == [(), ("b",), ("d",)]
    assert (table.ids_without("speech"), table.ids_without("rgb")) == (["a", "c"], ["d"])
    assert table.fingerprint("ac") == before.fingerprint("ac")
    masks = [each.resampled(4)[:, -5:-2].any(0).tolist() for each in table.read("abd")]
    assert masks == [[True, True, False], [True, True, True], [False, False, True]]
    assert pq.read_table(tmp_path).sort_by("id")["speech_texts"].to_pylist() == [
        [],
        ["b"],
        [],
        ["d"],
    ]

    old = table.as_in(SPEC)
    assert list(old.durations) == ["a", "b", "c"]
    for found in old.subset("abc").read("abc"):
        assert_same(found, video(found.id))
        np.testing.assert_array_equal(found.resampled(5), video(found.id).resampled(5))

    write(tmp_path, [video("b", seed=1), video("d", seconds=9)])
    second, fourth = FeatureTable.open(tmp_path).read("bd")
    assert_same(second.as_in(SPEC), video("b", seed=1))
    assert (second.speech.texts, fourth.speech.texts) == (("b",), ("d",))
    assert (fourth.duration_seconds, fourth.source) == (9, "/videos/d.mp4")


def test_a_stream_of_another_kind_under_a_known_name_is_refused(tmp_path):
    write(tmp_path, [video("a")])
    with TableWriter(Location.of(tmp_path)) as writer:
        with pytest.raises(InputError, match="its width is 6, not 7"):
            writer.use_spec(FeatureSpec((replace(SPEC.streams[0], width=7), SPEC.streams[1])))
        with pytest.raises(InputError, match="cannot name a stream"):
            writer.use_spec(FeatureSpec((StreamSpec("rgb_times", 7),)))


def add_speech_until_killed(folder, num_writes):
    """Dies just after it has written that many parts and manifests."""
    table_writer.COMMIT_SECONDS = table_writer._WORK_PER_COMMIT = 0
    left = iter(range(num_writes - 1))
    for name in ("_write_part", "_write_manifest"):

        def counted(self, write=getattr(TableWriter, name)):  # noqa: B008
            write(self)
            if next(left, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)

        setattr(TableWriter, name, counted)
    add_speech(folder, "abc")


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("num_writes", range(1, 9))
def test_a_job_killed_while_it_adds_a_stream_leaves_the_table_whole(tmp_path, num_writes):
    write(tmp_path, map(video, "abcd"))
    job = multiprocessing.get_context("fork").Process(
        target=add_speech_until_killed, args=(tmp_path, num_writes)
    )
    job.start()
    job.join()
    assert job.exitcode == -signal.SIGKILL
    for _ in range(2):
        assert not check_parts(Location.of(tmp_path), Manifest.read(Location.of(tmp_path)))[1]
        for found in FeatureTable.open(tmp_path).read("abcd"):
            assert_same(found.as_in(SPEC), video(found.id))
            assert found.speech is None or found.speech.texts in ((), (found.id,))
        add_speech(tmp_path, "abc")
    assert FeatureTable.open(tmp_path).ids_without("speech") == ["d"]
    assert pq.read_table(tmp_path).num_rows == 4
