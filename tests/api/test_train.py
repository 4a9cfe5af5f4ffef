import json
from pathlib import Path

import mlflow.data
import pyarrow.parquet
import pytest
import safetensors.torch
import torch

import dvcray
from dvcray import InputError
from dvcray.annotations.files import read_predictions
from dvcray.models.folder import load_model
from dvcray.tracking.store import connect
from tests.local import load_inputs, without_ray
from tests.toy_set import NO_DROPOUT, RECIPE_COUNT, SENTENCES, ToySet


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return ToySet.make(tmp_path_factory.mktemp("toy"))


def settings(toy, changes=None):
    # Nine videos in fours leave a last batch of one, which reaches only one of two workers.
    common = {
        "name": "toy",
        "data.test": toy.folder / "test.json",
        "trainer.validation_batch_size": 2,
        "trainer.workers": 1,
        # With a tiny epsilon, Adam would hide a gradient's scale and blow up its rounding error.
        "optimizer.epsilon": 1e-2,
        "optimizer.max_gradient_norm": 100,
    }
    return toy.overrides(NO_DROPOUT | common | (changes or {}))


@pytest.fixture(scope="module")
def trained(toy):
    with without_ray():
        return dvcray.train("small/pdvc", settings(toy), out=toy.folder / "model")


def artifact(result, name):
    return Path(connect().download_artifacts(result.run_id, name))


def test_two_workers_that_stream_and_accumulate_equal_one(toy, trained, ray_cluster):
    changes = {"trainer.workers": 2, "trainer.accumulation": 2, "data.cache_gib": 0}
    pair = dvcray.train("small/pdvc", settings(toy, changes | {"name": "toy-pair"}))
    one, two = (
        safetensors.torch.load_file(artifact(result, "checkpoints/last.safetensors"))
        for result in (trained, pair)
    )
    torch.testing.assert_close(two, one, rtol=1e-4, atol=1e-5)
    assert pair.test_scores == pytest.approx(trained.test_scores)
    assert pair.scores == pytest.approx(trained.scores)
    assert list(read_predictions(artifact(pair, "predictions/validation.json"))) == list(
        toy.labels("val")
    )


def test_the_recipe_predicts_from_the_registry_what_it_validated(toy, no_ray, tmp_path):
    changes = RECIPE_COUNT | {"name": "toy-plus"}
    result = dvcray.train("small/pdvc-plus", settings(toy, changes))
    out, val = tmp_path / "predictions.json", toy.folder / "val.json"
    options = {"batch_size": 2, "precision": "float32", "device": "cpu"}
    dvcray.predict(result.model_uri, toy.table, out, videos_in=val, **options)
    evaluation = dvcray.evaluate(out, val, blind_from=toy.folder / "train.json")
    assert evaluation.scores == pytest.approx(result.scores)
    assert evaluation.blind.scores == pytest.approx(result.blind_scores)
    said = {event.sentence for events in read_predictions(out).values() for event in events}
    assert said.intersection(SENTENCES)


def test_one_mlflow_run_holds_everything(toy, trained):
    client = connect()
    run = client.get_run(trained.run_id)
    assert run.info.status == "FINISHED"
    assert run.data.params["trainer.epochs"] == "2"
    assert run.data.params["model.caption.head"] == "standard"
    card = load_model(toy.folder / "model").card
    assert run.data.tags["dvcray.data_fingerprint"] == card.data_fingerprint
    for name in ("train/loss_caption", "train/videos_per_second", "val/soda_c", "val/meteor"):
        assert [point.step for point in client.get_metric_history(trained.run_id, name)] == [1, 2]
    assert run.data.metrics["test/f1"] == trained.test_scores["f1"]
    names = {item.path for item in client.list_artifacts(trained.run_id)}
    assert names == {"checkpoints", "config.yaml", "labels", "model", "predictions", "report.html"}
    assert client.get_model_version("toy", trained.version).run_id == trained.run_id
    assert not list(artifact(trained, "model").rglob("*.pkl"))


def test_a_version_leads_to_its_table_its_labels_and_the_blind_baseline(toy, trained):
    tags, table = connect().get_model_version("toy", 1).tags, dvcray.inspect(toy.table)
    assert tags == {
        "dvcray.table": str(toy.table),
        "dvcray.table_fingerprint": table["fingerprint"],
    }
    assert dvcray.inspect(trained.model_uri)["table_fingerprint"] == table["fingerprint"]
    run = connect().get_run(trained.run_id)
    inputs = {each.tags[0].value: each.dataset for each in run.inputs.dataset_inputs}
    assert inputs.keys() == {"features", "training", "validation", "test"}
    assert inputs["features"].digest == table["fingerprint"]
    assert mlflow.data.get_source(inputs["validation"]).load() == str(toy.folder / "val.json")
    kept = artifact(trained, "labels/val/1/val.json")
    assert kept.read_bytes() == (toy.folder / "val.json").read_bytes()
    assert run.data.metrics["blind/cider"] == trained.blind_scores["cider"]


def test_a_finished_run_is_not_trained_again(toy, trained, tmp_path):
    dvcray.train("small/pdvc", settings(toy), out=tmp_path)
    assert load_model(tmp_path).digest == load_model(toy.folder / "model").digest
    assert dvcray.train("small/pdvc", settings(toy)) == trained
    assert dvcray.train(artifact(trained, "config.yaml")) == trained
    assert len(connect().search_model_versions("name = 'toy'")) == 1


