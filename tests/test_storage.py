import pytest

from dvcray import InputError
from dvcray.storage import Location
from dvcray.workspace import make_workspace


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
