import torch
from torch.testing import assert_close

from dvcray.models.ops.inputs import Inputs, frame_changes
from dvcray.models.pdvc.batch import Videos
from dvcray.models.pdvc.config import InputConfig
from tests.models.tiny_pdvc import fresh_model, make_examples, phase_of

NEXT_FRAME = 3


def test_the_published_settings_change_nothing_and_draw_no_random_number():
    frames, before = torch.randn(2, 9, 5).half(), torch.get_rng_state()
    inputs = Inputs(InputConfig(), 5)
    assert torch.equal(inputs(frames), frames)
    assert torch.equal(torch.get_rng_state(), before)
    assert not inputs.state_dict()


def test_the_training_frames_come_out_centred_and_of_unit_size():
    # More videos than are read at once.
    model, examples = fresh_model(inputs=InputConfig(standardize=True)), make_examples(*[1] * 20)
    for example in examples:
        example.video.streams["noise"].features[:] += 7
    phase_of(model).prepare(iter(examples))
    videos = Videos.collate([example.video for example in examples], model.num_input_frames)
    frames = model.inputs(videos.features).flatten(0, 1)
    assert frames.mean(0).abs().max() < 1e-5
    assert_close(frames.square().sum(1).mean(), torch.tensor(1.0))


def test_change_peaks_at_a_cut():
    frames = torch.eye(4)[[0] * 5 + [1] * 7][None]
    to_next = frame_changes(frames)[0, :, NEXT_FRAME]
    assert (to_next > to_next.min()).nonzero().tolist() == [[4]]


def test_change_does_not_depend_on_what_is_shown():
    torch.manual_seed(0)
    frames, (rotation, _) = torch.randn(2, 12, 6), torch.linalg.qr(torch.randn(6, 6))
    assert_close(frame_changes(3 * frames @ rotation), frame_changes(frames), atol=1e-4, rtol=0)


def test_a_still_or_black_video_has_no_motion():
    changes = frame_changes(torch.stack([torch.ones(12, 6), torch.zeros(12, 6)]))
    assert_close(changes, torch.tensor([-1.0] * 7 + [0.0] * 7).expand(2, 12, -1), atol=1e-4, rtol=0)


def test_dropout_thins_the_features_in_training_and_spares_their_change():
    torch.manual_seed(0)
    inputs, frames = Inputs(InputConfig(dropout=0.8, change=True), 50), torch.randn(4, 20, 50)
    training, evaluating = inputs(frames), inputs.eval()(frames)
    assert 0.75 < (training[..., :50] == 0).float().mean() < 0.85
    assert torch.equal(evaluating[..., :50], frames / 4)
    assert torch.equal(training[..., 50:], evaluating[..., 50:])
