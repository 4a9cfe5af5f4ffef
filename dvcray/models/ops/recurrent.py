"""Matrices that a recurrence uses at every step, with their gradients worked out once.

Left to autograd, every step makes a gradient as large as the matrix and adds it to the others.
Here a step only notes its small factors, and one product at the end turns all the notes into the
gradient. Autograd runs that last, since every step depends on the node that does it. A compiled
step cannot keep notes, and takes the plain form, which the compiler fuses.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from dvcray.models.ops.products import matmul_dtype, multiply, packed

_Notes = list[tuple[Tensor, ...]]


class StepWeight:
    """A linear map without a bias, for one forward pass."""

    def __init__(self, weight: Tensor) -> None:
        self._notes: _Notes = []
        self._plain = weight = weight.to(matmul_dtype(weight))
        self._weight = _defer_gradient(weight, self._notes, lambda inputs, grads: grads.T @ inputs)
        self._packed = None if torch.is_grad_enabled() else packed(weight)

    def __call__(self, inputs: Tensor) -> Tensor:
        """(n, in) to (n, out)."""
        inputs = inputs.to(self._plain.dtype)
        if torch.compiler.is_compiling():
            return inputs @ self._plain.T
        if self._packed is not None:
            return multiply(inputs, self._packed)
        return _multiply(inputs, self._weight, self._notes)


class StepTable:
    """A (rows, width) table from which one forward pass takes weighted sums of rows."""

    def __init__(self, table: Tensor) -> None:
        self._notes: _Notes = []
        self._plain = table
        self._table = _defer_gradient(table, self._notes, partial(_table_gradient, len(table)))

    def __call__(self, rows: Tensor, shares: Tensor) -> Tensor:
        """(..., taps) row numbers and shares to (..., width). `taps` is the same in all calls."""
        if torch.compiler.is_compiling():
            return (self._plain[rows] * shares[..., None]).sum(-2, dtype=shares.dtype)
        return _sum_rows(rows, shares, self._table, self._notes)


class _DeferGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, notes: _Notes, gradient: Callable[..., Tensor]) -> Tensor:
        ctx.notes, ctx.gradient = notes, gradient
        ctx.set_materialize_grads(False)
        return matrix.view_as(matrix)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: None) -> tuple[Tensor, None, None]:
        factors = [torch.cat(factor) for factor in zip(*ctx.notes, strict=True)]
        ctx.notes.clear()
        return ctx.gradient(*factors), None, None


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, notes: _Notes) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.notes = notes
        return multiply(inputs, weight)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grads: Tensor) -> tuple[Tensor | None, None, None]:
        inputs, weight = ctx.saved_tensors
        if ctx.needs_input_grad[1]:
            ctx.notes.append((inputs.detach(), grads))
        return multiply(grads, weight.T) if ctx.needs_input_grad[0] else None, None, None


class _RowSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, shares: Tensor, table: Tensor, notes: _Notes) -> Tensor:
        ctx.notes, ctx.shape = notes, rows.shape
        rows, shares = rows.flatten(0, -2), shares.flatten(0, -2)
        ctx.save_for_backward(rows, shares, table)
        sums = functional.embedding_bag(
            rows, table.detach(), mode="sum", per_sample_weights=shares.detach()
        )
        # Detached, the result does not count as a view, so the caller may change it in place.
        return sums.view(*ctx.shape[:-1], -1).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grads: Tensor) -> tuple[None, Tensor, None, None]:
        rows, shares, table = ctx.saved_tensors
        grads = grads.flatten(0, -2)
        if ctx.needs_input_grad[2]:
            ctx.notes.append((rows, shares.detach(), grads))
        share_gradient = functional.embedding(rows, table).mul_(grads[:, None]).sum(-1)
        return None, share_gradient.view(ctx.shape), None, None


def _table_gradient(num_rows: int, rows: Tensor, shares: Tensor, grads: Tensor) -> Tensor:
    """(num_rows, width), from (sums, taps) rows and shares, and the sums' (sums, width) gradient.

    Sorted by row, the taps are themselves weighted sums, of the rows of `grads`.
    """
    sorted_rows, order = rows.flatten().int().sort(stable=True)
    every_row = torch.arange(num_rows, dtype=torch.int32, device=rows.device)
    first_taps = torch.searchsorted(sorted_rows, every_row)
    sums, weights = order // rows.shape[1], shares.flatten()[order]
    return functional.embedding_bag(sums, grads, first_taps, mode="sum", per_sample_weights=weights)


_defer_gradient: Callable[..., Tensor] = _DeferGradient.apply
_multiply: Callable[..., Tensor] = _Product.apply
_sum_rows: Callable[..., Tensor] = _RowSums.apply
