"""The cache of sentence embeddings: for each text encoder, a folder of Parquet files."""

import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dvcray.errors import InputError
from dvcray.runtime.hub import PretrainedNetwork, absolute_name
from dvcray.storage.location import Location

_FORMAT_VERSION = 1
"""It is in the folder's name, so another version of dvcray starts a cache of its own."""


@dataclass(frozen=True)
class SentenceTable:
    """Files are written whole and never changed, so any number of jobs may add to it at once."""

    location: Location
    encoder: str
    revision: str

    @classmethod
    def of(cls, encoder: str, storage: Location) -> Self:
        encoder = absolute_name(encoder)
        revision = PretrainedNetwork(encoder, role="a text encoder").revision
        name = re.sub(r"[^\w.-]", "_", f"{encoder.rpartition('/')[2][:60]}-{revision[-12:]}")
        return cls(storage / f"sentences-v{_FORMAT_VERSION}" / name, encoder, revision)

    def sentences(self) -> set[str]:
        parts = self._parts(["sentence"])
        return {sentence for part in parts for sentence in part["sentence"].to_pylist()}

    def add(self, sentences: Sequence[str], vectors: npt.NDArray[np.float16]) -> None:
        embeddings = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        rows = pa.table({"sentence": sentences, "embedding": embeddings})
        name = hashlib.sha256(repr(sentences).encode()).hexdigest()[:16]
        with (self.location / f"part-{name}.parquet").replacing() as file:
            pq.write_table(rows, file, write_page_checksum=True)

    def read(self, sentences: Collection[str]) -> dict[str, npt.NDArray[np.float16]]:
        wanted = pa.array(list(sentences), pa.string())
        found: dict[str, npt.NDArray[np.float16]] = {}
        for part in self._parts(["sentence", "embedding"]):
            rows = part.filter(pc.is_in(part["sentence"], wanted))
            vectors = pc.list_flatten(rows["embedding"]).to_numpy()
            vectors = vectors.reshape(len(rows), rows["embedding"].type.list_size)
            found.update(zip(rows["sentence"].to_pylist(), vectors, strict=True))
        if missing := set(sentences) - found.keys():
            raise InputError(
                f"{self.location}: the cache has lost {min(missing)!r:.60}; run the command again"
            )
        return found

    def _parts(self, columns: list[str]) -> Iterator[pa.Table]:
        for file, _ in self.location.children():
            if file.name.endswith(".parquet"):
                content = pa.BufferReader(file.read_bytes())
                try:
                    yield pq.ParquetFile(content, page_checksum_verification=True).read(columns)
                except (OSError, pa.ArrowException) as error:
                    raise InputError(
                        f"{file}: this cache file is damaged ({error}); delete it"
                    ) from None