def test_a_finished_run_is_published_again_to_a_store_that_lacks_it(toy, trained, monkeypatch):
    run_file = Path(connect().get_run(trained.run_id).data.tags["dvcray.storage"]) / "run.json"
    original = run_file.read_bytes()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{toy.folder}/other.db")
    monkeypatch.chdir(toy.folder)
    again = dvcray.train("small/pdvc", settings(toy))
    run_file.write_bytes(original)
    assert again.run_id != trained.run_id
    assert again.scores == trained.scores
    assert len(connect().get_metric_history(again.run_id, "val/f1")) == 2


def test_predict_gives_the_scores_that_training_reported(toy, trained, ray_cluster, tmp_path):
    connect().set_registered_model_alias("toy", "champion", trained.version)
    out, val = tmp_path / "predictions.json", toy.folder / "val.json"
    options = {"videos_in": val, "workers": 2, "precision": "float32", "device": "cpu"}
    options["batch_size"] = 2
    assert dvcray.predict("models:/toy@champion", toy.table, out, **options).num_videos == 5
    assert dvcray.evaluate(out, [val]).scores == pytest.approx(trained.scores)


def test_predict_describes_given_segments(toy, trained, ray_cluster, tmp_path):
    out = tmp_path / "predictions.json"
    dvcray.predict(toy.folder / "model", toy.table, out, segments=toy.folder / "train.json")
    results = json.loads(out.read_text())["results"]
    assert {key: [event["timestamp"] for event in events] for key, events in results.items()} == {
        key: video["timestamps"] for key, video in toy.labels("train").items()
    }


def test_predict_refuses_features_of_another_kind(toy, trained, tmp_path):
    dvcray.import_features(toy.folder / "arrays", tmp_path / "table", fps=2)
    with pytest.raises(InputError, match="its fps is 2, not 1"):
        dvcray.predict(trained.model_uri, tmp_path / "table", tmp_path / "predictions.json")


@pytest.mark.parametrize("uri", ["models:/toy/99", "models:/nothing@champion", "models:/toy"])
def test_a_model_that_is_not_there_is_named(trained, uri):
    with pytest.raises(InputError, match=f"^{uri}: "):
        dvcray.inspect(uri)


@pytest.mark.parametrize("uri", ["models:/toy/latest", "models:/toy/1"])
def test_inspect_reads_a_registered_model(trained, uri):
    assert dvcray.inspect(uri)["scores"] == trained.scores


def test_a_diverging_run_fails_with_its_videos(toy, ray_cluster):
    changes = {"name": "diverging", "optimizer.learning_rate": 1e30, "trainer.workers": 2}
    with pytest.raises(dvcray.DvcrayError, match=r"not finite at epoch 1 .* the videos train\d"):
        dvcray.train("small/pdvc", settings(toy, changes))
    experiment = connect().get_experiment_by_name("dvcray").experiment_id
    [run] = connect().search_runs([experiment], "run_name = 'diverging'")
    assert run.info.status == "FAILED"


def test_a_worker_that_runs_out_of_memory_is_not_restarted(toy, ray_cluster, caplog):
    # The weights are small, and attention among so many queries is not.
    changes = {
        "name": "greedy",
        "model.num_queries": 10**6,
        "model.width": 8,
        "model.num_norm_groups": 2,
    }
    with pytest.raises(InputError, match=r"ran out of memory .* Raise trainer\.accumulation"):
        dvcray.train("small/pdvc", settings(toy, changes))
    assert "a worker died" not in caplog.text


def test_workers_that_cannot_fit_are_refused_at_once(toy, ray_cluster):
    changes = {"name": "crowd", "trainer.workers": 5000, "trainer.batch_size": 5000}
    with pytest.raises(InputError, match="5000 workers cannot fit"):
        dvcray.train("small/pdvc", settings(toy, changes))


def test_a_tuner_trains_on_ray_and_embeds_each_sentence_once(toy, ray_cluster):
    changes = {"name": "toy-tuner", "trainer.workers": 1, "storage": toy.folder / "tuners"}
    result = dvcray.train("small/tuner", toy.tuner_overrides(changes))
    cache = pyarrow.parquet.read_table(next((toy.folder / "tuners").glob("sentences-v1/*")))
    assert sorted(cache["sentence"].to_pylist()) == sorted(SENTENCES)
    assert {"val/loss", "val/event_recall_at_1"} <= connect().get_run(
        result.run_id
    ).data.metrics.keys()
    config = toy.config({"tuner": result.model_uri})
    assert load_inputs(config).tuner.card.scores == result.scores


def test_sgr_shows_each_phase_in_mlflow_and_predicts_what_it_validated(toy, no_ray, tmp_path):
    result = dvcray.train("small/sgr", toy.sgr_overrides({"name": "sgr"}))
    steps = {
        name: [point.step for point in connect().get_metric_history(result.run_id, name)]
        for name in ("sketch/grounding_at_50", "refine/loss_refine", "reinforce/greedy_reward")
    }
    assert list(steps.values()) == [[12, 24], [25, 26], [27, 28]]
    tags = connect().get_run(result.run_id).data.tags
    assert tags["dvcray.best_phase"] == result.best_phase
    assert dvcray.inspect(result.model_uri)["config"]["stop_after"] == result.stopping_point
    out, val = tmp_path / "predictions.json", toy.folder / "val.json"
    dvcray.predict(result.model_uri, toy.table, out, videos_in=val, precision="float32")
    scores = dvcray.evaluate(out, [val]).scores
    assert scores == pytest.approx({name: result.scores[name] for name in scores})
