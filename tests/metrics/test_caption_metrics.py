"""BLEU, ROUGE-L and CIDEr against pycocoevalcap's, which need no Java."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from dvcray.metrics.bleu import bleu_scores, bleu_statistics
from dvcray.metrics.cider import Frequencies, cider_of_part, cider_of_sets
from dvcray.metrics.ngrams import Items
from dvcray.metrics.ragged import stable_order
from dvcray.metrics.rouge import rouge_l

WORDS = st.sampled_from(["a", "b", "c", "d", "1\N{NO-BREAK SPACE}1/2"])
TEXTS = st.lists(WORDS, max_size=9).map(" ".join)
ITEMS = st.lists(st.tuples(TEXTS, st.lists(TEXTS, min_size=1, max_size=3)), min_size=1, max_size=5)


def coco_form(items):
    return dict(enumerate(item[1] for item in items)), dict(enumerate([item[0]] for item in items))


def our_form(items):
    return Items(*zip(*items, strict=True))


@given(ITEMS)
def test_bleu(items):
    expected, _ = Bleu(4).compute_score(*coco_form(items), verbose=0)
    assert bleu_scores(bleu_statistics(our_form(items)).sum(axis=0)) == pytest.approx(expected)


@given(TEXTS, TEXTS)
def test_rouge(hypothesis, reference):
    assert rouge_l(hypothesis, reference) == pytest.approx(
        Rouge().calc_score([hypothesis], [reference])
    )


@given(ITEMS, ITEMS)
def test_cider_weighs_each_set_alone_or_all_parts_together(first, second):
    # pycocoevalcap fails on a set whose references are all empty.
    first, second = [*first, ("a", ["a b"])], [*second, ("c", ["d"])]
    first_alone, second_alone, together = (
        Cider().compute_score(*coco_form(items))[1] for items in (first, second, first + second)
    )
    sets = np.repeat([0, 1], [len(first), len(second)])
    assert cider_of_sets(our_form(first + second), sets) == pytest.approx(
        [*first_alone, *second_alone]
    )
    frequencies = Frequencies.of(map(our_form, (first, second)))
    assert cider_of_part(our_form(first), frequencies) == pytest.approx(together[: len(first)])


@given(st.lists(st.integers(-3, 3)), st.sampled_from([1, 2**58, 2**61]))
def test_stable_order_keeps_ties_in_place_at_any_size_of_value(values, scale):
    order = stable_order(np.array(values, np.int64) * scale)
    assert order.tolist() == sorted(range(len(values)), key=values.__getitem__)
