import json
import re

import yaml

import dvcray
from dvcray.config.files import apply_overrides
from tests.toy_set import RECIPE_COUNT, TINY_MODEL
from workflows.few_labels import make_parser, run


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
