import pytest
import yaml

import dvcray
from dvcray.config.files import apply_overrides
from dvcray.features.result import TableUpdate
from tests.toy_set import TINY_MODEL, TINY_SGR, TINY_TUNER
from workflows.end_to_end import captioner_configs, make_parser, run

REQUIRED = "kitchen --videos videos --train train.json --val val.json --out kitchen"


@pytest.mark.parametrize(
    ("flags", "tuner", "captioners"),
    [
        ("", None, ["small/pdvc-plus"]),
        ("--pdvc p.yaml", None, ["p.yaml"]),
        ("--sgr s.yaml", None, ["small/pdvc-plus", "s.yaml"]),
        ("--tuner t.yaml --sgr s.yaml", "t.yaml", ["small/pdvc", "s.yaml"]),
        ("--tuner t.yaml --pdvc p.yaml --sgr s.yaml", "t.yaml", ["p.yaml", "s.yaml"]),
    ],
)
def test_a_tuner_and_sgr_are_trained_only_when_named(flags, tuner, captioners):
    options = make_parser().parse_intermixed_args(f"{REQUIRED} {flags} seed=1".split())
    assert (options.tuner, captioner_configs(options)) == (tuner, captioners)


def test_the_better_of_two_captioners_on_a_tuner_is_promoted(no_ray, toy, monkeypatch):
    monkeypatch.chdir(toy.folder)
    (toy.folder / "table").rename(toy.folder / "features")
    monkeypatch.setitem(vars(dvcray), "extract", lambda *_, **__: TableUpdate(0, 17, (), 0))
    tuner = TINY_TUNER | {"model.text_encoder": toy.text_encoder}
    for name, tiny in {"tuner": tuner, "pdvc": TINY_MODEL, "sgr": TINY_SGR}.items():
        config = apply_overrides({"extends": f"small/{name}"}, tiny)
        (toy.folder / f"{name}.yaml").write_text(yaml.safe_dump(config))
    flags = "pair --videos . --train train.json --val val.json --out ."
    flags += " --tuner tuner.yaml --pdvc pdvc.yaml --sgr sgr.yaml"
    assert run(make_parser().parse_intermixed_args(flags.split())) == 0
    models = [dvcray.inspect(f"models:/pair/{version}") for version in (1, 2)]
    assert [(each["type"], each["tuner"]) for each in models] == [
        ("pdvc", "conv1"),
        ("sgr", "conv1"),
    ]
    best = max(models, key=lambda each: each["scores"]["meteor"] + each["scores"]["soda_c"])
    assert dvcray.inspect("models:/pair@champion") == best
