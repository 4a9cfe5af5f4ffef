import math
import pickle
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dvcray.errors import InputError
from dvcray.events import AnnotatedVideo, Event
from dvcray.metrics import scorer as scorer_module
from dvcray.metrics.scorer import SCORE_NAMES, Scorer
from dvcray.metrics.soda import best_ordered_total

SENTENCES = st.lists(
    st.sampled_from(["a", "the", "man", "men", "runs", "ran", "car", "automobile", "it's", "."]),
    max_size=6,
).map(" ".join)
EVENTS = st.lists(
    st.builds(
        lambda start, length, sentence: Event(start, start + length, sentence),
        st.integers(0, 4),
        st.integers(-1, 8),
        SENTENCES,
    ),
    max_size=3,
)
VIDEOS = st.dictionaries(st.sampled_from("abcd"), EVENTS, min_size=1)
FILES = st.lists(VIDEOS, min_size=1, max_size=3)
COOKING = {
    "v_a": [Event(0, 10, "chop the red onions"), Event(10, 20, "fry them in hot oil")],
    "v_b": [Event(0, 5, "boil a pot of water"), Event(5, 9, "drain all the pasta")],
}


def annotate(videos):
    return {key: AnnotatedVideo(key, 20, tuple(events)) for key, events in videos.items()}


def evaluate(predictions, *files, **options):
    scorer = Scorer([annotate(file) for file in files], **options)
    return scorer.aggregate(scorer.statistics(predictions))


def backwards(mapping):
    return dict(reversed(mapping.items()))


@settings(max_examples=30)
@given(VIDEOS, FILES, st.booleans())
def test_the_order_of_videos_and_of_files_changes_nothing(predictions, files, with_paragraphs):
    def score(predictions, files):
        texts = [{key: f"the man {'runs ' * len(file[key])}" for key in file} for file in files]
        return evaluate(predictions, *files, paragraphs=texts if with_paragraphs else ())

    result = score(predictions, files)
    assert result == score(backwards(predictions), [backwards(file) for file in reversed(files)])
    assert all(0 <= score <= 1000.001 for score in result.scores.values())


@settings(max_examples=30)
@given(VIDEOS, FILES, st.sets(st.sampled_from("abcd")))
def test_shards_scored_by_different_workers_equal_the_whole(predictions, files, first_ids):
    references = [annotate(file) for file in files]
    merged = {}
    for ids in (first_ids, set("abcd") - first_ids):
        shard = {key: events for key, events in predictions.items() if key in ids}
        merged |= pickle.loads(pickle.dumps(Scorer(references).statistics(shard)))
    assert Scorer(references).aggregate(merged) == evaluate(predictions, *files)


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=0), elements=st.floats(0, 1)))
def test_sodas_matching_equals_brute_force(worth):
    num_rows, num_columns = worth.shape
    totals = [
        sum(worth[cell] for cell in zip(rows, columns, strict=True))
        for size in range(min(worth.shape) + 1)
        for rows in combinations(range(num_rows), size)
        for columns in combinations(range(num_columns), size)
    ]
    assert best_ordered_total(worth) == pytest.approx(max(totals))


def test_perfect_predictions_get_top_marks():
    scores = evaluate(COOKING, COOKING).scores
    assert tuple(scores) == SCORE_NAMES
    assert scores == pytest.approx({name: 1000 if "cider" in name else 100 for name in scores})


def test_the_size_of_a_batch_changes_nothing(monkeypatch):
    predictions = {
        key: [*events[:1], Event(4, 18, "fry the pasta")] for key, events in COOKING.items()
    }
    whole = evaluate(predictions, COOKING)
    monkeypatch.setattr(scorer_module, "_CHARACTERS_PER_BATCH", 1)
    assert evaluate(predictions, COOKING) == whole


def test_soda_skips_a_missing_video_but_not_an_empty_one():
    missing = evaluate({"v_a": COOKING["v_a"]}, COOKING)
    empty = evaluate({"v_a": COOKING["v_a"], "v_b": []}, COOKING)
    assert (missing.videos.scored, missing.videos.missing, empty.videos.missing) == (1, 1, 0)
    assert missing.scores["soda_c"] == pytest.approx(100)
    assert empty.scores == pytest.approx(missing.scores | {"soda_c": 50})
    assert empty.scores["meteor"] == pytest.approx(50)


def test_a_prefix_on_either_side_changes_nothing():
    bare = {key.removeprefix("v_"): events for key, events in COOKING.items()}
    expected = evaluate(COOKING, COOKING, COOKING)
    assert evaluate(bare, COOKING, bare) == evaluate(COOKING, bare, bare) == expected


def test_the_challenge_counts_only_the_first_thousand_events():
    truth = Event(0, 10, "chop the red onions")
    scores = evaluate({"a": [Event(50, 60, "wait")] * 1000 + [truth]}, {"a": [truth]}).scores
    assert scores["recall"] == scores["meteor"] == 0
    assert scores["soda_c"] == pytest.approx(100 * 2 / 1002)


def test_paragraph_scores_cover_the_videos_of_the_paragraph_files():
    paragraphs = [{"a": "Chop the red onions. Fry them in hot oil."}]
    scores = evaluate({"v_a": COOKING["v_a"]}, COOKING, paragraphs=paragraphs).scores
    assert (scores["paragraph_meteor"], scores["meteor"]) == pytest.approx((100, 50))


def test_the_signature_changes_with_whatever_changes_scores():
    reworded = COOKING | {"v_b": [Event(0, 5, "boil water")]}
    signatures = [
        str(evaluate({}, COOKING).signature),
        str(evaluate({}, reworded).signature),
        str(evaluate({}, COOKING, COOKING).signature),
        str(evaluate({}, COOKING, toolkit=2021).signature),
        str(evaluate({}, COOKING, paragraphs=[{"v_a": "chop"}]).signature),
    ]
    assert len(set(signatures)) == len(signatures)
    assert "paragraphs:joined-references" in signatures[0]


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([Event(0, math.nan, "a")], "video 'v_b', event 1: .* not a finite"),
        ([Event(0, 1, "a"), Event(0, 1, "a" * 5001)], "video 'v_b', event 2: 5,001 characters"),
        ([Event(0, 1, "a")] * 5001, "video 'v_b': 5,001 events"),
        ([Event(0, 1, "a" * 5000)] * 51, "video 'v_b': 255,000 characters in all"),
        ([Event(0, 9, "stir")] * 3000, "video 'v_b': .* overlap in time"),
        ([Event(0, 9, "a " * 2000)], "video 'v_b': .* too many ways"),
    ],
    ids=["nan", "sentence", "events", "video", "pairs", "matches"],
)
def test_input_past_a_limit_is_refused_with_its_place(events, message):
    references = COOKING | {"v_b": [Event(0, 9, "a " * 2400)]}
    with pytest.raises(InputError, match=message):
        evaluate(COOKING | {"v_b": events}, references)


def test_enormous_times_overlap_nothing():
    videos = {"a": [Event(-1e308, 1e308, "chop")]}
    assert np.isfinite(list(evaluate(videos, videos).scores.values())).all()


def test_misuse_is_refused():
    with pytest.raises(InputError, match="2018 or 2021, not 2020"):
        Scorer([annotate(COOKING)], toolkit=2020)
    with pytest.raises(InputError, match="no reference videos"):
        Scorer([])
    statistics = Scorer([annotate(COOKING)]).statistics(COOKING)
    with pytest.raises(ValueError, match="other references"):
        Scorer([annotate({"other": []})]).aggregate(statistics)
