"""Videos of every length decode to their end, wherever the last sample falls."""

from fractions import Fraction

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dvcray.features.spec import StreamSpec
from dvcray.pipeline.decoding import DecodeFrames, raw_video
from dvcray.pipeline.stage import results_of
from dvcray.storage.location import Location
from dvcray.video.decoder import DEADLINE_SECONDS
from tests.video.numbered import stripes, write_pictures
from tests.video.playing import (
    FRAMING,
    INPUTS,
    decode,
    ffmpeg,
    ffmpeg_frames,
    needs_ffmpeg,
    numbers_on,
)

FORMS = [
    (".mp4", "libx264"),
    (".mov", "mpeg4"),
    (".mkv", "libx264"),
    (".webm", "libvpx"),
    (".flv", "libx264"),
    (".avi", "mpeg4"),
    (".wmv", "wmv2"),
    (".ts", "libx264"),
    (".m2ts", "mpeg2video"),
]
RATES = [Fraction(24000, 1001), 24, 25, Fraction(30000, 1001), 30, 50, 60, 10, 15]


@pytest.mark.parametrize(("name", "rows"), [("last_frame.mp4", 13), ("last_frame_ts.ts", 3)])
def test_a_sample_may_fall_on_the_last_frame(decoder, name, rows):
    assert len(decode(decoder, INPUTS / name, fps=1)[1]) == rows


@needs_ffmpeg
@settings(max_examples=20)
@given(
    form=st.sampled_from(FORMS),
    rate=st.sampled_from(RATES),
    fps=st.sampled_from([1, 2, 5]),
    num_samples=st.integers(2, 4),
    spare_frames=st.sampled_from([0, 1, 2]),
)
def test_samples_are_the_frames_that_ffmpeg_shows(
    decoder, tmp_path_factory, form, rate, fps, num_samples, spare_frames
):
    """With no spare frames, the last sample falls on the last frame."""
    suffix, codec = form
    length = int(Fraction(2 * num_samples - 1, 2 * fps) * rate) + 1 + spare_frames
    file = tmp_path_factory.mktemp("clip") / f"a{suffix}"
    write_pictures(file, [stripes(number, (96, 32)) for number in range(length)], rate, codec)
    duration, frames = decode(decoder, file, fps)
    assert duration == pytest.approx(length / rate, abs=0.002)
    assert numbers_on(frames) == numbers_on(ffmpeg_frames(file, fps))


@needs_ffmpeg
def test_ogg_decodes_though_it_states_no_rate(decoder, tmp_path):
    clip = write_pictures(tmp_path / "a.mp4", [stripes(number) for number in range(26)])
    ffmpeg("-i", clip, tmp_path / "a.ogv")
    assert numbers_on(decode(decoder, tmp_path / "a.ogv", fps=1)[1]) == [5, 15, 25]


def write_sixty_lengths(folder, shortest):
    """Cuts one 720p clip of 25 frames a second after each of sixty consecutive packets."""
    whole = folder / "whole.mp4"
    with av.open(str(whole), "w") as container:
        options = {"preset": "ultrafast"}
        stream = container.add_stream("libx264", 25, options, width=1280, height=720)
        for number in range(shortest + 59):
            picture = av.VideoFrame.from_ndarray(stripes(number, (96, 2)), "rgb24")
            container.mux(
                stream.encode(picture.reformat(1280, 720, "yuv420p", interpolation="POINT"))
            )
        container.mux(stream.encode())
    files = {length: folder / f"{length}.ts" for length in range(shortest, shortest + 60)}
    for length, file in files.items():
        with av.open(str(whole)) as source, av.open(str(file), "w") as cut:
            stream = cut.add_stream_from_template(source.streams.video[0])
            for _, packet in zip(range(length), source.demux(), strict=False):
                packet.stream = stream
                cut.mux(packet)
    return files


def test_sixty_consecutive_lengths_of_720p_go_through_extracts_decoding(tmp_path):
    """They are transport streams, which take the path of long videos however short they are."""
    files = write_sixty_lengths(tmp_path, shortest=13)
    videos = [raw_video(str(length), Location.of(file)) for length, file in files.items()]
    decode, found = (
        DecodeFrames(StreamSpec("a", 1, 1.0), FRAMING, DEADLINE_SECONDS),
        {n: [] for n in files},
    )
    for length, value in results_of(decode(videos)):
        if isinstance(value, tuple):
            found[int(length)].append(value[1])
    for length, frames in found.items():
        assert numbers_on(frames) == list(range(12, length, 25))
