"""Minimum Bayes risk (MBR) reranking of sentences, against those of similar training events."""

import numpy as np
import numpy.typing as npt
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from dvcray.models.pdvc.batch import Indices
from dvcray.models.pdvc.config import ConsensusConfig
from dvcray.models.pdvc.sentences import Sentences
from dvcray.models.pdvc.spans import start_and_end
from dvcray.text.vocabulary import BOUNDARY, UNKNOWN

# Four radial basis functions encode an event's relative position, and count less than its features.
_NUM_PLACES, _PLACE_WEIGHT, _PLACE_SPREAD = 4, 0.4, 0.06

Floats = npt.NDArray[np.float64]

# So that a term which every sentence has still counts for something.
_LEAST_WEIGHT = 1.0


def mean_frames(frames: Tensor, videos: Tensor, spans: Tensor) -> Tensor:
    """(n, width) means of (videos, frames, width), over (n, 2) spans of the (n,) videos."""
    num_videos, num_frames, _ = frames.shape
    starts, ends = (edge[:, None] * num_frames for edge in start_and_end(spans))
    cells = torch.arange(num_frames, device=frames.device)
    starts = starts.clamp(0, num_frames - 0.01)
    # An instant still has a frame.
    ends = ends.maximum(starts + 0.01)
    shares = functional.normalize((ends.minimum(cells + 1) - starts.maximum(cells)).relu(), p=1)
    spread = functional.one_hot(videos, num_videos)[..., None] * shares[:, None]
    with torch.autocast(frames.device.type, enabled=False):
        return spread.flatten(1) @ frames.flatten(0, 1).float()


def _discounted(utilities: Floats, likeness: Floats, overlaps: Floats) -> Floats:
    """The square spares sentences that share only a few words. A negative utility stays."""
    discounts: Floats = utilities.clip(min=0) * overlaps * likeness**2
    return utilities - discounts


