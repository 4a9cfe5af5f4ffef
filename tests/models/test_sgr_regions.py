import math
from itertools import combinations_with_replacement

import numpy as np
import pytest
import torch

from dvcray.events import Event
from dvcray.features.record import Stream
from dvcray.models.sgr.config import LocaliserConfig, SGRConfig
from dvcray.models.sgr.localiser import balanced_loss, best_spans, region_labels
from dvcray.models.sgr.pairs import pair_up
from dvcray.models.sgr.snippets import Grid
from tests.models.tiny_sgr import make_video


def positives(start, end, num_snippets=30):
    [labels] = region_labels(np.array([[start, end]]), num_snippets, LocaliserConfig())
    return [np.flatnonzero(row).tolist() for row in labels]


def test_labels_are_the_snippets_more_than_half_inside_each_region():
    # Regions: 2.8 to 6.4, 8.2 to 19.0 and 20.8 to 24.4. Snippet 19 is covered by exactly half.
    assert positives(4.6, 22.6 - 1e-9) == [[3, 4, 5, 6], list(range(9, 19)), [21, 22, 23, 24]]
    # Regions: -1.2 to 1.2, 2.4 to 9.6 and 10.8 to 13.2, of which the video ends at 12.
    assert positives(0, 12, 13) == [[0, 1], list(range(3, 10)), [11, 12]]


def test_an_event_shorter_than_a_snippet_has_one_positive_in_each_row():
    assert positives(7.3, 7.6) == [[7], [7], [8]]


def test_the_balanced_loss_is_equation_9():
    scores = [[0.9, 0.2, 0.4, 0.1], [0.5, 0.6, 0.7, 0.2], [0.3, 0.3, 0.1, 0.8]]
    labels = [[1, 0, 0, 0], [0, 1, 1, 0], [0, 1, 1, 1]]
    expected = 0
    for row, truths in zip(scores, labels, strict=True):
        plus, minus = 4 / sum(truths), 4 / (4 - sum(truths))
        for score, truth in zip(row, truths, strict=True):
            expected -= (
                plus * truth * math.log(score) + minus * (1 - truth) * math.log(1 - score)
            ) / 4
    logits = torch.nn.functional.pad(torch.tensor([scores]).logit(), (0, 2), value=9)
    padded = torch.nn.functional.pad(torch.tensor([labels]), (0, 2)).bool()
    assert balanced_loss(logits, padded, torch.arange(6)[None] < 4) == pytest.approx(expected)


@pytest.mark.parametrize("label", [False, True])
def test_a_row_with_one_kind_of_label_has_a_finite_loss(label):
    labels, mask = torch.full((1, 3, 2), label), torch.ones(1, 2, dtype=torch.bool)
    assert balanced_loss(torch.zeros(1, 3, 2), labels, mask) == pytest.approx(3 * math.log(2))


def test_the_span_search_equals_brute_force():
    torch.manual_seed(0)
    scores, lengths = torch.rand(60, 3, 12), torch.arange(60) % 12 + 1
    spans, confidences = best_spans(scores, torch.arange(12) < lengths[:, None])
    for row, (start, centre, end) in enumerate(scores.tolist()):
        best, span = max(
            (start[first] + centre[(first + last) // 2] + end[last], [first, last])
            for first, last in combinations_with_replacement(range(lengths[row]), 2)
        )
        assert (spans[row].tolist(), confidences[row]) == (span, pytest.approx(best / 3))


def test_the_grid_reaches_both_ends_and_stretches_for_a_long_video():
    assert Grid.of(make_video(10), SGRConfig(snippet_seconds=3)) == Grid(4, 10)
    grid = Grid.of(make_video(100), SGRConfig(max_snippets=11))
    spans = grid.seconds(np.array([[0, 10], [3, 3], [0, 0]]))
    assert spans.tolist() == [[0, 100], [25, 35], [0, 5]]


def test_a_snippet_is_the_mean_of_its_time():
    stream = Stream(
        np.array([[0], [4], [8], [20]], np.float16), np.arange(4, dtype=np.float32) + 0.5
    )
    assert Grid(3, 4.0).pool(stream)[:, 0].tolist() == [0, 6, 20]
    assert Grid(5, 4.0).pool(stream)[:, 0].tolist() == [0, 2, 6, 14, 20]


@pytest.mark.parametrize(
    ("span", "reference", "moved"),
    [
        ([1, 9], "first", [1, 9]),
        # It overlaps the first more in seconds, and the second more in IoU.
        ([6, 15], "second", [10, 15]),
        ([2, 4], "first", [2, 6]),
        # It touches nothing, and may only double in length towards the nearest.
        ([24, 28], "third", [24, 32]),
    ],
)
def test_pairs_take_the_closest_reference_and_shift_within_the_limit(span, reference, moved):
    events = [Event(0, 10, "first"), Event(12, 15, "second"), Event(34, 40, "third")]
    paired = pair_up([(2,)], np.array([span]), Grid(41, 40.0), events, shift_below=0.5)
    assert paired.references == (reference,)
    if span == [2, 4]:
        assert paired.spans.tolist()[0] in ([0, 4], [1, 5], [2, 6])
    else:
        assert paired.spans.tolist() == [moved]
