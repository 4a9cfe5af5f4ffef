import numpy as np
import pytest

from dvcray.features.result import UnusableFile
from dvcray.storage.location import Location
from dvcray.video.audio import RATE, WINDOW_SECONDS, sound_of
from dvcray.video.decoder import Decoder
from tests.speech.narration import NOISE, ffmpeg, write_tracks, write_video

BEEP = "aevalsrc='0.5*sin(2*PI*440*t)*between(t,1,2)'"


@pytest.fixture(scope="module")
def listener():
    return Decoder()


def loud_seconds(listener, file):
    *windows, duration = listener.sound(Location.of(file))
    times = [
        each.start_seconds + np.flatnonzero(abs(each.samples) > 0.03) / RATE for each in windows
    ]
    return np.concatenate([[], *times]), duration


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", "-c:a aac -ac 2 -ar 44100"),
        ("a.mkv", "-c:a ac3 -ac 6 -ar 48000"),
        ("a.mov", "-c:a pcm_s24le -ac 8 -ar 96000"),
        ("a.webm", "-c:a libopus -ac 1 -c:v libvpx"),
        ("a.ts", "-c:a mp2 -ac 2 -c:v libx264"),
        ("b.mkv", "-c:a pcm_mulaw -ar 8000"),
    ],
)
def test_a_late_sound_is_heard_when_a_player_plays_it(tmp_path, listener, name, options):
    file = write_video(tmp_path / name, 7, BEEP, *options.split(), late_seconds=3)
    loud, duration = loud_seconds(listener, file)
    assert (loud.min(), loud.max(), duration) == pytest.approx((4, 5, 7), abs=0.1)


def test_joined_recordings_may_change_their_clock_and_their_channels(tmp_path, listener):
    parts = [
        write_video(tmp_path / f"{n}.ts", 4, BEEP, "-c:a", "ac3", "-ac", n, "-c:v", "libx264")
        for n in (2, 6)
    ]
    (file := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    loud, duration = loud_seconds(listener, file)
    assert (loud.min(), loud[loud > 3].min(), duration) == pytest.approx((1, 5, 8), abs=0.15)


def test_windows_hold_all_of_the_sound_and_end_in_pauses(tmp_path, listener):
    sound = f"{NOISE},volume=0:enable='between(t,24,25)'"
    ffmpeg("-f", "lavfi", "-i", sound, "-t", 70, file := tmp_path / "a.wav")
    *windows, duration = listener.sound(Location.of(file))
    starts, lengths = np.array([(w.start_seconds, len(w.samples) / RATE) for w in windows]).T
    assert 24 < starts[1] < 25
    assert lengths.max() <= WINDOW_SECONDS
    np.testing.assert_allclose(starts + lengths, [*starts[1:], duration])
    assert duration == pytest.approx(70, abs=0.01)


@pytest.mark.parametrize("sound", [None, "anullsrc"])
def test_silence_gives_no_window(tmp_path, listener, sound):
    assert [*listener.sound(Location.of(write_video(tmp_path / "a.mp4", 3, sound)))] == [3]


def test_a_file_that_is_no_video_is_refused(tmp_path, listener):
    (file := tmp_path / "a.mp4").write_text("words")
    with pytest.raises(UnusableFile, match="not a video"):
        [*listener.sound(Location.of(file))]


@pytest.mark.parametrize(
    "pan", ["stereo|c0=c0|c1=-1*c0", "stereo|c0=-0.9*c0|c1=c0", "5.1|FC=c0|BL=-0.5*c0|BR=-0.5*c0"]
)
def test_channels_in_opposite_phase_do_not_cancel(tmp_path, pan):
    for name, sound in {"mono.wav": BEEP, "inverted.wav": f"{BEEP},pan={pan}"}.items():
        ffmpeg("-f", "lavfi", "-i", sound, "-t", 3, tmp_path / name)
    mono, inverted = (
        next(sound_of(str(tmp_path / f"{name}.wav"), lambda: None)).samples
        for name in ("mono", "inverted")
    )
    assert abs(np.corrcoef(mono, inverted)[0, 1]) > 0.999
    assert inverted.std() > 0.8 * mono.std()


@pytest.mark.parametrize(
    ("first", "options", "num_tracks"),
    [
        ("anullsrc", "", 1),
        ("anullsrc", "-metadata:s:a:0 language=eng -metadata:s:a:1 language=deu", 1),
        (BEEP, "-metadata:s:a:0 language=eng", 2),
        (BEEP, "-metadata:s:a:0 language=eng -metadata:s:a:1 language=deu", 1),
        (BEEP, "-disposition:a:1 comment", 1),
    ],
)
def test_all_tracks_are_heard_but_dubs_and_comments(tmp_path, listener, first, options, num_tracks):
    file = write_tracks(tmp_path / "a.mkv", 3, [first, BEEP], *options.split())
    window, _ = listener.sound(Location.of(file))
    assert 1 + len(window.other_tracks) == num_tracks
    loud, _ = loud_seconds(listener, file)
    assert (loud.min(), loud.max()) == pytest.approx((1, 2), abs=0.1)
