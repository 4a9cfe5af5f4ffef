import json
import re
from pathlib import Path

import yaml

import dvcray
from dvcray.config.files import apply_overrides
from tests.toy_set import RECIPE_COUNT, TINY_MODEL
from workflows.few_labels import make_parser, run, split


def test_a_writer_with_the_better_finder_takes_the_place_of_pretrained(
    footage, no_ray, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "all.json").write_text(json.dumps(footage.labels("train") | footage.labels("val")))
    configs = {
        "pretrained": ("pretrained", footage.tiny),
        "segmenter": ("small/pdvc-plus", TINY_MODEL | RECIPE_COUNT),
        "writer": (
            "small/writer",
            footage.writer({"trainer.epochs": 10, "trainer.validate_every": 10}),
        ),
    }
    flags = ["few", "--videos", footage / "videos", "--labels", "all.json", "--out", "out"]
    flags += ["--backbone", footage / "backbone", "--segmenter-epochs", 1]
    for name, (base, keys) in configs.items():
        (tmp_path / f"{name}.yaml").write_text(
            yaml.safe_dump(apply_overrides({"extends": base}, keys))
        )
        flags += [f"--{name}", f"{name}.yaml"]
    assert run(make_parser().parse_args([*map(str, flags)])) == 0
    untrained, learnt = map(float, re.findall(r"F1 ([\d.]+)", capsys.readouterr().out))
    assert dvcray.inspect("models:/few/1")["type"] == "pretrained"
    champion = dvcray.inspect("models:/few@champion")
    assert (champion["type"], champion["videos"]) == ("writer", 9)
    assert bool(champion["segmenter"]) == (learnt > untrained)


def test_peoples_labels_are_held_out_and_no_file_is_replaced(tmp_path):
    video = {"duration": 9, "timestamps": [[0, 4]], "sentences": ["a dog runs."]}
    labels = {f"v{n}": video | {"model_labelled": n >= 6} for n in range(20)}
    (own := tmp_path / "train.json").write_text(text := json.dumps(labels))
    files = split(str(own), str(tmp_path))
    train, val = (json.loads(Path(file).read_text()) for file in files)
    assert len(val) == 5
    assert val.keys() < {f"v{n}" for n in range(6)}
    assert train.keys() == labels.keys() - val.keys()
    assert (own.read_text(), split(str(own), str(tmp_path))) == (text, files)


def test_the_split_of_an_earlier_release_is_kept_while_the_labels_stay(tmp_path):
    video = {"duration": 9, "timestamps": [[0, 4]], "sentences": ["a dog runs."]}
    for name, numbers in {"all": range(10), "train": range(5), "val": range(5, 10)}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps({f"v{n}": video for n in numbers}))
    former = f"{tmp_path}/train.json", f"{tmp_path}/val.json"
    assert split(f"{tmp_path}/all.json", str(tmp_path)) == former
    (tmp_path / "all.json").write_text(json.dumps({f"v{n}": video for n in range(11)}))
    assert split(f"{tmp_path}/all.json", str(tmp_path)) != former
