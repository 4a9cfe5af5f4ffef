"""Refuses a model that cannot fit, before any memory is spent on it."""

import torch
from torch import Tensor, nn
from torch.nn.modules import module

from dvcray.errors import InputError
from dvcray.models.capabilities import Adapts
from dvcray.training.inputs import RunInputs

# A weight, its gradient and Adam's two moments, all in float32.
_BYTES_PER_PARAMETER = 16
_ADVICE = "lower model.width, or whichever size under `model` was raised"
OUT_OF_MEMORY_ADVICE = (
    "Raise trainer.accumulation, lower trainer.batch_size or trainer.validation_batch_size, "
    f"or {_ADVICE}"
)


def require_fit(inputs: RunInputs, memory_bytes: int) -> None:
    """Builds the model on the meta device, and stops at the first tensor that is too much."""
    if isinstance(inputs.config.spec, Adapts):
        return  # A frozen base costs no optimiser, and its size shows only as it loads.
    needed_bytes = 0
    refusal = InputError(
        f"the model cannot fit: training it takes more than the {memory_bytes / 2**30:,.1f} GiB "
        f"of memory that a worker has, for its weights and optimiser alone; {_ADVICE}"
    )

    def count(owner: nn.Module, name: str, tensor: Tensor | None) -> None:
        nonlocal needed_bytes
        if isinstance(tensor, nn.Parameter):
            needed_bytes += tensor.numel() * _BYTES_PER_PARAMETER
        elif tensor is not None:
            needed_bytes += tensor.nbytes
        if needed_bytes > memory_bytes:
            raise refusal

    try:
        with (
            module.register_module_parameter_registration_hook(count),
            module.register_module_buffer_registration_hook(count),
            torch.device("meta"),
        ):
            inputs.config.spec.build(inputs.for_model)
    except (MemoryError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        # Any other failure says only that this model cannot be built without its values.
        if isinstance(error, MemoryError) or any(
            words in str(error).lower() for words in ("overflow", "too big", "maximum allowed")
        ):
            raise refusal from None
