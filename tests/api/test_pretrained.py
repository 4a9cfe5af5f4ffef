"""Captions with no labels, from the command line to the registry, with tiny networks."""

import json
import logging
import os
import shutil
import sys

import numpy as np
import pandas
import pytest
from typer.testing import CliRunner

import dvcray
from dvcray import InputError
from dvcray.annotations.files import read_predictions
from dvcray.cli.main import app
from dvcray.features.table import FeatureTable
from dvcray.tracking.store import connect
from tests.local import extract_locally, watched, without_ray
from tests.toy_set import TINY_MODEL
from tests.video.numbered import of_fixed_size, steady, write_numbered


@pytest.fixture(scope="module")
def captions(footage):
    return dvcray.caption(footage / "videos", overrides=footage.tiny, precision="float32").events


@pytest.fixture(scope="module")
def pdvc(footage, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pdvc")
    with without_ray():
        dvcray.train("small/pdvc", TINY_MODEL | footage.data | {"name": "finder"}, out=folder)
    return folder


@pytest.fixture
def videos(footage, tmp_path):
    (folder := tmp_path / "videos").mkdir()
    for number in range(4):
        shutil.copy2(footage / "videos" / f"val{number}.mp4", folder)
    return folder


def told(events):
    return [(round(e.start_seconds, 2), round(e.end_seconds, 2), e.sentence) for e in events]


def assert_same(file, captions, ids):
    found = {key: told(events) for key, events in read_predictions(file).items()}
    assert found == {key: told(captions[key]) for key in ids}


def test_the_model_may_be_left_out_and_times_come_from_the_video(footage, captions, tmp_path):
    keys = [f"{key}={value}" for key, value in footage.tiny.items()]
    video = str(footage / "videos" / "val1.mp4")
    for words in ([video, *keys], ["pretrained", video, *keys], [*keys, video, video]):
        done = CliRunner().invoke(app, ["caption", *words, "--json", "--precision", "float32"])
        (tmp_path / "out.json").write_text(done.stdout)
        assert_same(tmp_path / "out.json", captions, ["val1"])
    truth = {0, *(end for _, end in footage.labels("val")["val1"]["timestamps"])}
    assert {t for e in captions["val1"] for t in (e.start_seconds, e.end_seconds)} >= truth
    [cuts] = dvcray.caption(
        video, overrides=[*keys, "model.segmenter.adaptive=false"]
    ).events.values()
    assert {t for e in cuts for t in (e.start_seconds, e.end_seconds)} <= truth
    assert len(captions["val1"]) > 1
    assert all(0 < event.sentence_confidence < 1 for event in captions["val1"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["pretrained"], "this is a model; name the videos"),
        (["absent", "VIDEOS"], "absent: not a model"),
        (["absent.mp4", "VIDEOS"], "absent.mp4: no such file"),
        (["small/pdvc", "VIDEOS"], "needs training"),
        (["VIDEOS", "model.describer.max_frames=0"], "max_frames"),
        (["VIDEOS", "model.granularity=tiny"], "'fine', 'normal' or 'chapters'"),
        (["VIDEOS", "model.describer.name=./absent"], "no such folder"),
    ],
)
def test_a_wrong_model_is_named(footage, words, message):
    words = [str(footage / "videos") if word == "VIDEOS" else word for word in words]
    with pytest.raises(InputError, match=message):
        CliRunner().invoke(app, ["caption", *words], catch_exceptions=False)


def test_a_language_changes_the_question(footage, captions):
    keys = footage.tiny | {"model.describer.language": "Spanish"}
    [event, *_] = dvcray.caption(footage / "videos" / "val1.mp4", overrides=keys).events["val1"]
    assert captions["val1"][0].sentence.startswith("A")
    assert event.sentence != captions["val1"][0].sentence


