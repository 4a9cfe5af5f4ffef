import pytest

from dvcray.errors import InputError
from dvcray.events import AnnotatedVideo, Event
from dvcray.metrics.scorer import SCORE_NAMES, Scorer

NUM_VIDEOS = 100
TRUTH = Event(0, 10, "a man chops an onion")


@pytest.fixture(scope="module")
def scorer():
    return Scorer([{str(n): AnnotatedVideo(str(n), 30, (TRUTH,)) for n in range(NUM_VIDEOS)}])


def right_on(scorer, videos):
    wrong = Event(20, 30, "nothing")
    return scorer.statistics({str(n): [TRUTH if n in videos else wrong] for n in range(NUM_VIDEOS)})


def test_the_interval_of_a_share_is_the_binomial_one(scorer):
    interval = scorer.bootstrap(right_on(scorer, range(50)))["recall"]
    assert (interval.low, interval.high) == pytest.approx((50 - 9.8, 50 + 9.8), abs=1.5)


def test_the_seed_fixes_the_intervals(scorer):
    statistics = right_on(scorer, range(50))
    first, again, other = (scorer.bootstrap(statistics, 100, seed) for seed in (1, 1, 2))
    assert first == again != other
    assert tuple(first) == SCORE_NAMES


def test_pairing_finds_a_steady_gain_that_is_smaller_than_either_interval(scorer):
    a = right_on(scorer, range(50))
    steady = scorer.compare(a, right_on(scorer, range(58)), 300)["recall"]
    erratic = scorer.compare(a, right_on(scorer, range(42, 100)), 300)["recall"]
    assert steady.difference == erratic.difference == pytest.approx(8)
    assert (steady.is_significant, erratic.is_significant) == (True, False)
    assert steady.p_value < 0.05 < erratic.p_value


def test_a_system_does_not_differ_from_itself(scorer):
    a = right_on(scorer, range(50))
    for change in scorer.compare(a, a, 100).values():
        assert (change.difference, change.low, change.high, change.p_value) == (0, 0, 0, 1)


@pytest.mark.parametrize(("resamples", "seed"), [(5, 0), (10**9, 0), (100, -1)])
def test_senseless_resampling_is_refused(scorer, resamples, seed):
    with pytest.raises(InputError, match="must be"):
        scorer.bootstrap({}, resamples, seed)
