import pytest
import torch
from torch.testing import assert_close

from tests.models.tiny_pdvc import (
    ALL_VARIANTS,
    collate,
    gradients_of,
    losses_of,
    make_examples,
    phase_of,
    shaken_model,
)


@pytest.mark.parametrize(
    ("device", "backend"),
    [("cpu", "eager"), pytest.param("cuda", "inductor", marks=pytest.mark.gpu)],
)
def test_compiled_parts_have_no_breaks_and_give_the_same_gradients_for_any_events(device, backend):
    torch.compiler.reset()
    model = shaken_model(**ALL_VARIANTS["plus"]).to(device)
    phase = phase_of(model)
    phase.compile(backend=backend, fullgraph=True)
    for stance, counts in {"default": (3, 0, 9, 1), "fail_on_recompile": (2, 5, 1, 7)}.items():
        examples = make_examples(*counts, seed=counts[0])
        with torch.compiler.set_stance(stance):
            compiled = phase(collate(phase, examples).to(model.device))
        results = [
            losses | gradients_of(model, sum(losses.values()))
            for losses in (compiled, losses_of(model, examples))
        ]
        assert_close(*results, rtol=1e-3, atol=1e-3)
