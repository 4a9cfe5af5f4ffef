from dvcray.events import Event
from dvcray.models.sgr.evaluator import grounding_recall


def test_recall_counts_the_sentences_that_reach_each_threshold():
    found = [Event(*span, "a") for span in [(0, 10), (0, 6), (0, 4), (20, 30)]]
    recall = grounding_recall(found, [Event(0, 10, "a")] * 4)
    assert recall == {"grounding_at_30": 75, "grounding_at_50": 50, "grounding_at_70": 25}


def test_a_split_with_no_sentences_scores_nothing():
    assert set(grounding_recall([], []).values()) == {0}
