import json

from typer.testing import CliRunner

from dvcray.api import demo
from dvcray.cli.main import app


def test_the_demo_goes_from_rendering_to_captions(ray_cluster, no_ray, monkeypatch, tmp_path):
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(tmp_path))
    monkeypatch.setattr(demo, "_NUM_VIDEOS", {"train": 4, "val": 2})
    monkeypatch.setattr(demo, "_IMAGE_PIXELS", 28)
    printed = json.loads(CliRunner().invoke(app, ["demo", "--json"], catch_exceptions=False).stdout)
    assert printed.keys() >= {"run_id", "version", "scores", "blind_scores", "video"}
    assert printed["model_uri"] == "models:/shapes/1"
    assert printed["truth"][0] == {"timestamp": [0, 8], "sentence": "a yellow circle grows."}
    assert printed["predicted"]

    lines = CliRunner().invoke(app, ["demo"], catch_exceptions=False).stdout.splitlines()
    assert lines[0].split() == ["model", "models:/shapes/1"]
    assert any("grows." in line and printed["predicted"][0]["sentence"] in line for line in lines)
