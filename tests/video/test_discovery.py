import logging
import shlex

import pytest
from PIL import Image

from dvcray.api.extract import extract
from dvcray.errors import InputError
from dvcray.video.discovery import find_videos
from tests.video.numbered import stripes
from tests.video.playing import decode, ffmpeg, needs_ffmpeg, numbers_on


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_folders_are_taken_as_people_keep_them(tmp_path):
    touch(tmp_path, "a/b/Café au lait.MOV", "take.2.mp4", "take.2.wav", "notes.txt", "._x.mp4")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    found = find_videos([tmp_path, tmp_path / "take.2.mp4"])
    assert {key: file.uri for key, file in found.items()} == {
        "Café au lait": str(tmp_path / "a/b/Café au lait.MOV"),
        "take.2": str(tmp_path / "take.2.mp4"),
    }


def test_a_named_file_is_taken_whatever_its_suffix(tmp_path):
    touch(tmp_path, "clip.bin")
    assert list(find_videos(tmp_path / "clip.bin")) == ["clip"]


def test_namesakes_get_the_folders_that_tell_them_apart(tmp_path):
    touch(tmp_path, "2023/DCIM/a.mp4", "2024/DCIM/a.mov", "misc/a.mp4", "misc/b.mp4", "wav/a.wav")
    (tmp_path / "other").symlink_to(tmp_path / "misc")
    assert list(find_videos(tmp_path)) == ["2023/DCIM/a", "2024/DCIM/a", "b", "misc/a"]


def test_two_files_in_a_folder_with_one_id_are_both_named(tmp_path):
    touch(tmp_path, "a/clip.mp4", "a/clip.mkv")
    with pytest.raises(InputError, match=r"a/clip\.mkv and .*a/clip\.mp4 both have the id 'clip'"):
        find_videos([tmp_path])


@pytest.mark.parametrize(
    ("name", "words"),
    [("notes.txt", "no videos in this folder"), ("d/" * 40 + "a.mp4", "nested over the limit")],
    ids=["none", "deep"],
)
def test_hopeless_folders_are_refused(tmp_path, name, words):
    touch(tmp_path, name)
    with pytest.raises(InputError, match=words):
        find_videos([tmp_path])
    with pytest.raises(InputError, match="no such file or folder"):
        find_videos([tmp_path / "absent"])


@pytest.mark.parametrize(
    "given",
    [["set"], ["set/walk"], ["real", "set"], ["set/walk/001.JPG", "set/walk/002.JPG"], ["heard"]],
    ids=str,
)
def test_frames_given_as_videos_get_advice(tmp_path, given):
    touch(tmp_path, "set/walk/001.JPG", "set/walk/002.JPG", "set/labels.csv")
    touch(tmp_path, "heard/walk/001.JPG", "heard/walk/sound.wav", "real/a.mp4", "real/a.png")
    with pytest.raises(InputError, match=r"(?s)walk holds images, such as 001\.JPG.*ffmpeg"):
        find_videos([tmp_path / name for name in given])


def test_frames_among_videos_are_passed_over_with_advice(tmp_path, caplog):
    touch(tmp_path, "a.mp4", "walk/1.png", "walk/2.png")
    with caplog.at_level(logging.INFO, "dvcray"):
        assert list(find_videos(tmp_path)) == ["a"]
    assert "walk holds images" in caplog.text


@needs_ffmpeg
def test_the_advised_command_makes_a_video_of_the_frames(decoder, tmp_path):
    folder = tmp_path / "Jo's walk [1]"
    folder.mkdir()
    for number in range(12):
        Image.fromarray(stripes(number, (97, 33))).save(folder / f"{number:03}.png")
    with pytest.raises(InputError) as caught:
        extract(folder, tmp_path / "table")
    ffmpeg(*shlex.split(str(caught.value).splitlines()[-1])[1:])
    [video] = find_videos(tmp_path).values()
    assert numbers_on(decode(decoder, video, fps=30)[1]) == list(range(12))
