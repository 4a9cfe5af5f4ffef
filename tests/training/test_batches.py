import pytest
from hypothesis import given
from hypothesis import strategies as st

from dvcray.models.optimizer import OptimizerConfig
from dvcray.training.batches import plan_epoch, prefetched


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 5), st.integers(0, 99))
def test_ranks_share_the_batches_of_a_single_worker(num_videos, batch_size, num_ranks, seed):
    ids = [f"video{number}" for number in range(num_videos)]
    alone = plan_epoch(ids, batch_size, [seed], 0, 1)
    plans = [plan_epoch(ids, batch_size, [seed], rank, num_ranks) for rank in range(num_ranks)]
    assert sorted(video for share in alone for video in share.ids) == sorted(ids)
    for whole, *shares in zip(alone, *plans, strict=True):
        assert all(share.ids for share in shares)
        counted = [video for share in shares if not share.idle for video in share.ids]
        assert sorted(counted) == sorted(whole.ids)


def test_each_epoch_has_its_own_order():
    ids = [str(number) for number in range(20)]
    assert plan_epoch(ids, 4, [7, 0, 1], 0, 1) != plan_epoch(ids, 4, [7, 0, 2], 0, 1)


def test_prefetching_keeps_the_order_and_passes_errors_on():
    def items():
        yield from (0, 1, 2)
        raise KeyError("the fourth")

    supply = prefetched(items())
    assert [next(supply) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(KeyError, match="fourth"):
        next(supply)


@pytest.mark.parametrize(("epoch", "halvings"), [(0, 0), (7, 0), (8, 1), (11, 2), (29, 7)])
def test_the_published_rate_halves_as_its_epochs_start(epoch, halvings):
    assert OptimizerConfig().rate_at(epoch * 10, 10, 30) == pytest.approx(5e-5 / 2**halvings)


def test_the_cosine_rate_warms_up_and_falls():
    config = OptimizerConfig(learning_rate=1.0, schedule="cosine", warmup_fraction=0.1)
    rates = [config.rate_at(step, 10, 10) for step in (0, 50, 99)]
    assert rates == pytest.approx([0.1, 0.5, 0], abs=1e-3)
