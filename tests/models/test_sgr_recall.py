import math

import pytest

from dvcray.errors import InputError
from dvcray.models.sgr.recall import grounding_recall

TRUE = [[0, 10]] * 4


def test_recall_counts_the_sentences_that_reach_each_threshold():
    predicted = [[0, 10], [0, 6], [0, 4], [20, 30]]
    assert grounding_recall(predicted, TRUE) == {0.3: 75, 0.5: 50, 0.7: 25}


def test_any_of_several_guesses_may_hit():
    predicted = [[[20, 30], [0, 9]]] * 3 + [[[20, 30], [10, 0]]]
    assert grounding_recall(predicted, TRUE, [0.5]) == {0.5: 75}


@pytest.mark.parametrize(
    ("predicted", "thresholds", "message"),
    [
        ([[0, 1]], [0.5], "1 sentences have predicted spans, but 4"),
        ([], [0.5], "a start and an end"),
        ([[0, 1], [0, math.inf]] * 2, [0.5], "sentence 2 is not finite"),
        (TRUE, [50], "between 0 and 1"),
    ],
)
def test_bad_input_is_refused(predicted, thresholds, message):
    with pytest.raises(InputError, match=message):
        grounding_recall(predicted, TRUE, thresholds)
