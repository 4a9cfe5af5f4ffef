"""Clocks that reset, jump ahead or wrap around."""

import av
import numpy as np
import pytest

from tests.video.numbered import steady, stripes, write_numbered, write_pictures
from tests.video.playing import INPUTS, decode, ffmpeg, ffmpeg_frames, needs_ffmpeg, numbers_on

WRAP_SECONDS = 2**33 / 90_000
UNBROKEN = [2, 7, 12, 17, 22, 27, 32, 37, 42, 47, 52, 57]
"""What six seconds of ten frames each show, at two samples a second."""


def joined(file, parts):
    header_bytes = 13 if file.suffix == ".flv" else 0  # A stream that reconnects has only one.
    first, *others = (part.read_bytes() for part in parts)
    file.write_bytes(first + b"".join(other[header_bytes:] for other in others))
    return file


def recordings(folder, suffix, starts_seconds, codec="libx264"):
    """Six seconds in all, numbered straight through, with each part on a clock of its own."""
    times = steady(6 / len(starts_seconds))
    parts = [
        write_numbered(folder / f"{n}{suffix}", times + start, codec=codec, first=n * len(times))
        for n, start in enumerate(starts_seconds)
    ]
    return joined(folder / f"joined{suffix}", parts)


def test_two_joined_recordings_play_one_after_the_other(decoder):
    duration, frames = decode(decoder, INPUTS / "clock_reset.ts", fps=1)
    assert duration == pytest.approx(12)
    assert frames.mean(axis=(1, 2)).argmax(axis=1).tolist() == [0] * 6 + [2] * 6


@pytest.mark.parametrize(
    "starts_seconds",
    [
        (1, 1),
        (1, 1, 1),
        (1, 3.5),
        (5000, 1),
        (1, 15),
        (1, 90_000),
        (100, 7000, 50),
        (WRAP_SECONDS - 1.5, WRAP_SECONDS + 1.5),
        (WRAP_SECONDS - 100, 20),
    ],
    ids=str,
)
def test_a_transport_streams_jumps_are_closed(decoder, tmp_path, starts_seconds):
    duration, frames = decode(decoder, recordings(tmp_path, ".ts", starts_seconds), fps=2)
    assert duration == pytest.approx(6, abs=0.002)
    assert numbers_on(frames) == UNBROKEN


@needs_ffmpeg
@pytest.mark.parametrize(("suffix", "codec"), [(".ts", "libx264"), (".mpg", "mpeg2video")])
@pytest.mark.parametrize("second_start", [1, 13.5, 14.5])
def test_ffmpeg_closes_the_same_jumps(decoder, tmp_path, suffix, codec, second_start):
    parts = [tmp_path / f"{n}{suffix}" for n in range(2)]
    for part, first, start in zip(parts, (0, 75), (1, second_start), strict=True):
        clip = write_pictures(tmp_path / "a.mp4", [stripes(first + n) for n in range(75)], 25)
        ffmpeg("-i", clip, "-c:v", codec, "-output_ts_offset", start, part)
    file = joined(tmp_path / f"a{suffix}", parts)
    assert numbers_on(decode(decoder, file, fps=2)[1]) == numbers_on(ffmpeg_frames(file, fps=2))


@pytest.mark.parametrize(
    ("suffix", "codec"), [(".mkv", "libx264"), (".webm", "libvpx"), (".flv", "libx264")]
)
def test_a_reset_loses_nothing_in_other_containers(decoder, tmp_path, suffix, codec):
    duration, frames = decode(decoder, recordings(tmp_path, suffix, (0, 0), codec), fps=2)
    assert duration == pytest.approx(6, abs=0.11)
    assert numbers_on(frames) == UNBROKEN


@pytest.mark.parametrize(
    ("name", "gap"), [("a.ts", 8), ("a.mp4", 40), ("a.mkv", 40), ("a.flv", 40)]
)
def test_a_true_gap_holds_its_frame(decoder, tmp_path, name, gap):
    file = write_numbered(tmp_path / name, np.append(steady(2), steady(2) + 2 + gap))
    assert numbers_on(decode(decoder, file, fps=1)[1]) == [5, 15, *[19] * gap, 25, 35]


def test_a_jump_may_fall_among_reordered_frames(decoder, tmp_path):
    """With B-frames, the times of showing jump some packets before those of decoding do."""
    file = write_numbered(tmp_path / "a.ts", np.append(steady(3), steady(3) + 100) + 1)
    duration, frames = decode(decoder, file, fps=10)
    assert duration == pytest.approx(6, abs=0.002)
    assert numbers_on(frames) == list(range(60))


@needs_ffmpeg
def test_joined_recordings_may_number_their_streams_differently(decoder, tmp_path):
    parts = [tmp_path / f"{n}.ts" for n in range(2)]
    for n, part in enumerate(parts):
        clip = write_pictures(tmp_path / "a.mp4", [stripes(30 * n + i) for i in range(30)])
        ffmpeg("-i", clip, "-c", "copy", "-mpegts_start_pid", 300 + 100 * n, part)
    _, frames = decode(decoder, joined(tmp_path / "a.ts", parts), fps=2)
    # FFmpeg's demuxer drops the one packet that is unfinished when the numbers change.
    np.testing.assert_allclose(numbers_on(frames), UNBROKEN, atol=1)


def with_sound(video, seconds):
    file = video.with_stem(f"{video.stem}-sound")
    ffmpeg(
        *("-dts_delta_threshold", 100, "-i", video, "-f", "lavfi", "-i", f"sine=d={seconds}"),
        *("-c:v", "copy", "-c:a", "mp2", file),
    )
    return file


@needs_ffmpeg
def test_a_long_gap_is_true_if_the_sound_goes_on(decoder, tmp_path):
    video = write_numbered(tmp_path / "a.ts", np.append(steady(2), steady(2) + 22) + 1)
    _, frames = decode(decoder, with_sound(video, 24), fps=2)
    assert numbers_on(frames) == [2, 7, 12, 17, *[19] * 40, 22, 27, 32, 37]


@needs_ffmpeg
@pytest.mark.parametrize(("sound_seconds", "held"), [(3, 0), (5, 4)])
def test_the_next_recording_waits_for_the_sound_of_the_last(decoder, tmp_path, sound_seconds, held):
    videos = [write_numbered(tmp_path / f"{n}.ts", steady(3) + 1, first=n) for n in (0, 30)]
    file = joined(
        tmp_path / "a.ts", [with_sound(videos[0], sound_seconds), with_sound(videos[1], 3)]
    )
    assert numbers_on(decode(decoder, file, fps=2)[1]) == UNBROKEN[:6] + [29] * held + UNBROKEN[6:]


def test_a_clock_may_reset_between_keyframes(decoder, tmp_path):
    whole, file = write_numbered(tmp_path / "a.ts", steady(6) + 50), tmp_path / "joined.ts"
    parts = [tmp_path / "before.ts", tmp_path / "after.ts"]
    for part, indices, shift in zip(parts, (range(25), range(25, 60)), (0, 40), strict=True):
        with av.open(str(whole)) as source, av.open(str(part), "w") as cut:
            stream = cut.add_stream_from_template(source.streams.video[0])
            for index, packet in enumerate(source.demux()):
                if index in indices:
                    packet.pts, packet.dts = (t - shift * 90_000 for t in (packet.pts, packet.dts))
                    packet.stream = stream
                    cut.mux(packet)
    assert numbers_on(decode(decoder, joined(file, parts), fps=2)[1]) == UNBROKEN
