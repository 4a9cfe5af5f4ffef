"""A camera's archive: names repeat from year to year, folders move, and videos are deleted."""

import json
import re
import shutil

import pyarrow.parquet as pq
import pytest

import dvcray
from dvcray.annotations.files import read_annotations
from dvcray.api.executors import LocalExecutor
from dvcray.features.table import FeatureTable
from dvcray.training.features import with_table
from dvcray.training.splits import load_splits, video_files, with_features
from tests.video.numbered import of_fixed_size, steady, write_numbered

pytestmark = pytest.mark.usefixtures("no_ray")

LABELS = "video,start,end,sentence\n2023/IMG_1.mp4,0,1,a red ball\n2024/IMG_1.mp4,0,1,a blue box\n"


@pytest.fixture
def archive(tmp_path):
    """Each video is known by its duration."""
    for seconds, name in enumerate(["2023/IMG_1", "2023/IMG_2", "2024/IMG_1"], 2):
        write_numbered(tmp_path / "archive" / f"{name}.mp4", steady(seconds))
    (tmp_path / "labels.csv").write_text(LABELS)
    return tmp_path / "archive"


@pytest.fixture
def extract(footage, tmp_path):
    def run(*sources, **options):
        return dvcray.extract(sources, tmp_path / "table", backbone=footage / "backbone", **options)

    return run


def durations(tmp_path):
    table = FeatureTable.open(tmp_path / "table")
    assert sorted(pq.read_table(tmp_path / "table")["id"].to_pylist()) == list(table.durations)
    return {key: round(seconds) for key, seconds in table.durations.items()}


def sentences(videos):
    return {key: video.events[0].sentence for key, video in videos.items()}


def test_namesakes_extracted_together_keep_their_ids_when_taken_apart(archive, extract, tmp_path):
    assert extract(archive).written == 3
    assert extract(archive / "2024").to_json() == {"written": 0, "skipped": 1, "failed": []}
    assert durations(tmp_path) == {"2023/IMG_1": 2, "IMG_2": 3, "2024/IMG_1": 4}


@pytest.mark.parametrize("is_first_disk_away", [False, True])
@pytest.mark.parametrize("second", ["2024", "."])
def test_a_later_namesake_leaves_the_stored_id(
    archive, extract, tmp_path, second, is_first_disk_away
):
    extract(archive / "2023")
    if is_first_disk_away:
        shutil.rmtree(archive / "2023")
    assert extract(archive / second).written == 1
    assert durations(tmp_path) == {"IMG_1": 2, "IMG_2": 3, "2024/IMG_1": 4}
    labelled = with_features(tmp_path / "labels.csv", FeatureTable.open(tmp_path / "table"))
    assert sentences(labelled) == {"IMG_1": "a red ball", "2024/IMG_1": "a blue box"}


def test_a_table_of_the_last_format_gains_a_namesake(archive, extract, tmp_path):
    extract(archive / "2023")
    manifest = json.loads((file := tmp_path / "table" / "_manifest.json").read_text())
    videos = {key: entry[:6] for key, entry in manifest["videos"].items()}
    file.write_text(json.dumps(manifest | {"format_version": 2, "videos": videos}))
    labelled = with_features(tmp_path / "labels.csv", FeatureTable.open(tmp_path / "table"))
    assert sentences(labelled) == {"IMG_1": "a red ball"}
    (archive / "2023" / "IMG_2.mp4").unlink()
    assert extract(archive, prune=True).written == 1
    assert durations(tmp_path) == {"IMG_1": 2, "2024/IMG_1": 4}


def test_an_archive_that_is_copied_or_moved_keeps_its_ids(archive, extract, tmp_path):
    extract(archive / "2023")
    extract(archive)
    copy = shutil.copytree(archive, tmp_path / "copy", copy_function=shutil.copy)
    extract(copy)
    (copy / "2024").rename(copy / "holiday")
    (copy / "2023" / "IMG_2.mp4").unlink()
    assert extract(copy, prune=True).pruned == ("IMG_2",)
    assert durations(tmp_path) == {"IMG_1": 2, "2024/IMG_1": 4}


def test_a_recording_of_the_same_name_and_size_keeps_an_unmounted_ones_row(extract, tmp_path):
    extract(of_fixed_size(write_numbered(tmp_path / "first" / "REC_1.mp4", steady(2))))
    (tmp_path / "first").rename(tmp_path / "unmounted")
    extract(of_fixed_size(write_numbered(tmp_path / "second" / "REC_1.mp4", steady(3))))
    assert durations(tmp_path) == {"REC_1": 2, "second/REC_1": 3}
    extract(tmp_path / "unmounted")
    assert durations(tmp_path) == {"REC_1": 2, "second/REC_1": 3}


def test_another_suffix_beside_a_stored_video_is_refused(archive, extract):
    extract(archive / "2023")
    twin = write_numbered(archive / "2023" / "IMG_2.mkv", steady(1))
    with pytest.raises(dvcray.InputError, match="both have the id 'IMG_2'"):
        extract(twin)


