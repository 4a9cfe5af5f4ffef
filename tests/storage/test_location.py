import os

import pytest

from dvcray import InputError
from dvcray.storage.location import Location
from dvcray.storage.workspace import make_workspace


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    file = Location.of(tmp_path / "file")
    file.write_bytes(b"old")

    def fill_the_disk():
        with file.replacing() as draft:
            draft.write(b"new")
            raise OSError(28, "No space left on device")

    with pytest.raises(InputError, match="file: cannot be written: No space left"):
        fill_the_disk()
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


@pytest.mark.parametrize(
    ("name", "message"),
    [("x" * 300, "cannot be reached"), ("caf\udce9", "not valid UTF-8")],
    ids=[0, 1],
)
def test_a_path_that_the_system_refuses_is_named(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        Location.of(tmp_path / name).is_file()


def test_a_workspace_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(tmp_path / "file"))
    with pytest.raises(InputError, match="the workspace cannot be made"):
        make_workspace()


@pytest.mark.parametrize(
    "error",
    [
        FileNotFoundError(2, "No such file or directory", "input.mp4"),
        OSError(28, "No space left on device", "/another/disk"),
        ConnectionError("the cluster has gone"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte"),
    ],
    ids=range(4),
)
def test_the_output_is_not_blamed_for_an_error_of_its_writer(tmp_path, error):
    with pytest.raises(type(error)) as raised, Location.of(tmp_path / "file").replacing():
        raise error
    assert raised.value is error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("num_bytes", [1, 10**6], ids=["buffered", "direct"])
def test_the_output_is_blamed_for_a_write_that_the_system_refuses(tmp_path, num_bytes):
    def write():
        with Location.of(tmp_path / "file").replacing() as draft, open(os.devnull) as read_only:
            os.dup2(read_only.fileno(), draft.fileno())
            draft.write(bytes(num_bytes))

    with pytest.raises(InputError, match="file: cannot be written: Bad file descriptor"):
        write()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("limit", "words"), [(2**18, "256 KiB"), (2**20, "1 MiB")])
def test_a_file_just_over_a_limit_is_refused_with_both_sizes(tmp_path, limit, words):
    (tmp_path / "file").write_bytes(bytes(limit + 1))
    with pytest.raises(InputError, match=f"{limit + 1:,} bytes is over the limit of {words}"):
        Location.of(tmp_path / "file").read_bytes(limit)


@pytest.mark.parametrize("num_bytes", [1, 2**16, 2**20 + 1])
def test_a_sampled_checksum_sees_the_size_the_start_the_middle_and_the_end(tmp_path, num_bytes):
    def checksum(content):
        (file := tmp_path / "video").write_bytes(content)
        return Location.of(file).sampled_checksum()

    plain = checksum(zeros := bytes(num_bytes))
    assert plain == checksum(zeros) != checksum(zeros + b"\0")
    for place in (0, num_bytes // 2, num_bytes - 1):
        assert checksum(zeros[:place] + b"x" + zeros[place + 1 :]) != plain
    assert Location.of(tmp_path / "absent").sampled_checksum() == ""