def test_a_segmenters_spans_are_kept_and_it_travels_inside(footage, pdvc, videos, tmp_path):
    keys = footage.tiny | {"segmenter": shutil.copytree(pdvc, tmp_path / "finder")}
    own, paired = dvcray.caption(pdvc, videos).events, dvcray.caption(videos, overrides=keys).events
    for key, events in paired.items():
        spans = [[t for each in told(side) for t in each[:2]] for side in (events, own[key])]
        assert spans[0] == pytest.approx(spans[1], abs=0.2)
    dvcray.train("pretrained", keys | {"name": "paired"}, out=tmp_path / "pair")
    shutil.rmtree(tmp_path / "finder")
    assert dvcray.caption(tmp_path / "pair", videos).events == paired
    assert "train1" in json.loads((tmp_path / "pair" / "videos.json").read_text())["trained_on"]
    with pytest.raises(InputError, match="has not learnt to find events"):
        dvcray.caption(videos, overrides=footage.tiny | {"segmenter": tmp_path / "pair"})


def test_a_trained_model_warns_only_of_footage_unlike_its_own(pdvc, videos, caplog):
    dvcray.caption(pdvc, videos)
    assert "far from" not in caplog.text
    write_numbered(videos / "stripes.mp4", steady(9))
    dvcray.caption(pdvc, videos)
    assert "the video 'stripes' is far from all that the model 'finder' trained on" in caplog.text


def test_it_is_scored_registered_served_and_promoted_against(
    footage, captions, no_ray, tmp_path, monkeypatch
):
    import mlflow.pyfunc

    data = {"data.videos": footage / "videos", "data.val": footage / "val.json", "name": "ladder"}
    data |= {"trainer.precision": "float32", "bundle_backbone": True}
    result = dvcray.train("pretrained", footage.tiny | data)
    assert dvcray.train("pretrained", footage.tiny | data) == result
    predictions = connect().download_artifacts(result.run_id, "predictions/validation.json")
    assert_same(predictions, captions, footage.labels("val"))
    assert dvcray.evaluate(predictions, footage / "val.json").scores == pytest.approx(result.scores)
    assert dvcray.inspect(result.model_uri)["scores"] == pytest.approx(result.scores)
    assert dvcray.promote("ladder", 1).outcome == "promoted"

    dvcray.train("small/pdvc", TINY_MODEL | footage.data | {"name": "ladder"})
    evidence = dvcray.promote("ladder", 2, metric="f1", references=predictions).evidence
    assert evidence.rival_score > 99 > evidence.score
    assert any("model-labelled" in warning for warning in evidence.warnings)

    monkeypatch.setattr(sys, "path", [*sys.path])
    served = mlflow.pyfunc.load_model(connect().download_artifacts(result.run_id, "model"))
    answer = served.predict(pandas.DataFrame({"video": [str(footage / "videos" / "val1.mp4")]}))
    assert len(answer["events"][0]) == len(captions["val1"])


@pytest.mark.parametrize("suffix", ["json", "parquet", "csv"])
def test_predictions_are_labels_that_are_marked_as_a_models(
    footage, captions, no_ray, videos, tmp_path, caplog, suffix
):
    out = tmp_path / f"labels.{suffix}"
    dvcray.predict("pretrained", videos, out, overrides=footage.tiny, precision="float32")
    assert_same(out, captions, [f"val{number}" for number in range(4)])
    assert read_predictions(out)["val0"][0].sentence_confidence
    assert sorted(file.name for file in tmp_path.iterdir()) == [".dvcray", out.name, "videos"]
    assert not dvcray.evaluate(out, footage / "val.json").model_labelled
    assert "model-labelled" not in caplog.text
    assert dvcray.evaluate(out, out).to_json()["model_labelled"]
    assert "the references are model-labelled" in caplog.text


def test_a_backbone_that_a_table_has_decided_is_not_ignored(footage, tmp_path):
    other = footage.tiny | {"data.backbone": "facebook/dinov2-small"}
    with pytest.raises(InputError, match="backbone is facebook/dinov2-small, but"):
        dvcray.predict("pretrained", footage / "table", tmp_path / "out.json", overrides=other)


def test_force_promotes_a_model_whose_videos_are_gone(footage, no_ray, videos):
    data = {"data.videos": videos, "data.val": footage / "val.json", "name": "gone"}
    table = dvcray.inspect(dvcray.train("pretrained", footage.tiny | data).model_uri)["table"]
    shutil.rmtree(videos)
    with pytest.raises(InputError, match="no longer there"):
        dvcray.promote("gone", 1, features=table)
    assert dvcray.promote("gone", 1, features=table, force=True).forced


