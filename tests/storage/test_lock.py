import threading

import pytest

from dvcray.errors import InputError
from dvcray.storage import lock
from dvcray.storage.location import Location
from dvcray.storage.lock import LockLostError, WriterLock


def test_a_holder_that_stalls_in_a_renewal_does_not_get_its_lock_back(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "EXPIRY_SECONDS", 0.2)
    stalled, woken, renewed = threading.Event(), threading.Event(), threading.Event()
    write_bytes = Location.write_bytes

    def write_after_a_stall(file, content):
        if threading.current_thread() is threading.main_thread() or stalled.is_set():
            return write_bytes(file, content)
        stalled.set()
        woken.wait(30)
        write_bytes(file, content)
        return renewed.set()

    monkeypatch.setattr(Location, "write_bytes", write_after_a_stall)
    first, second = (WriterLock(Location.of(tmp_path), "table") for _ in range(2))
    first.acquire()
    assert stalled.wait(30)
    second.acquire()
    woken.set()
    assert renewed.wait(30)
    with pytest.raises(LockLostError):
        first.claim.require_held()
    second.claim.require_held()
    first.release()
    second.release()
    assert not list(tmp_path.iterdir())


def test_a_holder_that_renews_by_rewriting_its_lock_is_alive(tmp_path, monkeypatch):
    """Earlier versions renew in this way."""
    file = tmp_path / "_lock-old.json"
    file.write_text('{"host": "elsewhere", "pid": 1, "renewed": 1}')
    renewal = '{"host": "elsewhere", "pid": 1, "renewed": 2}'
    monkeypatch.setattr(lock.time, "sleep", lambda _: file.write_text(renewal))
    with pytest.raises(InputError, match="another job is writing this table"):
        WriterLock(Location.of(tmp_path), "table").acquire()
    assert list(tmp_path.iterdir()) == [file]
