import json
import subprocess
import sys

import numpy as np
import pytest

from dvcray.features.table import FeatureTable
from tests.video.backbones import save_tiny_backbone
from tests.video.numbered import steady, write_numbered


def test_import_takes_several_annotation_files_and_exits_3_on_a_failure(run_cli, tmp_path):
    for key, seconds in [("a", 3), ("b", 5)]:
        np.save(tmp_path / f"{key}.npy", np.ones((4, 2)))
        video = {"duration": seconds, "timestamps": [], "sentences": []}
        (tmp_path / f"{key}.json").write_text(json.dumps({key: video}))
    (tmp_path / "c.npy").touch()
    command = ["import-features", ".", "--annotations", "a.json", "b.json", "--out", "table"]

    done = run_cli(*command, "--json", cwd=tmp_path)
    assert done.returncode == 3
    failure = {"path": str(tmp_path / "c.npy"), "reason": "the file is empty"}
    assert json.loads(done.stdout) == {"written": 2, "skipped": 0, "failed": [failure]}
    assert FeatureTable.open(tmp_path / "table").durations == {"a": 3, "b": 5}

    done = run_cli(*command, "--max-failed", 1, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "table: 0 written, 2 already there, 1 failed\n")
    assert "c.npy: the file is empty" in done.stderr


def test_bad_input_exits_2_with_one_line(run_cli, tmp_path):
    done = run_cli("extract", tmp_path / "absent", "--out", tmp_path / "table")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == f"error: {tmp_path / 'absent'}: no such file or folder\n"


@pytest.mark.ray
@pytest.mark.long
def test_extract_reports_its_work_and_a_rerun_loads_nothing_heavy(run_cli, tmp_path):
    save_tiny_backbone(tmp_path / "backbone")
    write_numbered(tmp_path / "videos" / "a.mp4", steady(2))
    (tmp_path / "videos" / "b.mp4").touch()
    command = ["extract", "videos", "--out", "table", "--backbone", "backbone", "--json"]

    done = run_cli(*command, "--device", "cpu", cwd=tmp_path)
    assert done.returncode == 3, done.stderr
    failure = {"path": str(tmp_path / "videos" / "b.mp4"), "reason": "the file is empty"}
    assert json.loads(done.stdout) == {"written": 1, "skipped": 0, "failed": [failure]}
    assert "Device: cpu" in done.stderr

    timed = [sys.executable, "-X", "importtime", "-m", "dvcray", *command, "--limit", "1"]
    done = subprocess.run(timed, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == {"written": 0, "skipped": 1, "failed": []}
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyarrow" in imported
    assert not imported & {"ray", "torch", "transformers"}
