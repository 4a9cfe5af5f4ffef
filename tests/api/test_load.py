"""A model that is loaded once, and the parts that another package adds to one."""

import shutil
from unittest.mock import patch

import pandas
import pytest

import dvcray
from dvcray import InputError
from dvcray.annotations.files import read_predictions
from dvcray.api.model_argument import open_captioner
from dvcray.features.table import FeatureTable
from dvcray.pipeline.clips import DecodeClips
from dvcray.pipeline.events import event_stages
from dvcray.pipeline.streams import Producers
from dvcray.pipeline.tables import ReadTable, table_records
from dvcray.storage.location import Location
from dvcray.tracking.store import connect
from dvcray.video.backbone import Backbone
from tests.local import extract_locally
from tests.speech.narration import ffmpeg

PLUGINS = {"model.describer.kind": "colour", "model.segmenter.kind": "steps"}
PLUGINS |= {"model.segmenter.seconds": 2, "model.describer.subject": "It"}
COLOURS = ["It is red.", "It stays red.", "It is blue.", "It stays blue.", "It is blue."]


@pytest.fixture(scope="module")
def model(footage):
    return dvcray.load(overrides=footage.tiny, precision="float32")


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    """Four seconds of red, and five of blue."""
    graph = "color=red:32x32:d=4[a];color=blue:32x32:d=5[b];[a][b]concat"
    ffmpeg("-filter_complex", graph, file := tmp_path_factory.mktemp("painted") / "wall.mp4")
    return file


def test_it_loads_each_network_once_and_then_needs_no_files(footage, tmp_path):
    video = footage / "videos" / "val0.mp4"
    expected = dvcray.caption(video, overrides=footage.tiny, precision="float32").events
    copies = {
        key: shutil.copytree(footage.tiny[key], tmp_path / key)
        for key in ("data.backbone", "model.describer.name")
    }
    with patch.object(Backbone, "__init__", autospec=True, side_effect=Backbone.__init__) as made:
        loaded = dvcray.load(overrides=footage.tiny | copies, precision="float32")
        shutil.rmtree(tmp_path)
        assert [loaded.caption(video).events for _ in range(2)] == [expected] * 2
    assert made.call_count == 1


def test_bytes_give_the_captions_of_their_file(model, footage):
    video = footage / "videos" / "val1.mp4"
    result = model.caption([video, video.read_bytes(), b"no video"])
    assert result.events["1"] == result.events["val1"]
    assert "not a video" in result.failed["2"]
    assert list(model.caption({"mine": video.read_bytes()}).events) == ["mine"]
    with pytest.raises(InputError, match="not a video"):
        model.caption(b"no video")

    frame = result.to_pandas()
    assert list(frame.columns[:4]) == ["video", "start_seconds", "end_seconds", "sentence"]
    assert list(frame[frame.video == "val1"].sentence) == [
        e.sentence for e in result.events["val1"]
    ]


def test_a_remote_video_is_fetched_once(model, footage):
    video, fetched = footage / "videos" / "val1.mp4", []

    def download(location, local):
        fetched.append(shutil.copy(video, local))

    with patch.object(Location, "download_to", download):
        result = model.caption({"far": "s3://bucket/far.mp4"})
    assert result.events["far"] == model.caption(video).events["val1"]
    assert [file.exists() for file in fetched] == [False]


def test_every_node_must_see_the_videos_only_of_a_model_that_decodes_them(footage):
    table = FeatureTable.open(footage / "table")
    records = table_records(table, ["val0"], {})
    with open_captioner("pretrained", footage.tiny, Producers(), table.spec) as trained:
        stages = [ReadTable(table), *event_stages(trained)]
    paths = {k: v for stage in stages for k, v in stage.paths(records).items()}
    assert paths["the videos"] == [Location.of(footage / "videos" / "val0.mp4")]
    assert DecodeClips(dvcray.DescriberConfig(max_frames=0), 0).paths(records) == {}


def test_it_is_a_stage_in_a_users_own_pipeline(model, footage, ray_cluster):
    import ray.data

    videos = [footage / "videos" / f"val{number}.mp4" for number in range(2)]
    expected = [[e.sentence for e in each] for each in model.caption(videos).events.values()]
    rows = [{"n": n, "bytes": file.read_bytes()} for n, file in enumerate(videos)]
    dataset = ray.data.from_items([*rows, {"n": 2, "bytes": b"no video"}], override_num_blocks=1)
    *good, bad = dataset.map_batches(model).take_all()
    assert [[event["sentence"] for event in row["events"]] for row in good] == expected
    assert (bad["n"], bad["events"], "not a video" in bad["error"]) == (2, None, True)
    by_path = model(pandas.DataFrame({"video": [str(videos[0]), None]})).to_pylist()
    assert [event["sentence"] for event in by_path[0]["events"]] == expected[0]
    assert by_path[1]["error"]


def test_an_added_describer_sees_the_earlier_pass_and_is_registered_with_its_code(
    footage, painted, no_ray, tmp_path
):
    settings = PLUGINS | {"data.backbone": footage / "backbone", "name": "colours"}
    result = dvcray.train("pretrained", settings)
    events = dvcray.caption(result.model_uri, painted).events["wall"]
    assert [event.start_seconds for event in events] == [0, 2, 4, 6, 8]
    assert [event.sentence for event in events] == COLOURS
    connect().download_artifacts(result.run_id, "model/code", str(tmp_path))
    [entry_points] = tmp_path.glob("**/entry_points.txt")
    assert "[dvcray.describers]\ncolour = " in entry_points.read_text()


def test_ray_describes_in_the_same_passes(footage, painted, ray_cluster, tmp_path):
    settings = PLUGINS | {"data.backbone": footage / "backbone"}
    extract_locally(painted, tmp_path / "table", footage / "backbone")
    result = dvcray.predict(
        "pretrained", tmp_path / "table", tmp_path / "out.json", overrides=settings
    )
    assert [event.sentence for event in read_predictions(result.file)["wall"]] == COLOURS
    assert list(result.to_pandas().sentence) == COLOURS


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.describer.kind": "color"}, "'color' is not one of colour, transformers"),
        ({"model.segmenter.kind": "step"}, "'step' is not one of change-points, steps"),
        (PLUGINS | {"model.segmenter.second": 1}, "did you mean 'model.segmenter.seconds'"),
    ],
)
def test_an_added_parts_config_is_checked(changes, message):
    with pytest.raises(InputError, match=message):
        dvcray.load(overrides=changes)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"describe": lambda self, clips: [["a wall"]] * len(clips)}, r"Candidate, .* \['a wall"),
        ({"describe": lambda self, clips: [dvcray.Candidate("a")] * len(clips)}, "a list of"),
        ({"describe": lambda self, clips: ["a wall"] * len(clips)}, "describer failed: a wall"),
        ({"passes": lambda self, events: range(len(events))}, "gave 4, and its num_passes is 2"),
        ({"num_passes": 0}, "num_passes must be at least 1"),
    ],
)
def test_a_describers_mistake_is_named(footage, painted, members, message):
    settings = PLUGINS | {"data.backbone": footage / "backbone"}
    with (
        patch.multiple("dvcray_example.colours.ColourDescriber", **members),
        pytest.raises(InputError, match=message),
    ):
        dvcray.caption(painted, overrides=settings)
