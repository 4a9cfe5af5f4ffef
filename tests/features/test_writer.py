import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from dvcray.errors import InputError
from dvcray.features.spec import FeatureSpec
from dvcray.features.table import FeatureTable
from dvcray.features.table_writer import TableWriter
from dvcray.storage import lock
from dvcray.storage.location import Location
from tests.features.made import SPEC, assert_same, video, write

KILLED_AT_A_WRITE = """
import os, signal, sys
from pathlib import Path
from tests.features.made import video, write

folder, doomed = sys.argv[1], int(sys.argv[2])
real_replace, renames = Path.replace, []

def replace(draft, target):
    if not target.name.startswith("_lock"):
        renames.append(target)
        if len(renames) == doomed:
            os.kill(os.getpid(), signal.SIGKILL)
    return real_replace(draft, target)

Path.replace = replace
write(folder, [video("a", seed=1), video("c")])
"""


def stored_ids(folder):
    return sorted(pq.read_table(folder)["id"].to_pylist())


def test_a_changed_video_leaves_no_superseded_row(tmp_path):
    write(tmp_path, [video("a"), video("b")])
    assert write(tmp_path, [video("a", seed=1), video("b")]) == [True, False]
    assert stored_ids(tmp_path) == ["a", "b"]
    first, second = FeatureTable.open(tmp_path).read(["a", "b"])
    assert_same(first, video("a", seed=1))
    assert_same(second, video("b"))


@pytest.mark.parametrize("doomed", [1, 2, 3, 4], ids=["part", "manifest", "move", "last manifest"])
def test_killed_at_any_write_it_opens_and_a_rerun_has_each_video_once(tmp_path, doomed):
    write(tmp_path, [video("a"), video("b")])
    command = [sys.executable, "-c", KILLED_AT_A_WRITE, str(tmp_path), str(doomed)]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
    table = FeatureTable.open(tmp_path)
    assert [each.id for each in table.read(table.durations)][:2] == ["a", "b"]

    write(tmp_path, [video("a", seed=1), video("c")])
    assert stored_ids(tmp_path) == ["a", "b", "c"]
    assert_same(next(FeatureTable.open(tmp_path).read(["a"])), video("a", seed=1))
    assert [file.name for file in tmp_path.glob("[._]*")] == ["_manifest.json"]


def test_an_interrupted_job_keeps_what_it_finished(tmp_path):
    def videos():
        yield video("a")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, videos())
    assert list(FeatureTable.open(tmp_path).durations) == ["a"]
    assert not list(tmp_path.glob("_lock*"))


def test_a_failed_write_is_explained_and_leaves_the_table_as_it_was(tmp_path):
    write(tmp_path, [video("a")])
    script = (
        "import resource, sys; from tests.features.made import *;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000));"
        "write(sys.argv[1], [video('long', seconds=1000)])"
    )
    command = [sys.executable, "-c", script, str(tmp_path)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "cannot be written: File too large" in done.stderr
    assert stored_ids(tmp_path) == list(FeatureTable.open(tmp_path).durations) == ["a"]


def test_a_second_writer_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "EXPIRY_SECONDS", 4.0)
    with TableWriter(Location.of(tmp_path)) as first:
        first.use_spec(SPEC)
        first.add(video("a"))
        with pytest.raises(InputError, match="another job is writing"):
            write(tmp_path, [video("b")])
    assert stored_ids(tmp_path) == ["a"]


def test_the_lock_of_a_job_that_died_on_another_host_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "EXPIRY_SECONDS", 0.2)
    (tmp_path / "_lock-old.json").write_text(json.dumps({"host": "elsewhere", "pid": 1}))
    write(tmp_path, [video("a")])
    assert stored_ids(tmp_path) == ["a"]
    assert not list(tmp_path.glob("_lock*"))


def test_a_writer_that_lost_its_lock_commits_nothing(tmp_path):
    def videos():
        yield video("stalled")
        next(tmp_path.glob("_lock*")).unlink()
        write(tmp_path, [video("successor")])

    with pytest.raises(InputError, match="another took the table over"):
        write(tmp_path, videos())
    assert stored_ids(tmp_path) == list(FeatureTable.open(tmp_path).durations) == ["successor"]


def test_features_of_another_spec_are_refused(tmp_path):
    write(tmp_path, [video("a")])
    with TableWriter(Location.of(tmp_path)) as writer, pytest.raises(InputError, match="streams"):
        writer.use_spec(FeatureSpec(SPEC.streams[:1]))


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "part-00000.parquet").write_text("someone else's")
    with pytest.raises(InputError, match="not a feature table"):
        write(tmp_path, [video("a")])
    assert [file.name for file in tmp_path.iterdir()] == ["part-00000.parquet"]


@pytest.mark.parametrize("step", ["manifest", "sync", "tidying"])
def test_a_writer_that_stalls_within_a_step_spoils_nothing_of_its_successor(
    tmp_path, monkeypatch, step
):
    def stall_in(owner, name):
        real = getattr(owner, name)

        def stalled(*arguments):
            if threading.current_thread() is threading.main_thread():
                monkeypatch.setattr(owner, name, real)
                next(tmp_path.glob("_lock*")).unlink()
                write(tmp_path, [video("successor")])
            return real(*arguments)

        monkeypatch.setattr(owner, name, stalled)

    def stalling_job():
        with TableWriter(Location.of(tmp_path)) as writer:
            writer.use_spec(SPEC)
            if step == "tidying":
                stall_in(Location, "children")
            else:
                writer.add(video("a"), stamp="touched")  # Only the manifest changes.
                stall_in(*{"manifest": (Location, "replacing"), "sync": (os, "fsync")}[step])

    write(tmp_path, [video("a")])
    with pytest.raises(lock.LockLostError):
        stalling_job()
    assert stored_ids(tmp_path) == list(FeatureTable.open(tmp_path).durations) == ["a", "successor"]
