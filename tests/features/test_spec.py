import json
from dataclasses import asdict, replace

import pytest

from dvcray.config.validation import validate
from dvcray.errors import InputError
from dvcray.features.spec import FeatureSpec, StreamSpec
from tests.features.made import SPEC

IMPORTED = StreamSpec("features", 768, 1.0, "maker/model")
EXTRACTED = replace(IMPORTED, revision="abc", pooling="pooled", preprocessing="squashed to 224x224")


def require_match(ours, theirs):
    FeatureSpec((ours,)).require_match(FeatureSpec((theirs,)), "my-table")


def test_round_trips_through_json():
    assert validate(FeatureSpec, json.loads(json.dumps(asdict(SPEC))), "spec") == SPEC
    assert SPEC.width == 9
    assert str(SPEC) == "rgb (6 wide, 2 a second) + sound (3 wide, 1 a second)"


def test_what_an_import_leaves_unknown_is_no_difference():
    assert IMPORTED.differences(EXTRACTED) == EXTRACTED.differences(IMPORTED) == []
    assert replace(IMPORTED, fps=None).differences(EXTRACTED) == []


def test_the_same_weights_in_another_folder_are_no_difference():
    assert EXTRACTED.differences(replace(EXTRACTED, backbone="/moved")) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"width": 384}, "width is 384, not 768"),
        ({"fps": 2.0}, "fps is 2, not 1"),
        ({"backbone": "other/model", "revision": "d"}, "backbone is other/model, not maker/model"),
        ({"backbone": None, "revision": None}, "backbone is unnamed"),
        ({"revision": "def"}, "revision is def, not abc"),
        ({"pooling": "mean"}, "pooling is mean, not pooled"),
        ({"image_size": 112}, "image_size is 112, not the backbone's own"),
        ({"name": "rgb"}, "streams are rgb, not features"),
    ],
)
def test_a_difference_is_named(change, words):
    with pytest.raises(InputError, match=f"my-table: .*{words}"):
        require_match(EXTRACTED, replace(EXTRACTED, **change))
