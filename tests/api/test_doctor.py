import json
import os
import socket


def test_each_failure_comes_with_its_remedy_and_hides_no_other(run_cli, tmp_path):
    (tmp_path / "file").touch()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        settings = {"RAY_ADDRESS": address, "MLFLOW_TRACKING_URI": f"http://{address}"}
        settings |= {"DVCRAY_HEAD_WAIT_SECONDS": "0", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
        settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        options = ["--storage", tmp_path / "file" / "runs", "--json"]
        done = run_cli("doctor", *options, env=os.environ | settings)
    printed = json.loads(done.stdout)
    assert (done.returncode, printed["passed"]) == (3, False)
    storage, mlflow, ray = printed["checks"]
    assert "file/runs" in storage["detail"]
    assert "--storage" in storage["remedy"]
    assert "the server does not answer" in mlflow["detail"]
    assert "MLFLOW_TRACKING_URI" in mlflow["remedy"]
    assert f"nothing has answered at {address}" in ray["detail"]
