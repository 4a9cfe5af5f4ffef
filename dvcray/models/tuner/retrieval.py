"""Video-to-text retrieval: how often a video's own text is among those nearest to it."""

import numpy as np
import numpy.typing as npt

RECALL_RANKS = (1, 5, 10)
_QUERIES_AT_ONCE = 1024

Vectors = npt.NDArray[np.float32]


def retrieval_recall(
    videos: Vectors, texts: Vectors, keys: npt.NDArray[np.int64]
) -> dict[int, float]:
    """Recall (0-100) at each rank, for (n, width) unit vectors that pair by row.

    Texts of one key are one candidate. A tie counts against the video, so that a model whose
    vectors have all collapsed into one scores nothing.
    """
    if not len(keys):
        return dict.fromkeys(RECALL_RANKS, 0.0)
    _, first, own = np.unique(keys, return_index=True, return_inverse=True)
    candidates, places = texts[first].T, np.empty(len(keys), np.int64)
    for start in range(0, len(keys), _QUERIES_AT_ONCE):
        some = slice(start, start + _QUERIES_AT_ONCE)
        similarities = videos[some] @ candidates
        right = np.take_along_axis(similarities, own[some, None], axis=1)
        places[some] = (~(similarities < right)).sum(axis=1)
    return {rank: 100 * float(np.mean(places <= rank)) for rank in RECALL_RANKS}
