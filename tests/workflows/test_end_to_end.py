import pytest

from workflows.end_to_end import captioner_configs, make_parser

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
