"""Carries Python objects between the steps of a Ray Data pipeline."""

import pickle
from collections.abc import Iterable
from typing import Any

import pyarrow as pa


def packed(items: Iterable[object]) -> pa.Table:
    """Makes a row of each object. These pickles are a job's own, and never a user's."""
    return pa.table({"item": pa.array(map(pickle.dumps, items), pa.large_binary())})


def unpacked(rows: pa.Table) -> list[Any]:
    return [pickle.loads(item.as_buffer()) for item in rows["item"]] if len(rows) else []
