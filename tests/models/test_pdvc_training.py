import dataclasses
from collections import Counter

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from dvcray.events import Event, spans_of, temporal_iou
from dvcray.runtime.hardware import Hardware
from dvcray.training.step import TrainingStep
from tests.models.plain_pdvc import PlainPDVC
from tests.models.tiny_pdvc import (
    ALL_VARIANTS,
    VARIANTS,
    collate,
    fresh_model,
    gradients_of,
    losses_of,
    make_examples,
    phase_of,
    shaken_model,
)

each_variant = pytest.mark.parametrize("variant", ALL_VARIANTS.values(), ids=ALL_VARIANTS)
# With none, and with more than both the queries and the counter's classes.
EVENT_COUNTS = (3, 0, 8, 1)


def added(videos_losses):
    total = Counter()
    for losses in videos_losses:
        total.update(losses)
    return dict(total)


def assert_same_losses_and_gradients(model, actual, expected):
    assert_close(actual, expected, rtol=1e-5, atol=1e-5)
    actual, expected = (gradients_of(model, sum(each.values())) for each in (actual, expected))
    for name, gradient in expected.items():
        assert (actual[name] - gradient).norm() <= 1e-4 * gradient.norm() + 1e-5, name


@pytest.mark.parametrize(
    "variant",
    [*VARIANTS.values(), {"num_decoder_layers": 3}, {"num_decoder_layers": 1, "num_levels": 1}],
    ids=[*VARIANTS, "deep", "shallow"],
)
def test_losses_and_gradients_equal_the_plain_form(variant):
    model, examples = shaken_model(**variant), make_examples(*EVENT_COUNTS)
    expected = added(map(PlainPDVC(model).losses, examples))
    assert_same_losses_and_gradients(model, losses_of(model, examples), expected)


@each_variant
def test_a_batch_equals_its_videos_one_by_one(variant):
    model, examples = shaken_model(**variant), make_examples(*EVENT_COUNTS)
    expected = added(losses_of(model, [example]) for example in examples)
    assert_same_losses_and_gradients(model, losses_of(model, examples), expected)


@each_variant
def test_a_batch_with_no_events_gives_every_parameter_a_gradient(variant):
    model = shaken_model(**variant, dropout=0.1)
    losses = losses_of(model, make_examples(0, 0))
    assert losses.keys() == phase_of(model).loss_weights.keys()
    assert losses["caption"] == 0
    gradients = gradients_of(model, sum(losses.values()))
    assert all(gradient.isfinite().all() for gradient in gradients.values())


def test_a_video_with_no_events_teaches_that_there_are_none():
    model, examples = fresh_model(), make_examples(0)
    phase = phase_of(model, learning_rate=1e-2)
    before = losses_of(model, examples)
    step = TrainingStep(phase, Hardware.choose("cpu", "float32"))
    for _ in range(3):
        step([collate(phase, examples)], 1e-2)
    after = losses_of(model, examples)
    assert after["focal"] < before["focal"]
    assert after["counter"] < before["counter"]


def test_a_tiny_set_is_overfitted():
    stories = [
        [(0.1, 0.4, "add the oil."), (0.5, 0.9, "stir well.")],
        [
            (0.0, 0.2, "cut an onion."),
            (0.3, 0.6, "add an onion."),
            (0.7, 1.0, "stir the oil well."),
        ],
        [(0.2, 0.8, "cut the onion well.")],
    ]
    examples = []
    for example, story in zip(make_examples(0, 0, 0), stories, strict=True):
        seconds = example.video.duration_seconds
        events = tuple(Event(start * seconds, end * seconds, text) for start, end, text in story)
        examples.append(dataclasses.replace(example, events=events))
    model = fresh_model(num_encoder_layers=1)
    phase = phase_of(model)
    step, batch = TrainingStep(phase, Hardware.choose("cpu", "float32")), collate(phase, examples)
    for rate in np.linspace(8e-3, 0, 120):
        step([batch], rate)

    model.eval()
    found, described = phase.validate(examples), model.describe(examples)
    for example, events, segments in zip(examples, found, described, strict=True):
        sentences = [event.sentence for event in example.events]
        assert [event.sentence for event in events] == sentences
        assert [event.sentence for event in segments] == sentences
        assert temporal_iou(spans_of(events), spans_of(example.events)).diagonal().min() > 0.8


@each_variant
def test_bfloat16_keeps_losses_in_float32_and_near_their_values(variant, same_proposals):
    model, examples = shaken_model(**variant), make_examples(*EVENT_COUNTS)
    expected = losses_of(model, examples)
    with torch.autocast("cpu", torch.bfloat16):
        actual = losses_of(model, examples)
    assert_close(actual, expected, rtol=0.03, atol=0)
    gradients = [gradients_of(model, sum(each.values())).values() for each in (actual, expected)]
    vectors = map(torch.nn.utils.parameters_to_vector, gradients)
    assert torch.cosine_similarity(*vectors, dim=0) > 0.95


def test_bfloat16_does_not_round_detections():
    model = shaken_model()
    batch = collate(phase_of(model), make_examples(2))
    with torch.autocast("cpu", torch.bfloat16):
        decoded = model.decode(model.encode(batch.videos))
    for queries, detections in zip(decoded.layers, decoded.detections, strict=True):
        for tensor in (queries.references, *detections):
            assert tensor.dtype == torch.float32
            assert not torch.equal(tensor, tensor.bfloat16().float())


@each_variant
def test_features_that_are_not_finite_give_a_nan_loss_and_no_crash(variant):
    model, examples = shaken_model(**variant), make_examples(2, 3)
    examples[1].video.streams["noise"].features[:] = np.inf
    total = sum(losses_of(model, examples).values())
    total.backward()
    assert total.isnan()


def test_a_long_video_gives_a_subset_that_its_generator_decides():
    phase, examples = phase_of(fresh_model(max_events=3)), make_examples(9)
    whole = collate(phase_of(fresh_model()), examples)
    first, again, other = (phase.collate(examples, [np.random.default_rng(s)]) for s in (0, 0, 1))
    assert torch.equal(first.segments.spans, again.segments.spans)
    assert not torch.equal(first.segments.spans, other.segments.spans)
    slots = [whole.segments.spans[0].tolist().index(s) for s in first.segments.spans[0].tolist()]
    assert len(slots) == 3
    assert slots == sorted(set(slots))
    assert np.array_equal(first.words[0], whole.words[0, slots])


def test_only_events_that_can_get_a_query_count_as_captions():
    examples = make_examples(*EVENT_COUNTS)
    phase = phase_of(fresh_model())
    counts = {"focal": 12, "giou": 12, "counter": 4, "caption": 10}
    assert phase.count_targets(collate(phase, examples)) == counts
    phase = phase_of(fresh_model(given_segments=True))
    assert phase.count_targets(collate(phase, examples)) == {"caption": 12}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"count_prior": "training"}, [0.25, 0, 0.5, 0, 0, 0.25]),
        ({"count_prior": "training", "max_events": 4}, [0.25, 0, 0.5, 0, 0.25, 0]),
        ({"count_prior": "activitynet"}, [0, 0, 0.1934, 0.4121, 0.1889, 0.0781]),
    ],
)
def test_the_count_prior_is_saved_with_the_weights(changes, expected):
    model = fresh_model(**changes)
    phase_of(model).prepare(iter(make_examples(2, 0, 9, 2)))
    assert model.state_dict()["criterion.count_prior"].tolist() == pytest.approx(expected)
