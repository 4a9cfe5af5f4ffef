"""The advantages of refined sentences (equations 11 to 13)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dvcray.models.sgr.config import Advantage
from dvcray.models.sgr.snippets import Floats
from dvcray.models.spec import Reward


@dataclass(frozen=True)
class Goal:
    """The references that reward one video's sentences."""

    sentences: Sequence[str]
    """One for each sketched sentence."""
    paragraph: str
    """All of the video's true sentences."""


@dataclass(frozen=True)
class Rewards:
    sentences: Floats
    """(sentences,)"""
    paragraphs: Floats
    """(sentences,): that of the paragraph which each is in."""

    @classmethod
    def of(
        cls, versions: Sequence[Sequence[str]], goals: Sequence[Goal], reward: Reward
    ) -> list[Self]:
        """Rewards each version of all the videos' sentences. Pairs that recur are scored once."""
        counts = [len(goal.sentences) for goal in goals]
        references = [sentence for goal in goals for sentence in goal.sentences]
        pairs: list[tuple[str, str]] = []
        for sentences in versions:
            pairs += zip(sentences, references, strict=True)
            for goal, count, end in zip(goals, counts, np.cumsum(counts), strict=True):
                pairs += [(" ".join(sentences[end - count : end]), goal.paragraph)] * count
        distinct = list(dict.fromkeys(pairs))
        scores = reward([text for text, _ in distinct], [truth for _, truth in distinct])
        by_pair = dict(zip(distinct, scores, strict=True))
        table = np.array([by_pair[pair] for pair in pairs], dtype=np.float64)
        return [cls(*both) for both in table.reshape(len(versions), 2, len(references))]


def advantages(kind: Advantage, sampled: Rewards, greedy: Rewards, sketched: Rewards) -> Floats:
    """(sentences,)"""
    if kind == "self_critical":
        return sampled.sentences - greedy.sentences
    sentence = 2 * sampled.sentences - greedy.sentences - sketched.sentences
    paragraph = 2 * sampled.paragraphs - greedy.paragraphs - sketched.paragraphs
    return {"sentence": sentence, "paragraph": paragraph, "both": sentence + paragraph}[kind]
