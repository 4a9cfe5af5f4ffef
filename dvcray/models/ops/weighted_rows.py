"""Weighted sums of a table's rows, and their gradients.

Throughout, `table` is (table rows, width), `rows` and `shares` are (sums, taps), and `slopes` is
the (sums, width) gradient of the sums.
"""

import torch
from torch import Tensor
from torch.nn import functional


def sum_rows(table: Tensor, rows: Tensor, shares: Tensor) -> Tensor:
    """(sums, width). It records no gradient."""
    return functional.embedding_bag(
        rows, table.detach(), mode="sum", per_sample_weights=shares.detach()
    )


def share_gradient(table: Tensor, rows: Tensor, slopes: Tensor) -> Tensor:
    """(sums, taps)"""
    return functional.embedding(rows, table).mul_(slopes[:, None]).sum(-1)


def table_gradient(num_rows: int, rows: Tensor, shares: Tensor, slopes: Tensor) -> Tensor:
    """(table rows, width). Sorted by row, the taps are themselves weighted sums, of slopes."""
    sorted_rows, order = rows.flatten().int().sort(stable=True)
    every_row = torch.arange(num_rows, dtype=torch.int32, device=rows.device)
    first_taps = torch.searchsorted(sorted_rows, every_row)
    return functional.embedding_bag(
        order // rows.shape[1],
        slopes,
        first_taps,
        mode="sum",
        per_sample_weights=shares.flatten()[order],
    )
