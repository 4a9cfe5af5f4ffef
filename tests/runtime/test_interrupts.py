import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, time
import dvcray

def stop():
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(0.01)

class Finaliser:
    def __del__(self):
        stop()

with dvcray.program():
{}
"""
IN_A_FINALISER = """
    Finaliser()
"""
TURNED_INTO_ANOTHER_ERROR = """
    try:
        stop()
    except BaseException:
        raise ImportError
"""
# Ray starts its processes through `subprocess`, long after it has put in its own handler.
DURING_THE_START_OF_RAY = """
    import sys
    from dvcray.distributed.session import ray_session

    def hook(event, arguments):
        if event == "subprocess.Popen" and "raylet_socket_name" in str(arguments):
            try:
                stop()
            except KeyboardInterrupt:
                {}

    sys.addaudithook(hook)
    with ray_session():
        print("went on")
"""


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(TURNED_INTO_ANOTHER_ERROR, id="another error"),
        pytest.param(DURING_THE_START_OF_RAY.format("raise"), id="ray", marks=pytest.mark.ray),
        pytest.param(DURING_THE_START_OF_RAY.format("pass"), id="caught", marks=pytest.mark.ray),
    ],
)
def test_sigterm_is_never_lost(body):
    done = subprocess.run([sys.executable, "-c", SCRIPT.format(body)], capture_output=True)
    assert (done.returncode, done.stdout) == (130, b""), done.stderr
    assert b"Traceback" not in done.stderr


@pytest.mark.parametrize("then", ["", "    stop()\n    print('went on')"], ids=["once", "twice"])
def test_a_sigterm_that_a_finaliser_dropped_sets_the_status_and_a_second_ends_the_work(then):
    script = SCRIPT.format(IN_A_FINALISER + then)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stdout) == (130, b""), done.stderr