def test_pruning_keeps_to_the_folders_given(archive, extract, tmp_path):
    write_numbered(archive / "2023-more" / "IMG_9.mp4", steady(5))
    extract(archive)
    for name in ["2023/IMG_1.mp4", "2023-more/IMG_9.mp4", "2024/IMG_1.mp4"]:
        (archive / name).unlink()
    assert extract(archive / "2023").pruned is None
    assert len(durations(tmp_path)) == 4
    assert extract(archive / "2023", prune=True).to_json()["pruned"] == ["2023/IMG_1"]
    assert durations(tmp_path) == {"IMG_2": 3, "2024/IMG_1": 4, "IMG_9": 5}


def test_a_limit_prunes_nothing_that_is_there(archive, extract):
    extract(archive)
    assert extract(archive, prune=True, limit=1).pruned == ()


@pytest.mark.parametrize("state", ["missing", "empty", "no videos", "link"])
def test_pruning_refuses_a_disk_that_is_not_mounted(archive, extract, tmp_path, state):
    extract(archive)
    (archive / "2023" / "IMG_2.mp4").unlink()
    shutil.rmtree(disk := archive / "2024")
    if state == "link":
        disk.symlink_to(tmp_path / "unmounted")
    elif state != "missing":
        disk.mkdir()
    if state == "no videos":
        (disk / ".DS_Store").touch()
    with pytest.raises(dvcray.InputError, match=r"2024: .*(nothing is pruned|no videos)"):
        extract(*([archive] if state == "link" else [archive / "2023", disk]), prune=True)
    assert len(durations(tmp_path)) == 3


@pytest.mark.parametrize("format", ["srt", "json", "csv", "text"])
def test_captions_of_namesakes_go_to_their_own_files(archive, footage, tmp_path, format):
    out = tmp_path / "captions"
    dvcray.caption("pretrained", archive, overrides=footage.tiny, format=format, out=out)
    ends = {key: round(v.events[-1].end_seconds) for key, v in read_annotations(out).items()}
    assert ends == {"2023/IMG_1": 2, "IMG_2": 3, "2024/IMG_1": 4}


def test_labels_by_path_become_subtitles_beside_their_videos(archive, tmp_path):
    dvcray.convert(tmp_path / "labels.csv", archive, format="srt")
    assert "a blue box" in (archive / "2024" / "IMG_1.srt").read_text()
    expected = {"2023/IMG_1": "a red ball", "2024/IMG_1": "a blue box"}
    assert sentences(read_annotations(archive)) == expected


@pytest.mark.parametrize("key", ["../a", "x/../../a", "/a", "x//a"])
def test_an_id_cannot_lead_subtitles_out_of_their_folder(tmp_path, key):
    (tmp_path / "labels.csv").write_text(f"video,start,end,sentence\n{key},0,1,words\n")
    with pytest.raises(dvcray.InputError, match="cannot be a file's name"):
        dvcray.convert(tmp_path / "labels.csv", tmp_path / "subs", format="srt")


def test_predictions_and_their_report_keep_a_tables_ids(archive, extract, footage, tmp_path):
    extract(archive / "2023")
    options = {"features": tmp_path / "table", "videos_in": tmp_path / "labels.csv"}
    dvcray.predict("pretrained", archive, tmp_path / "p.json", overrides=footage.tiny, **options)
    results = json.loads((tmp_path / "p.json").read_text())["results"]
    ends = {key: round(events[-1]["timestamp"][1]) for key, events in results.items()}
    assert ends == {"IMG_1": 2, "2024/IMG_1": 4}

    dvcray.report(tmp_path / "p.json", tmp_path / "r.html", videos=archive, thumbnails=0)
    page = (tmp_path / "r.html").read_text()
    content = json.loads(re.search(r'type="application/json"[^>]*>(.*?)</script>', page, re.S)[1])
    urls = {each["id"]: each["url"] for each in content["videos"]}
    assert urls == {"IMG_1": "archive/2023/IMG_1.mp4", "2024/IMG_1": "archive/2024/IMG_1.mp4"}


def test_training_finds_each_namesakes_file(archive, extract, footage, tmp_path):
    extract(archive / "2023")
    header, first, second = LABELS.splitlines()
    (tmp_path / "train.csv").write_text(f"{header}\n{second}\n")
    (tmp_path / "val.csv").write_text(f"{header}\n{first}\n")
    data = {"videos": archive, "features": tmp_path / "table"}
    data |= {"train": tmp_path / "train.csv", "val": tmp_path / "val.csv"}
    changes = {f"data.{key}": value for key, value in data.items()}
    changes |= {"trainer.epochs": 1, "storage": tmp_path / "runs"}
    config = with_table(footage.writer_config(changes), None, LocalExecutor())
    assert durations(tmp_path) == {"IMG_1": 2, "IMG_2": 3, "2024/IMG_1": 4}
    splits, files = load_splits(config.data), video_files(config.data)
    assert (list(splits.train), sentences(splits.val[0])) == (
        ["2024/IMG_1"],
        {"IMG_1": "a red ball"},
    )
    assert str(files["IMG_1"]) == str(archive / "2023" / "IMG_1.mp4")
