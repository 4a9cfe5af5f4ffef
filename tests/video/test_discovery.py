import pytest

from dvcray.errors import InputError
from dvcray.video.discovery import find_videos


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


def test_two_files_with_one_id_are_both_named(tmp_path):
    touch(tmp_path, "a/clip.mp4", "b/clip.mkv")
    with pytest.raises(InputError, match=r"a/clip\.mp4 and .*b/clip\.mkv both have the id 'clip'"):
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