def test_a_cut_off_job_goes_on_and_redoes_only_what_changed(footage, captions, videos, tmp_path):
    out, options = tmp_path / "out.json", {"overrides": footage.tiny, "precision": "float32"}
    with watched(cut_off_after=2), pytest.raises(KeyboardInterrupt):
        dvcray.predict("pretrained", videos, out, **options)
    assert not out.exists()
    shutil.copy(footage / "videos" / "val4.mp4", videos / "val1.mp4")
    with watched() as calls:
        assert dvcray.predict("pretrained", videos, out, **options).num_videos == 4
    assert calls == [("EmbedFrames", ["val1"]), ("DescribeClips", ["val1", "val2", "val3"])]
    assert_same(out, captions | {"val1": captions["val4"]}, ["val0", "val1", "val2", "val3"])


@pytest.mark.parametrize("from_table", [False, True])
@pytest.mark.parametrize("is_trained", [False, True])
def test_a_finished_job_does_only_what_is_new_or_changed(
    footage, pdvc, videos, tmp_path, from_table, is_trained
):
    model, overrides = (pdvc, {}) if is_trained else ("pretrained", footage.tiny)
    source, out = tmp_path / "table" if from_table else videos, tmp_path / "out.csv"

    def predict(**options):
        if from_table:
            extract_locally(videos, source, footage / "backbone")
        with watched() as calls:
            dvcray.predict(model, source, out, **{"overrides": overrides} | options)
        return calls[-1][1] if calls else []

    assert predict() == ["val0", "val1", "val2", "val3"]
    assert predict() == []
    shutil.copy(footage / "videos" / "val4.mp4", videos)
    shutil.copy(footage / "videos" / "train1.mp4", videos / "val1.mp4")
    assert predict() == ["val1", "val4"]
    patched = {key: told(events) for key, events in read_predictions(out).items()}
    assert len(predict(fresh=True)) == 5
    assert {key: told(events) for key, events in read_predictions(out).items()} == patched
    if not is_trained:
        assert predict(overrides=overrides | {"model.describer.batch_size": 3}) == []
        assert len(predict(overrides=overrides | {"model.granularity": "fine"})) == 5


def test_a_segmenter_of_the_same_weights_and_other_settings_is_another_model(
    footage, pdvc, videos, tmp_path
):
    segmenter = shutil.copytree(pdvc, tmp_path / "segmenter")
    overrides, out = footage.tiny | {"segmenter": segmenter}, tmp_path / "out.json"
    with watched() as calls:
        dvcray.predict("pretrained", videos / "val0.mp4", out, overrides=overrides)
        card = json.loads((segmenter / "model.json").read_text())
        card["model"]["recall_weight"] += 1
        (segmenter / "model.json").write_text(json.dumps(card))
        dvcray.predict("pretrained", videos / "val0.mp4", out, overrides=overrides)
    assert calls.count(("DescribeClips", ["val0"])) == 2


def test_one_new_video_of_another_duration_does_not_condemn_its_labels(
    pdvc, no_ray, videos, tmp_path, caplog
):
    def predict(out):
        return dvcray.predict(pdvc, videos, tmp_path / out, segments=labels)

    span, labels = {"timestamps": [[0, 1]], "sentences": ["Cut."]}, tmp_path / "labels.json"
    spans = {f"val{number}": span for number in range(3)}
    labels.write_text(json.dumps(spans))
    predict("out.json")
    labels.write_text(json.dumps(spans | {"val3": span | {"duration": 500}}))
    assert predict("out.json").num_videos == 4
    assert "'val3' lasts 500 s here" in caplog.text
    labels.write_text(json.dumps({"val3": span | {"duration": 500}}))
    with pytest.raises(InputError, match="'val3' lasts 500 s here"):
        predict("alone.json")


