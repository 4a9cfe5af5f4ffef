import pytest
import torch
from torch.testing import assert_close

from dvcray.models.ops.layers import Dropout
from dvcray.models.ops.recurrent import StepTable, StepWeight


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    ones = torch.ones(50_001, 4, requires_grad=True)
    dropped = Dropout(rate)(ones)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-4)
    # A column is one quarter of each draw, so this shows that all 64 bits are random.
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert_close(torch.autograd.grad(dropped.sum(), ones)[0], dropped)


def test_dropout_follows_the_seed_and_the_mode():
    states, dropout = torch.rand(7, 11).T, Dropout(0.5)
    torch.manual_seed(0)
    first, second = dropout(states), dropout(states)
    torch.manual_seed(0)
    assert torch.equal(dropout(states), first)
    assert not torch.equal(first, second)
    assert torch.equal(dropout.eval()(states), states)
    assert torch.equal(Dropout(0.0)(states), states)
    assert not Dropout(1.0)(states).any()


@pytest.mark.parametrize("frozen", [False, True])
def test_gradients_settled_at_the_end_equal_autograds(frozen):
    torch.manual_seed(0)
    weight, table, start = (torch.randn(size, 3, dtype=torch.float64) for size in (3, 9, 4))
    variables = [start] if frozen else [start, weight, table]
    for variable in variables:
        variable.requires_grad_()
    # Rows repeat within a sum, and the last ones are never read.
    rows = torch.randint(7, (4, 3))

    def run(multiply, look_up):
        states, total = start, 0
        for num_running in (4, 4, 2, 1):
            states = look_up(rows[:num_running], multiply(states[:num_running]).tanh())
            total = total + states.sin().sum()
        # Twice, since notes left from one backward pass must not count in the next.
        return [torch.autograd.grad(total, variables, retain_graph=True) for _ in range(2)]

    expected = run(lambda x: x @ weight.T, lambda rows, w: (table[rows] * w[..., None]).sum(1))
    assert_close(run(StepWeight(weight), StepTable(table)), expected)
