"""`search`: finds a sentence in a feature table, in this process and with no training."""

from dvcray.errors import InputError
from dvcray.features.table import FeatureTable
from dvcray.outputs.dataframes import Rows
from dvcray.retrieval.index import Hit, MomentIndex, best_hits
from dvcray.retrieval.queries import check_query, embed_queries, searched_stream
from dvcray.storage.location import PathLike

_MAX_HITS = 10_000


def search(table: PathLike, text: str, *, top: int = 10, device: str = "auto") -> Rows[Hit]:
    """Find the moments of a table's videos that fit the text best, the best first.

    The table's backbone must have a text tower, as SigLIP and CLIP do. The first search indexes the
    table, and later ones index only what has changed. There are hits even if nothing fits.
    """
    check_query(text, "the query")
    if not 0 < top <= _MAX_HITS:
        raise InputError(f"top must be from 1 to {_MAX_HITS:,}, not {top:,}")
    opened = FeatureTable.open(table)
    try:
        stream = searched_stream(opened.spec)
        # Late, since it imports torch, and what is refused above is refused at once.
        from dvcray.runtime.hardware import Hardware

        [query] = embed_queries([text], stream, str(Hardware.choose(device, "float32").device))
    except InputError as error:
        raise InputError(f"{opened.location} cannot be searched: {error}") from None
    return Rows(Hit, best_hits(MomentIndex(opened, stream.name), query, top))