class MBRReranker:
    """Picks the candidate with the highest expected utility against weighted references.

    The utility is the tf-idf cosine of unigrams and bigrams. The weighted sum is taken over terms
    first, so the cost is linear in the number of references.
    """

    def __init__(self, references: Indices, num_ids: int) -> None:
        """`references` is (n, words) ids, padded with BOUNDARY."""
        self._references, self._num_ids = references, num_ids
        _, terms = self._terms_of(references)
        terms, counts = np.unique(terms, return_counts=True)
        # A term that one reference alone has can match no other, so it only adds to the norm.
        shared = (counts > 1) & (terms // num_ids != UNKNOWN) & (terms % num_ids != UNKNOWN)
        self._terms = terms[shared]
        self._weights = np.log(len(references) / counts[shared]) + _LEAST_WEIGHT
        self._rarest_weight = np.log(len(references)) + _LEAST_WEIGHT
        self._vectors = self._vectors_of(references)
        # One that is cut short, or has a word outside the vocabulary, cannot be written out.
        is_whole = (references[:, 0] != BOUNDARY) & (references[:, -1] == BOUNDARY)
        self._may_win = is_whole & (references != UNKNOWN).all(axis=1)

    def rerank(
        self, weights: Floats, candidates: Indices, overlaps: Floats | None = None
    ) -> tuple[Indices, Floats]:
        """Picks, for each row of (n, references) weights, the best sentence and its utility.

        It is a reference's or, unless one does better, that row's of the (n, words) `candidates`.
        With the rows' (n, n) IoUs, a sentence loses by being like that of an earlier row.
        """
        wanted = (self._vectors.T @ weights.T).T
        candidate_vectors = self._vectors_of(candidates)
        reference_utilities = (self._vectors @ wanted.T).T
        words, utilities = candidates.copy(), candidate_vectors.multiply(wanted).sum(axis=1)
        overlaps = np.zeros((len(words),) * 2) if overlaps is None else np.triu(overlaps, 1)
        for row, overlap in enumerate(overlaps):
            standing = np.where(self._may_win, reference_utilities[row], -np.inf)
            if standing[best := standing.argmax()] > utilities[row]:
                words[row] = self._references[best, : words.shape[1]]
                utilities[row] = standing[best]
            if (later := overlap.nonzero()[0]).size:
                said = self._vectors_of(words[[row]]).toarray()[0]
                # Rare terms are not in the vectors, so a sentence may seem unlike itself.
                is_same = (self._references[:, : words.shape[1]] == words[row]).all(axis=1)
                likeness = np.maximum(self._vectors @ said, is_same)
                reference_utilities[later] = _discounted(
                    reference_utilities[later], likeness, overlap[later, None]
                )
                is_same = (candidates[later] == words[row]).all(axis=1)
                likeness = np.maximum((candidate_vectors @ said)[later], is_same)
                utilities[later] = _discounted(utilities[later], likeness, overlap[later])
        return words, utilities

    def _terms_of(self, sentences: Indices) -> tuple[Indices, Indices]:
        """The row and the term id of each sentence's distinct unigrams and bigrams."""
        rows, places = np.nonzero(sentences != BOUNDARY)
        words = sentences[rows, places]
        pairs = np.where(places > 0, sentences[rows, places - 1], BOUNDARY) * self._num_ids + words
        span = self._num_ids**2
        distinct = np.unique(np.tile(rows, 2) * span + np.concatenate([words, pairs]))
        return distinct // span, distinct % span

    def _vectors_of(self, sentences: Indices) -> csr_array:
        """(sentences, shared terms), whose products are the sentences' utilities."""
        rows, terms = self._terms_of(sentences)
        is_shared = np.isin(terms, self._terms)
        columns = self._terms.searchsorted(terms[is_shared])
        weights = np.full(len(terms), self._rarest_weight)
        weights[is_shared] = self._weights[columns]
        values = np.sqrt(weights / np.bincount(rows, weights)[rows])
        shape = (len(sentences), len(self._terms))
        return csr_array((values[is_shared], (rows[is_shared], columns)), shape=shape)


class _HostTensor(nn.Module):
    """Saved with the weights. Unlike a buffer it has any shape, and DDP does not broadcast it."""

    def __init__(self) -> None:
        super().__init__()
        self.value = torch.empty(0)

    def get_extra_state(self) -> Tensor:
        return self.value

    def set_extra_state(self, state: Tensor) -> None:
        self.value = state


class Consensus(nn.Module):
    """MBR reranking, with references weighted by a ridge regression on pooled features.

    Unlike nearest neighbours, that discounts what the events have in common, such as the room.
    """

    def __init__(self, config: ConsensusConfig, num_ids: int) -> None:
        super().__init__()
        self.smoothing, self.num_ids = config.smoothing, num_ids
        self.words, self.mean_look = _HostTensor(), _HostTensor()
        self.mean_key, self.regression = _HostTensor(), _HostTensor()
        self._reranker: MBRReranker | None = None
        self.register_load_state_dict_post_hook(  # type: ignore[no-untyped-call]
            Consensus._after_loading
        )

    def fit(self, pooled: Tensor, centres: Tensor, words: Tensor) -> None:
        """The training events' (n, width) mean frames, (n,) centres and (n, words) ids."""
        self.words.value, self.mean_look.value = words.int(), pooled.mean(0)
        keys = self._keys(pooled, centres)
        self.mean_key.value = keys.mean(0)
        keys = keys - self.mean_key.value
        scatter = keys.T @ keys + self.smoothing * torch.eye(keys.shape[1])
        self.regression.value = torch.linalg.solve(scatter, keys.T).half().contiguous()
        self._reranker = None

    def forward(
        self, pooled: Tensor, centres: Tensor, written: Sentences, overlaps: Tensor | None = None
    ) -> Sentences:
        """Keeps each decoded sentence, unless a training sentence has a higher expected utility.

        Given the events' (n, n) IoUs, each avoids the sentences of earlier ones that it overlaps.
        """
        if self._reranker is None:
            self._reranker = MBRReranker(self.words.value.long().numpy(), self.num_ids)
        keys = self._keys(pooled.cpu(), centres.cpu()) - self.mean_key.value
        weights = keys @ self.regression.value.double() + 1 / len(self.words.value)
        words, utilities = self._reranker.rerank(
            weights.numpy(),
            written.words.cpu().numpy(),
            None if overlaps is None else overlaps.cpu().double().numpy(),
        )
        return written._replace(
            words=torch.from_numpy(words).to(pooled.device),
            utilities=torch.from_numpy(utilities.clip(0, 1)).to(written.log_probabilities),
        )

    def _keys(self, pooled: Tensor, centres: Tensor) -> Tensor:
        """The regression's inputs: L2-normalised features and position, always in float64."""
        directions = functional.normalize((pooled - self.mean_look.value).double())
        distances = centres[:, None] - torch.linspace(0, 1, _NUM_PLACES)
        places = _PLACE_WEIGHT * torch.exp(-distances.square() / _PLACE_SPREAD)
        return torch.cat([directions, places], dim=1)

    def _after_loading(self, _: object) -> None:
        """Torch checks the shapes of parameters and buffers, but not of these."""
        self._reranker = None
        words, num_keys = self.words.value, self.mean_look.value.numel() + _NUM_PLACES
        shapes = (self.mean_key.value.shape, self.regression.value.shape)
        if words.numel() and (
            shapes != ((num_keys,), (num_keys, len(words))) or words.max() >= self.num_ids
        ):
            raise RuntimeError("MBR's references and regression do not belong together")
