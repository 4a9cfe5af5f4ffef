"""Embeds sentences through Ray Data, each once, into their encoder's cached table."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import ray.data

from dvcray.distributed.planning import WorkerPlan
from dvcray.distributed.pools import in_a_pool
from dvcray.distributed.session import user_errors_unwrapped
from dvcray.runtime.groups import in_groups
from dvcray.runtime.hardware import claim_cores
from dvcray.runtime.progress import Progress
from dvcray.text.embeddings import SentenceTable

if TYPE_CHECKING:
    from dvcray.text.encoder import TextEncoder

log = logging.getLogger(__name__)

_SENTENCES_PER_BATCH = 64
_SENTENCES_PER_FILE = 16 * _SENTENCES_PER_BATCH


def embed_sentences(
    table: SentenceTable, splits: Sequence[Collection[str]], plan: WorkerPlan
) -> None:
    """Adds what the table lacks. Needs a running Ray.

    Splits never share a batch: padding moves a vector's last bits, and by that route validation
    sentences would reach the weights.
    """
    known = table.sentences()
    blocks = []
    for sentences in splits:
        new = sorted(set(sentences) - known, key=lambda sentence: (len(sentence), sentence))
        blocks += [pa.table({"sentences": [some]}) for some in in_groups(new, _SENTENCES_PER_FILE)]
        known.update(new)
    if not blocks:
        return
    total = sum(len(block["sentences"][0]) for block in blocks)
    plan = replace(plan, num_workers=min(plan.num_workers, len(blocks)))
    log.info(f"Embedding {total:,} sentences with {table.encoder} on {plan.device}; {plan}")
    dataset = in_a_pool(ray.data.from_arrow(blocks), _Embedder, (table, plan), plan, batch_size=1)
    with user_errors_unwrapped(), Progress("Embedding", total, "sentences") as progress:
        for row in dataset.iter_rows():
            progress.advance(row["count"])


class _Embedder:
    def __init__(self, table: SentenceTable, plan: WorkerPlan) -> None:
        claim_cores(plan.num_threads)
        self._table, self._device = table, plan.device

    @cached_property
    def _encoder(self) -> "TextEncoder":
        """Loaded in a task, whose error reaches the user whole, unlike a constructor's."""
        from dvcray.text.encoder import TextEncoder

        return TextEncoder(self._table.encoder, self._table.revision, self._device)

    def __call__(self, rows: pa.Table) -> pa.Table:
        [sentences] = rows["sentences"].to_pylist()
        batches = map(self._encoder.embed, in_groups(sentences, _SENTENCES_PER_BATCH))
        self._table.add(sentences, np.concatenate(list(batches)))
        return pa.table({"count": [len(sentences)]})
