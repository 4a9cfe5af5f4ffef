import logging

from dvcray.runtime import progress


def test_a_log_gets_a_rate_and_the_time_left_now_and_then(monkeypatch, caplog):
    clock = iter([0.0, 100.0, 101.0, 120.0])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    with caplog.at_level(logging.INFO), progress.Progress("Work", 250, done=9) as work:
        work.advance(1)
        work.advance(1)
        work.advance(39)
    assert caplog.messages == ["Work: 50/250 videos, 2 a second, 01:40 left"]
