"""The example package, as `make install` installs it, and packages that get it wrong."""

import json
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

import dvcray
from dvcray.annotations.activitynet import as_activitynet
from dvcray.annotations.files import read_predictions
from dvcray.tracking.store import connect
from dvcray.video.synthetic import render_shapes_video
from tests.local import extract_locally
from tests.toy_set import ToySet
from tests.video.backbones import save_tiny_backbone

TAGGER = Path(__file__).parents[2] / "examples" / "dvcray-example" / "tagger.yaml"
SETTINGS = {"data.min_word_count": 1, "trainer.device": "cpu", "trainer.precision": "float32"}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return ToySet.make(tmp_path_factory.mktemp("toy"), train=24, val=8)


def test_a_new_kind_is_swept_and_promoted_on_ray(toy, ray_cluster):
    search = {"sweep.space.model.width": {"grid": [32]}, "trainer.validate_every": 20}
    result = dvcray.sweep(TAGGER, toy.data | SETTINGS | search)
    assert result.scores["soda_c"] > 60
    decision = dvcray.promote("tagger", result.version, device="cpu")
    assert decision.outcome == "promoted"
    expected = result.scores["meteor"] + result.scores["soda_c"]
    assert decision.evidence.score == pytest.approx(expected, rel=0.05)


def test_a_new_kind_trains_and_describes_given_spans(toy, no_ray, tmp_path):
    result = dvcray.train(TAGGER, toy.data | SETTINGS | {"name": "spans"})
    assert dvcray.inspect(result.model_uri)["type"] == "tagger"
    labels = toy.folder / "val.json"
    dvcray.predict(result.model_uri, toy.table, tmp_path / "out.json", segments=labels)
    for video_id, events in read_predictions(tmp_path / "out.json").items():
        assert [event.sentence for event in events] == toy.labels("val")[video_id]["sentences"]


def test_an_added_loss_is_logged_and_moves_the_weights_only_by_its_weight(toy, no_ray):
    def metrics(changes):
        result = dvcray.train("small/pdvc", toy.overrides(changes | {"name": "losses"}))
        return connect().get_run(result.run_id).data.metrics

    plain = metrics({})
    idle, active = (metrics({"model.kind": "pdvc-l1", "model.l1_weight": w}) for w in (0, 5))
    assert idle["train/loss_giou"] == pytest.approx(plain["train/loss_giou"], rel=1e-4)
    assert 0 < active["train/loss_l1"] < idle["train/loss_l1"]


WITHOUT_THE_PACKAGE = """
import importlib.metadata as metadata, json, sys
found = metadata.Distribution.discover
metadata.Distribution.discover = lambda **options: (
    each for each in found(**options)
    if each.name != "dvcray-example" or "site-packages" not in str(each.locate_file(""))
)
sys.path[:] = [place for place in sys.path if "dvcray-example" not in place]
assert not metadata.entry_points(group="dvcray.models")

import json, mlflow.pyfunc, pandas
model = mlflow.pyfunc.load_model(sys.argv[1])
print(json.dumps(model.predict(pandas.DataFrame({"video": [sys.argv[2]]}))["events"][0]))
"""


def test_mlflow_serves_a_new_kind_where_its_package_is_not_installed(no_ray, tmp_path):
    videos = [render_shapes_video(tmp_path / "videos" / f"clip{n}.mp4") for n in range(3)]
    (tmp_path / "labels.json").write_text(json.dumps(as_activitynet(videos)))
    save_tiny_backbone(tmp_path / "backbone")
    extract_locally(tmp_path / "videos", tmp_path / "table", tmp_path / "backbone")
    data = {"data.features": tmp_path / "table", "data.train": tmp_path / "labels.json"}
    result = dvcray.train(TAGGER, data | SETTINGS | {"name": "served", "trainer.epochs": 5})

    folder, video = (
        connect().download_artifacts(result.run_id, "model"),
        tmp_path / "videos/clip0.mp4",
    )
    command = [sys.executable, "-c", WITHOUT_THE_PACKAGE, folder, video]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    expected = dvcray.caption(result.model_uri, video).events["clip0"]
    assert [e["sentence"] for e in json.loads(done.stdout)] == [e.sentence for e in expected]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"model.kind": "pdcv"},
            "'pdcv' is not one of activities, pdvc, pdvc-l1, .*sgr, tagger, tuner",
        ),
        ({"model.max_word": 3}, "unknown key 'model.max_word' .did you mean 'model.max_words'"),
        ({"model.width": 0}, "model.width: .*greater than 0"),
        ({"model": "tagger"}, "model: give a mapping"),
        ({"tuner": "any"}, "none can go ahead of a model of the kind 'tagger'"),
        ({"start_from": "any"}, "has no phases to take over"),
    ],
)
def test_a_new_kinds_config_is_checked(toy, changes, message):
    with pytest.raises(dvcray.InputError, match=message):
        dvcray.train(TAGGER, toy.data | changes)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("absent_module:Spec", "cannot be loaded: No module named"),
        ("json:loads", "is not a subclass of dvcray.ModelSpec"),
        ("dvcray:PDVCSpec", "needs a config_class whose `kind` defaults to 'mine'"),
    ],
)
def test_a_wrong_entry_point_is_named(tmp_path, monkeypatch, target, message):
    (metadata := tmp_path / "mine-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[dvcray.models]\nmine = {target}\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(dvcray.InputError, match=message):
        dvcray.train(TAGGER, ["model.kind=mine"])


def test_predict_does_all_again_after_a_plugin_is_upgraded(
    toy, no_ray, tmp_path, monkeypatch, caplog
):
    model = dvcray.train(TAGGER, toy.data | SETTINGS | {"trainer.epochs": 1}).model_uri
    entry_points = distribution("dvcray-example").read_text("entry_points.txt")
    (metadata := tmp_path / "dvcray_example-9.dist-info").mkdir()
    (metadata / "entry_points.txt").write_text(entry_points)
    monkeypatch.syspath_prepend(tmp_path)
    are_reused = []
    for version in (9, 9, 10):
        (metadata / "METADATA").write_text(f"Name: dvcray-example\nVersion: {version}\n")
        caplog.clear()
        with caplog.at_level("INFO", "dvcray"):
            dvcray.predict(model, toy.table, tmp_path / "out.json")
        are_reused.append("Nothing is new" in caplog.text)
    assert are_reused == [False, True, False]


@pytest.mark.parametrize("method", ["forward", "count_targets"])
def test_a_loss_whose_names_disagree_is_named(toy, no_ray, monkeypatch, method):
    from dvcray_example.tagger import TaggerPhase

    right = getattr(TaggerPhase, method)
    monkeypatch.setattr(TaggerPhase, method, lambda *each: {"word": right(*each)["words"]})
    with pytest.raises(dvcray.InputError, match=rf"'words', but TaggerPhase.{method} gave only"):
        dvcray.train("examples/dvcray-example/tagger.yaml", toy.data)
