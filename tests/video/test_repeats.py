from unittest.mock import patch

import numpy as np

from dvcray.api.model_argument import open_captioner
from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import Location
from dvcray.video.backbone import Backbone
from dvcray.video.featurizer import Featurizer
from dvcray.video.repeats import RepeatFinder, Role, fill_skipped
from tests.video.numbered import write_pictures

CHANGED, DUE, SKIPPED = Role


def plain(*colours):
    return [np.full((64, 64, 3), colour, np.uint8) for colour in colours]


def test_a_still_picture_is_seen_now_and_then_and_a_cut_at_once():
    roles = [*map(RepeatFinder().role_of, plain(*range(80, 86), (200, 0, 0), (201, 0, 0)))]
    assert roles == [CHANGED, SKIPPED, SKIPPED, SKIPPED, DUE, SKIPPED, CHANGED, SKIPPED]


def test_slow_change_adds_up():
    assert [*map(RepeatFinder().role_of, plain(70, 90, 110))] == [CHANGED, SKIPPED, CHANGED]


def test_skipped_rows_are_interpolated_but_never_across_a_cut():
    features = np.array([[0], [np.nan], [np.nan], [np.nan], [4], [np.nan], [9], [np.nan]], "f2")
    roles = [CHANGED, SKIPPED, SKIPPED, SKIPPED, DUE, SKIPPED, CHANGED, SKIPPED]
    fill_skipped(features, np.array(roles, np.int8))
    assert features.ravel().tolist() == [0, 1, 2, 3, 4, 4, 9, 9]


def test_only_features_that_are_thrown_away_skip_repeats(footage, tmp_path):
    file = write_pictures(tmp_path / "a.mp4", plain(*[80] * 10, *[(200, 0, 0)] * 10), rate=1)
    found, num_seen = {}, {}
    for is_kept in (False, True):
        with open_captioner("pretrained", footage.tiny, keeps_features=is_kept) as model:
            featurizer = Featurizer(model.card.features, Hardware.choose("cpu", "float32"))
        with patch.object(Backbone, "embed", autospec=True, side_effect=Backbone.embed) as embed:
            found[is_kept] = featurizer.features_of("a", Location.of(file)).first_stream.features
        num_seen[is_kept] = sum(len(call.args[1]) for call in embed.call_args_list)
    assert num_seen == {False: 6, True: 20}
    np.testing.assert_allclose(found[False], found[True], atol=0.02)
