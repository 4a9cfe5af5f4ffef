import numpy as np

from dvcray.models.tuner.evaluator import retrieval_recall


def test_recall_counts_the_texts_that_are_nearer_than_the_right_one():
    texts = np.eye(12, dtype=np.float32)
    # Every video likes the texts in the same order, so the nth finds its own in nth place.
    videos = np.tile(np.arange(12, 0, -1, dtype=np.float32), (12, 1))
    recall = retrieval_recall(videos, texts, np.arange(12))
    assert recall == {1: 100 * (1 / 12), 5: 100 * (5 / 12), 10: 100 * (10 / 12)}


def test_a_repeated_text_is_one_candidate():
    texts = np.eye(2, dtype=np.float32)[[0, 0, 1]]
    assert retrieval_recall(texts, texts, np.array([7, 7, 9]))[1] == 100


def test_collapsed_vectors_score_nothing():
    same = np.ones((20, 4), np.float32)
    assert retrieval_recall(same, same, np.arange(20))[10] == 0