@pytest.mark.parametrize("stored", [os.fspath, of_fixed_size])
def test_a_tables_times_never_meet_the_pixels_of_another_video(
    footage, no_ray, videos, tmp_path, stored
):
    table, out = tmp_path / "table", tmp_path / "out.json"
    stored(videos / "val1.mp4")
    extract_locally(videos, table, footage / "backbone")
    stored(write_numbered(videos / "val1.mp4", steady(3)))
    os.utime(videos / "val2.mp4", (0, 0))  # As a copy to another disk does.
    [failure] = dvcray.predict("pretrained", table, out, overrides=footage.tiny).failed
    assert failure.path == str(videos / "val1.mp4")
    assert "has changed since its features were made" in failure.reason
    assert sorted(read_predictions(out)) == ["val0", "val2", "val3"]
    extract_locally(videos, table, footage / "backbone")
    assert not dvcray.predict("pretrained", table, out, overrides=footage.tiny).failed
    assert read_predictions(out)["val1"][-1].end_seconds == 3


def test_a_changed_video_is_noticed_if_its_transcript_came_before_its_frames(
    footage, no_ray, videos, tmp_path
):
    table, out, video = tmp_path / "table", tmp_path / "out.json", videos / "val1.mp4"
    (transcript := tmp_path / "val1.srt").write_text("1\n00:00:00,000 --> 00:00:02,000\nHello.\n")
    dvcray.import_transcripts(transcript, table)
    of_fixed_size(video)
    dvcray.extract(videos, table, backbone=footage / "backbone")
    of_fixed_size(write_numbered(video, steady(3)))
    [failure] = dvcray.predict("pretrained", table, out, overrides=footage.tiny).failed
    assert "has changed since its features were made" in failure.reason


def test_a_video_finds_its_imported_row_whichever_has_the_prefix(footage, videos, tmp_path):
    [row] = FeatureTable.open(footage / "table").read(["val0"])
    np.save(tmp_path / "v_val0.npy", row.first_stream.features)
    table = tmp_path / "table"
    dvcray.import_features(
        tmp_path / "v_val0.npy", table, fps=1, backbone=str(footage / "backbone")
    )
    with watched() as calls:
        dvcray.predict(
            "pretrained",
            videos / "val0.mp4",
            tmp_path / "out.json",
            features=table,
            overrides=footage.tiny,
        )
        assert (
            dvcray.extract(videos / "val0.mp4", table, backbone=footage / "backbone").skipped == 1
        )
    assert calls == [("DescribeClips", ["v_val0"])]


def test_any_model_takes_videos_and_a_given_table_is_reused(
    footage, pdvc, no_ray, videos, tmp_path
):
    table, out = tmp_path / "table", tmp_path / "out.json"
    dvcray.predict(pdvc, videos, out, features=table, precision="float32")
    assert_same(
        out,
        dvcray.caption(pdvc, videos, precision="float32").events,
        ["val0", "val1", "val2", "val3"],
    )
    parts = {file: file.stat().st_mtime_ns for file in table.glob("*.parquet")}
    dvcray.predict("pretrained", videos, out, features=table, overrides=footage.tiny)
    assert {file: file.stat().st_mtime_ns for file in table.glob("*.parquet")} == parts
    assert len(FeatureTable.open(table).durations) == 4

    (videos / "val2.mp4").unlink()
    result = dvcray.predict("pretrained", table, out, overrides=footage.tiny)
    assert (result.num_videos, [f.path for f in result.failed]) == (3, [str(videos / "val2.mp4")])
    assert "no longer there" in result.failed[0].reason


def test_ray_gives_the_captions_of_one_process_and_lists_what_fails(
    footage, captions, ray_cluster, videos, tmp_path, caplog
):
    caplog.set_level(logging.INFO, "dvcray")
    (videos / "broken.mp4").write_text("no video")
    out, options = tmp_path / "out.parquet", {"overrides": footage.tiny, "precision": "float32"}
    result = dvcray.predict("pretrained", videos, out, workers=1, **options)
    assert [failure.path for failure in result.failed] == [str(videos / "broken.mp4")]
    assert_same(out, captions, ["val0", "val1", "val2", "val3"])
    (videos / "broken.mp4").unlink()
    assert dvcray.predict("pretrained", videos, out, **options).failed == ()
    assert "Nothing is new or changed" in caplog.text
    assert not (tmp_path / "out.parquet.partial").exists()
