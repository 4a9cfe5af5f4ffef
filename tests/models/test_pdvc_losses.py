"""Against values worked out from the formulas, on numbers small enough to check."""

from math import exp, log

import numpy as np
import pytest
import torch

from dvcray.models.pdvc.batch import Segments
from dvcray.models.pdvc.config import MatchingCosts
from dvcray.models.pdvc.criterion import counter_loss, focal_loss
from dvcray.models.pdvc.decoder import Detections
from dvcray.models.pdvc.matcher import match, matching_costs
from dvcray.models.pdvc.spans import generalized_iou, refine
from tests.models.tiny_pdvc import VOCABULARY, fresh_model, losses_of, make_examples


def logits_of(*probabilities):
    return torch.tensor(probabilities).logit()


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ((0.3, 0.2), 1),
        ((0.4, 0.2), 1 / 3),
        ((0.3, 0.4), 1 / 2),
        ((0.9, 0.2), -1 / 2),
        ((0.3, 0), 0),
    ],
)
def test_generalized_iou(other, expected):
    actual = generalized_iou(torch.tensor([0.3, 0.2]), torch.tensor(other))
    assert actual.item() == pytest.approx(expected, abs=1e-4)


def test_refinement_adds_to_logits_and_a_bare_centre_has_no_length():
    changes = torch.tensor([log(3), -log(3)])
    assert refine(torch.tensor([0.25, 0.9]), changes).tolist() == pytest.approx([0.5, 0.75])
    assert refine(torch.tensor([0.25]), changes).tolist() == pytest.approx([0.5, 0.25])


def test_focal_loss():
    expected = 0.25 * 0.2**2 * -log(0.8) + 0.75 * 0.4**2 * -log(0.6)
    assert focal_loss(logits_of(0.8, 0.4), torch.tensor([1.0, 0])).item() == pytest.approx(expected)


@pytest.mark.parametrize("count", [2, 7], ids=["the top class", "beyond it"])
def test_counter_loss(count):
    terms = [
        1.0 * (1 - exp(-4 / 8)) * -log(0.9),
        0.7 * (1 - exp(-1 / 8)) * -log(0.5),
        0.4 * -log(0.8),
    ]
    prior = torch.tensor([0, 0.3, 0.6])
    actual = counter_loss(logits_of(0.1, 0.5, 0.8)[None], torch.tensor([count]), prior)
    assert actual.item() == pytest.approx(sum(terms) / 3)


def test_a_caption_head_that_knows_nothing_pays_log_vocabulary_per_sentence_and_layer():
    model = fresh_model()
    torch.nn.init.zeros_(model.caption_head.output.weight)
    loss = losses_of(model, make_examples(3, 2))["caption"]
    assert loss.item() == pytest.approx(2 * 5 * log(len(VOCABULARY)))


def test_matching_cost():
    detections = Detections(logits_of(0.8)[None], torch.tensor([[[0.3, 0.2]]]), None)
    cost = matching_costs(detections, torch.tensor([[[0.4, 0.2]]]), MatchingCosts())
    focal = 0.25 * 0.2**2 * -log(0.8) - 0.75 * 0.8**2 * -log(0.2)
    assert cost.item() == pytest.approx(2 * focal - 4 / 3, abs=1e-4)


def test_matching_is_best_overall_for_each_layer_and_ignores_padding():
    # The first query is the better one for both events; the second will do only for the first.
    spans = torch.tensor([[0.48, 0.3], [0.2, 0.3], [0.0, 0.01]])
    layers = torch.stack([spans, spans.flip(0)])[:, None]
    truth = torch.tensor([[[0.4, 0.3], [0.6, 0.3], [0.0, 0.0]]])
    segments = Segments(truth, torch.tensor([2]), np.array([2]))
    detections = Detections(torch.zeros(2, 1, 3), layers, None)
    matches = match(matching_costs(detections, segments.spans, MatchingCosts()), segments)
    pairs = np.stack([matches.layers, matches.queries, matches.slots], axis=1)
    assert pairs.tolist() == [[0, 0, 1], [0, 1, 0], [1, 1, 0], [1, 2, 1]]
