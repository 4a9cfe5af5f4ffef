import shutil

import numpy as np
import pytest

import dvcray
from dvcray.features.table import FeatureTable


def test_a_later_job_replaces_a_row_only_if_its_file_is_gone_or_copied(tmp_path):
    for number, split in enumerate(["train", "val"]):
        (tmp_path / split).mkdir()
        np.save(tmp_path / split / "001.npy", np.full((4, 2), number))
    shutil.copytree(tmp_path / "train", tmp_path / "copy", copy_function=shutil.copy)

    def add(split):
        return dvcray.import_features(tmp_path / split, tmp_path / "table", fps=1).written

    assert (add("train"), add("copy")) == (1, 0)
    with pytest.raises(
        dvcray.InputError, match=r"train/001.npy and .*val/001.npy both have the id"
    ):
        add("val")
    shutil.rmtree(tmp_path / "train")
    assert add("val") == 1


def test_an_id_that_differs_by_its_v_prefix_is_the_same_row(tmp_path):
    np.save(tmp_path / "v_a.npy", np.ones((4, 2)))
    dvcray.import_features(tmp_path / "v_a.npy", tmp_path / "table", fps=1)
    (tmp_path / "v_a.npy").unlink()
    np.save(tmp_path / "a.npy", np.ones((6, 2)))
    dvcray.import_features(tmp_path / "a.npy", tmp_path / "table", fps=1)
    assert FeatureTable.open(tmp_path / "table").durations == {"v_a": 6}
